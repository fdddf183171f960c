package app

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/consumers"
)

const (
	// registerTime bounds what a store that is down adds to a start.
	registerTime = 3 * time.Second
	// restartWait is the pause before a consumer that cannot run is tried again.
	restartWait = 10 * time.Second
)

// runningConsumer is a configured consumer at work or standing by.
type runningConsumer struct {
	config *conf.Consumer
	stop   func()
}

func (a *App) startConsumers(ctx context.Context) error {
	a.consumers = map[string]runningConsumer{}
	a.rush.coresBusy = coresBusy
	a.observers = append(a.observers, a.rush.observe)
	a.onClose(func() { a.stopConsumers(func(string) bool { return true }) })
	sinks, err := a.openChangedSinks(a.config)
	if err == nil {
		a.applyConsumers(ctx, a.config, sinks)
	}
	return err
}

func (a *App) runsUnchanged(config *conf.Config, name string) bool {
	return reflect.DeepEqual(a.consumers[name].config, config.Consumers[name])
}

func (a *App) openChangedSinks(config *conf.Config) (map[string]sink, error) {
	return openSinks(config, slices.DeleteFunc(config.ConsumerNames(), func(name string) bool { return a.runsUnchanged(config, name) }))
}

// applyConsumers makes the running consumers those of config, given the sinks of
// the changed ones. It leaves the others at work.
func (a *App) applyConsumers(ctx context.Context, config *conf.Config, sinks map[string]sink) {
	a.stopConsumers(func(name string) bool { return !a.runsUnchanged(config, name) })

	ctx, cancel := context.WithTimeout(ctx, registerTime)
	defer cancel()
	for name, sink := range sinks {
		settings := config.Consumers[name].Settings(name)
		settings.Log = a.log
		// It is then listed, and retention waits for it, as soon as the bridge is
		// ready. Run does this too, and reports what goes wrong.
		_ = consumers.Create(ctx, a.Store(), settings)
		a.consumers[name] = runningConsumer{config.Consumers[name], spawn(func(ctx context.Context) { a.runConsumer(ctx, settings, sink) })}
	}
}

// stopConsumers lets the chosen consumers' grace periods run side by side.
func (a *App) stopConsumers(chosen func(name string) bool) {
	var stopping sync.WaitGroup
	for name, consumer := range a.consumers {
		if chosen(name) {
			stopping.Go(consumer.stop)
			delete(a.consumers, name)
		}
	}
	stopping.Wait()
}

// runConsumer never fails the bridge: events must still be received, and the
// other consumers run, while an operator mends this one.
func (a *App) runConsumer(ctx context.Context, settings consumers.Config, sink sink) {
	defer sink.close()
	for {
		if err := consumers.Run(ctx, a.Store(), settings, a.rush.giveWay(sink.handle)); err != nil {
			a.log.Error().Err(err).Str("consumer", settings.Name).Msg("consumer cannot run")
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(restartWait):
		}
	}
}
