package app

import (
	"context"

	"github.com/bridge/bridge/internal/console"
)

// startConsole mounts the console on the admin listener. Without a token there
// is no console, which is no reason to turn senders away.
func (a *App) startConsole(context.Context) error {
	token, err := a.config.AdminToken()
	if err != nil {
		a.log.Error().Err(err).Msg("the console is off")
		return nil
	}
	c := console.New(console.Options{Token: token, Store: a.Store(), Routing: a.Routing, Ready: a.ready, Log: a.log})
	a.observers = append(a.observers, c.Observe)
	a.admin.Handle("/", c)
	return nil
}

// ConsoleLink returns the URL that signs a browser in to the console. It holds
// the admin token, so keep it out of logs.
func (a *App) ConsoleLink() (string, error) {
	token, err := a.config.AdminToken()
	if err != nil {
		return "", err
	}
	return console.SignInLink("http://"+a.AdminAddr().String(), token), nil
}
