package conf

import (
	"fmt"
	"strings"

	"github.com/bridge/bridge/internal/datadir"
)

// Admin configures the listener for operators.
type Admin struct {
	// Listen is its host and port.
	Listen string `yaml:"listen"`
	// Token signs an operator in to the console. By default one is generated in
	// data_dir, and `bridge console` prints a link that has it.
	Token string `yaml:"token"`
}

func (c *Config) checkAdmin() {
	if c.Admin.Token = strings.TrimSpace(c.Admin.Token); c.Admin.Token == "" && c.doc.has("admin", "token") {
		c.doc.fail([]string{"admin", "token"}, "is empty; give a long random one, or remove the key to have one generated")
	}
}

func (c *Config) checkAdminToken() { c.checkSecret(c.Admin.Token, []string{"admin", "token"}) }

// AdminToken returns admin.token, or else the token in data_dir, which it
// generates the first time.
func (c *Config) AdminToken() (token string, err error) {
	if c.Admin.Token != "" {
		return c.Admin.Token, nil
	}
	dir := datadir.Dir(c.DataDir)
	if err = dir.Create(); err == nil {
		token, err = dir.EnsureCredential("admin.token")
	}
	if err != nil {
		return "", fmt.Errorf("keep the console's token in data_dir: %w; set admin.token, or name a writable data_dir", err)
	}
	return token, nil
}
