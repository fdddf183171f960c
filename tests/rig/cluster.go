package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// ClusterSecret is the secret of a [Cluster]'s one source, "funds", which is 6MM's merchant 16.
const ClusterSecret = "a secret of the merchant"

// clusterConsumers are the consumers of each bridge. Each is in two configs, so it has a standby.
var clusterConsumers = [][]string{{"payments", "audit"}, {"alerts", "payments"}, {"audit", "alerts"}}

var clusterTypes = map[string]string{"payments": "transfer.*", "alerts": "liquidation.*", "audit": "*"}

// Cluster is three bridges in front of three NATS servers.
type Cluster struct {
	NATS    *NATS
	Bridges []*Receiver
	// Configs are the bridges' config files.
	Configs []string
}

// StartCluster runs the two programs in folders below dir. Each consumer posts
// to appURL/<consumer>/<bridge>.
func StartCluster(ctx context.Context, bridgeProgram, natsProgram, dir, appURL string) (*Cluster, error) {
	servers, err := StartNATS(ctx, natsProgram, dir, NATSOptions{Nodes: 3})
	if err != nil {
		return nil, err
	}
	c := &Cluster{NATS: servers}
	for i, consumers := range clusterConsumers {
		name := fmt.Sprint("bridge", i+1)
		config := fmt.Sprintf(`listen: %s
admin: {listen: %q}
data_dir: %s
nats: {url: %q, server_syncs: true}
sources:
  funds: {sender: 6mm, secrets: [%q], merchant: 16}
consumers:
`, FreeAddress(), FreeAddress(), name, servers.URL(), ClusterSecret)
		for _, consumer := range consumers {
			config += fmt.Sprintf("  %[1]s: {sources: [funds], types: [%[2]q], http: {url: \"%[3]s/%[1]s/%[4]s\"}}\n", consumer, clusterTypes[consumer], appURL, name)
		}
		if err := c.serve(ctx, bridgeProgram, filepath.Join(dir, name+".yaml"), config); err != nil {
			c.Kill()
			return nil, err
		}
	}
	return c, nil
}

func (c *Cluster) serve(ctx context.Context, program, file, config string) error {
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return err
	}
	bridge, err := Serve(ctx, program, file)
	if err == nil {
		c.Bridges, c.Configs = append(c.Bridges, bridge), append(c.Configs, file)
	}
	return err
}

// Kill ends the bridges and the servers.
func (c *Cluster) Kill() {
	for _, bridge := range c.Bridges {
		bridge.Kill()
	}
	c.NATS.Kill()
}
