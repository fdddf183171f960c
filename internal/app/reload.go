package app

import "context"

// Reload reads the config file again and applies its sources and consumers,
// while requests go on being answered. It names the changed keys that only a
// restart applies. After an error nothing has changed. Do not call it beside
// itself or [App.Close].
func (a *App) Reload(ctx context.Context) (needRestart []string, err error) {
	if needRestart, err = a.reload(ctx); err != nil {
		a.metrics.ReloadRefused()
		return nil, err
	}
	a.metrics.Reloaded(len(needRestart) > 0)
	a.logWarnings(a.Config())
	return needRestart, nil
}

func (a *App) reload(ctx context.Context) ([]string, error) {
	config, needRestart, err := a.config.Reload()
	if err != nil {
		return nil, err
	}
	routing, err := config.Routes(a.largestBody())
	if err != nil {
		return nil, err
	}
	// The sender's key server may be down just now.
	for _, source := range routing.Sources {
		for _, old := range a.Routing().Sources {
			source.InheritKeys(old)
		}
	}
	var sinks map[string]sink
	openSinks := func() (err error) {
		sinks, err = a.openChangedSinks(config)
		return err
	}
	if a.instance == nil {
		err = openSinks()
	} else {
		err = a.instance.Change(ctx, config.SourceSecrets(), openSinks)
	}
	if err != nil {
		return nil, err
	}
	// Nothing fails from here. Secrets go first, as a consumer may be slow to stop.
	a.use(config, routing)
	a.ingress.SetRoutes(routing.Endpoints)
	a.applyConsumers(ctx, config, sinks)
	return needRestart, nil
}
