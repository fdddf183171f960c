package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/bridge/bridge/stream"
	"github.com/bridge/bridge/tests/rig"
)

const noBento = "skipped: bento is not on PATH"

// bentoReceiver does a receiver's work for 6MM: it checks the signature and the
// time, and answers after a deduplicated publish. A refusal has no subject to
// go to, so the load's check of the answers would catch a wrong signature.
const bentoReceiver = `
input:
  http_server: {path: /webhooks/6mm}
pipeline:
  processors:
    - mapping: |
        let signed = (metadata("X-Agent-Timestamp") + metadata("X-Agent-Nonce") + content().string())
        let valid = $signed.hash("hmac_sha256", %[2]q).encode("hex") == metadata("X-Agent-Signature") &&
          (timestamp_unix() - metadata("X-Agent-Timestamp").number()).abs() <= 300
        meta subject = if $valid { "webhooks.6mm.transfer." + this.orderId.string() } else { "" }
        meta id = this.orderId.string() + ":" + this.targetStatus
output:
  nats_jetstream:
    urls: [%[1]q]
    subject: ${! @subject }
    headers: {Nats-Msg-Id: "${! @id }"}
`

const bentoForwarder = `
input:
  nats_jetstream: {urls: [%q], subject: "webhooks.>", durable: %q, deliver: all}
output:
  http_client: {url: %q, verb: POST, max_in_flight: %d}
`

// startBento runs Bento on a pipeline and returns once its ends are connected.
func startBento(ctx context.Context, dir, pipeline string) (*rig.Receiver, error) {
	address, file := rig.FreeAddress(), filepath.Join(dir, "bento.yaml")
	config := fmt.Sprintf("http: {address: %q}\nlogger: {level: warn}\nmetrics: {none: {}}\n%s", address, pipeline)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return nil, err
	}
	process, err := rig.Start(exec.Command("bento", "-c", file))
	if err != nil {
		return nil, err
	}
	err = rig.Until(ctx, func() error {
		response, err := http.Get("http://" + address + "/ready")
		if err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK {
			return nil
		}
		return fmt.Errorf("bento is not ready: %s", process.Output())
	})
	if err != nil {
		process.Kill()
		return nil, err
	}
	return &rig.Receiver{Process: process, Listen: address}, nil
}

func haveBento() bool {
	_, err := exec.LookPath("bento")
	return err == nil
}

// bento is Bento as a receiver, on a server of its own, as it embeds none.
func (l *lab) bento(name string, opts rig.NATSOptions) contender {
	return l.onNATS(opts, func(url string) contender {
		return contender{name: name, start: func(ctx context.Context, dir string) (*rig.Receiver, error) {
			js, err := stream.Server{URL: url}.Connect()
			if err != nil {
				return nil, err
			}
			defer js.Conn().Close()
			if _, err := stream.Provision(ctx, js, stream.Settings{}); err != nil {
				return nil, err
			}
			return startBento(ctx, dir, fmt.Sprintf(bentoReceiver, url, secret))
		}}
	})
}
