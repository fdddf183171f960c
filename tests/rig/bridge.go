package rig

import (
	"context"
	"encoding/json"
	"os/exec"
)

// Receiver is a running `bridge serve`, or a peer that announces itself alike.
type Receiver struct {
	*Process
	// Listen and Admin are the hosts and ports of its listeners.
	Listen string `json:"listen"`
	Admin  string `json:"admin"`
}

// Serve runs `bridge serve` on a config and returns once it is receiving.
func Serve(ctx context.Context, program, configFile string) (*Receiver, error) {
	return StartReceiver(ctx, exec.Command(program, "serve", "--config", configFile))
}

// StartReceiver runs cmd and waits for the log line that has its addresses.
func StartReceiver(ctx context.Context, cmd *exec.Cmd) (*Receiver, error) {
	process, err := Start(cmd)
	if err != nil {
		return nil, err
	}
	r := &Receiver{Process: process}
	line, err := process.WaitLine(ctx, `"message":"receiving"`)
	if err == nil {
		err = json.Unmarshal([]byte(line), r)
	}
	if err != nil {
		process.Kill()
		return nil, err
	}
	return r, nil
}
