// Package execsink runs a command for each event, with the body on its standard
// input and the event's fields in its environment.
package execsink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/internal/fields"
)

// ExitPermanent is the exit status (EX_DATAERR) by which a command says that no
// retry can help. Status 0 completes the event, and any other is retried.
const ExitPermanent = 65

// Config describes the command.
type Config struct {
	// Command is the program and its arguments. No shell reads it.
	Command []string
	// Dir is the working directory, where a relative program path starts too.
	// The default is this process's.
	Dir string
	// Env is added to the few variables that the command inherits.
	Env map[string]string
}

// inherited is what programs need to run at all, on Unix and then on Windows.
// The rest of the environment is where the bridge's secrets are.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR",
	"SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERPROFILE",
}

// New returns a handler that runs the command. When the handler's context ends,
// the command is killed with every process in its group.
func New(config Config) (consumers.Handler, error) {
	if len(config.Command) == 0 || config.Command[0] == "" {
		return nil, errors.New("the command must name a program")
	}
	return config.run, nil
}

func (c Config) run(ctx context.Context, d *consumers.Delivery) error {
	var stderr tail
	cmd := exec.CommandContext(ctx, c.Command[0], c.Command[1:]...)
	cmd.Dir, cmd.Env = c.Dir, c.environment(d)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(d.Body), &stderr
	// A process left in the background may keep the pipes open for ever.
	cmd.WaitDelay = time.Second

	err := runGroup(cmd)
	switch {
	case cmd.ProcessState != nil && cmd.ProcessState.Success():
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("command stopped: %w", context.Cause(ctx))
	}
	if line := stderr.lastLine(d.Body, c.Env); line != "" {
		err = fmt.Errorf("%w: %q", err, line)
	}
	err = fmt.Errorf("command failed: %w", err)
	if cmd.ProcessState.ExitCode() == ExitPermanent {
		return consumers.Permanent(err)
	}
	return err
}

func (c Config) environment(d *consumers.Delivery) []string {
	var env []string
	for _, name := range inherited {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	for name, value := range c.Env {
		env = append(env, name+"="+value)
	}
	for _, field := range fields.Of(d) {
		env = append(env, strings.ToUpper(strings.ReplaceAll(field.Name, "-", "_"))+"="+field.Value)
	}
	return env
}
