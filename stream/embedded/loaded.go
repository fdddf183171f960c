package embedded

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/bridge/bridge/internal/filestore"
)

// confirmLoaded returns an error unless a server that has just started has every
// stream of ours. NATS only warns of one that it leaves out, as after a read
// error, and creating that stream again could purge its folder.
func (f storeFiles) confirmLoaded(running *server.Server, log *logger) error {
	streams, err := f.streams()
	if err != nil {
		return f.withNextStep(err)
	}
	account, err := running.JszAccount(&server.JSzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Streams: true, Consumer: true})
	if err != nil {
		return err
	}
	for _, s := range streams {
		i := slices.IndexFunc(account.Streams, func(loaded server.StreamDetail) bool { return loaded.Name == s.Name })
		if i < 0 {
			cause := "it gave no reason"
			if warning := log.skipped.Load(); warning != nil {
				cause = *warning
			}
			return fmt.Errorf("NATS did not load the stream %s (%s); nothing was deleted. Check the disk and start again. "+
				"If this persists, restore a backup into a new data_dir", s.Name, cause)
		}
		if err := f.clearUnloadedConsumers(s, account.Streams[i].Consumer); err != nil {
			return f.withNextStep(err)
		}
	}
	return nil
}

// mendConsumers sets aside each NATS consumer that would stop its stream.
func (f storeFiles) mendConsumers(s filestore.Stream) error {
	return eachConsumer(s, func(name string, meta filestore.Meta) error {
		if s.ConsumerGarbled(name, meta) {
			return f.setConsumerAside(s, name)
		}
		return nil
	})
}

// clearUnloadedConsumers moves away the folders of consumers that NATS has left
// out. One that was created again would keep the bad files, and be left out
// again at the next start.
func (f storeFiles) clearUnloadedConsumers(s filestore.Stream, loaded []*server.ConsumerInfo) error {
	return eachConsumer(s, func(name string, meta filestore.Meta) error {
		if slices.ContainsFunc(loaded, func(c *server.ConsumerInfo) bool { return c.Name == name }) {
			return nil
		}
		dir := filepath.Join(s.ConsumersDir(), name)
		if _, err := os.Stat(filepath.Join(dir, "o.dat")); os.IsNotExist(err) && (meta.Info == nil || meta.Sum == nil) {
			return os.RemoveAll(dir) // it has no position: a crash cut its creation or deletion short
		}
		return f.setConsumerAside(s, name)
	})
}

func eachConsumer(s filestore.Stream, visit func(name string, meta filestore.Meta) error) error {
	entries, err := os.ReadDir(s.ConsumersDir())
	if err != nil {
		return filestore.IgnoreMissing(err)
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		meta, err := filestore.ReadMeta(filepath.Join(s.ConsumersDir(), entry.Name()))
		if err == nil {
			err = visit(entry.Name(), meta)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
