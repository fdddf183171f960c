package main

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/console"
)

type consoleCmd struct {
	URL string `placeholder:"URL" help:"Where your browser reaches the admin listener, if that is through a tunnel or proxy."`
}

func (c *consoleCmd) Run(env *env) error {
	config, err := conf.LoadStore(env.configFile)
	if err != nil {
		return err
	}
	base := c.URL
	if base == "" {
		if strings.HasSuffix(config.Admin.Listen, ":0") {
			return errors.New("admin.listen has port 0, so only the bridge's log knows the address; give it with --url")
		}
		base = "http://" + localAddress(config.Admin.Listen)
	} else if u, err := url.Parse(base); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.RequestURI() != "/" {
		return fmt.Errorf("--url %q must be a scheme and host without a path, like https://bridge.example.com", base)
	}
	token, err := config.AdminToken()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(env.out, console.SignInLink(base, token))
	return err
}
