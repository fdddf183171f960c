package backup

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats-server/v2/server/archive"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/retention"
	"github.com/bridge/bridge/stream"
)

// codeNameTaken is NATS's answer when the stream to restore exists.
const codeNameTaken jetstream.ErrorCode = 10130

// Restore puts the backup into a store that has never held an event. A bridge
// may be serving it, and refuses events meanwhile. After an error the store is
// empty again.
func (f *File) Restore(ctx context.Context, target Target) error {
	conn := target.JetStream.Conn()
	if err := checkVersion(conn.ConnectedServerVersion()); err != nil {
		return err
	}
	if retention.Restore.Running(ctx, target.JetStream) {
		return errors.New("another `bridge restore` is at work on this store")
	}
	end, err := retention.Restore.Begin(target.JetStream)
	if err != nil {
		return err
	}
	defer end()
	r := &restorer{Target: target, file: f}
	if err := r.prepare(ctx); err != nil {
		return err
	}

	// From here on the store is put in order whatever interrupts.
	anyway := context.WithoutCancel(ctx)
	if err := r.close(ctx); err != nil {
		return errors.Join(err, r.open(anyway))
	}
	if err := r.fill(ctx); err != nil {
		if undoErr := r.undo(anyway); undoErr != nil {
			return fmt.Errorf("%w\nthe store stays closed until a restore succeeds, as it could not be emptied: %w", err, undoErr)
		}
		return fmt.Errorf("%w\nthe store is empty again", err)
	}
	return r.open(anyway)
}

func checkVersion(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && major == 2 && minor < 15 {
		return fmt.Errorf("a restore needs nats-server 2.15 or later, and this one is %s", version)
	}
	return nil
}

// restorer is one run of [File.Restore].
type restorer struct {
	Target
	file *File

	// quarantine and events are the settings of the open store.
	quarantine, events jetstream.StreamConfig
	ledger             *ledger.Ledger
	consumers          []*consumers.Consumer
	// blocked says why a consumer cannot run, by its name.
	blocked map[string]string
	// parts are the file's, fitted to the target.
	parts []part
}

// prepare checks that the backup may go into the store.
func (r *restorer) prepare(ctx context.Context) error {
	unfinished, err := Restoring(ctx, r.JetStream)
	if unfinished {
		err = r.clear(ctx)
	}
	if err != nil {
		return err
	}
	// A store that is refused keeps its settings too.
	if _, _, err := r.emptyConfigs(ctx); errors.Is(err, ErrNotEmpty) {
		return err
	}
	if read, err := consumers.Furthest(ctx, r.JetStream); err != nil {
		return err
	} else if read > 0 {
		return fmt.Errorf("%w: a consumer has read up to offset %d", ErrNotEmpty, read)
	}
	store, err := stream.Provision(ctx, r.JetStream, r.Settings)
	if err != nil {
		return err
	}
	if r.quarantine, r.events, err = r.emptyConfigs(ctx); err != nil {
		return err
	}
	if r.consumers, err = consumers.All(ctx, store); err != nil {
		return err
	}
	r.ledger = store.Ledger()
	r.blocked = store.Ledger().Last().Problems
	waiting, err := retention.Durables(ctx, store)
	if err != nil {
		return err
	}
	return r.fitParts(waiting)
}

// fitParts gives the parts the target's settings, and keeps its durables.
func (r *restorer) fitParts(waiting []retention.Durable) error {
	names := r.names()
	r.parts = slices.Clone(r.file.parts)
	for i := range r.parts {
		p := &r.parts[i]
		p.section = p.renamed(names.Stream, names.Subject)
		p.bytes += p.count * uint64(len(names.Subject("")))
	}
	quarantine, events := &r.parts[len(r.parts)-2], &r.parts[len(r.parts)-1]
	if r.Settings.DedupWindow == 0 {
		r.events.Duplicates = max(r.events.Duplicates, events.Config.Duplicates)
	}
	for _, p := range []part{*quarantine, *events} {
		if format := p.Config.Metadata[formatKey]; format != "" && format != r.events.Metadata[formatKey] {
			return fmt.Errorf("the backup's stream %s has format %q, which this program does not read; upgrade it", p.Config.Name, format)
		}
	}
	// The floor is the backup's, which an audit puts here again.
	r.events.Metadata = maps.Clone(r.events.Metadata)
	delete(r.events.Metadata, floorKey)
	quarantine.Config, events.Config = r.closed(r.quarantine), r.closed(r.events)
	for _, d := range waiting {
		if !slices.ContainsFunc(events.Durables, func(saved retention.Durable) bool { return saved.Config.Durable == d.Config.Durable }) {
			events.Durables = append(slices.Clip(events.Durables), d)
		}
	}

	var size uint64
	for i := range r.parts {
		p := &r.parts[i]
		if limit := p.Config.MaxBytes; limit > 0 && p.bytes > uint64(limit) {
			return fmt.Errorf("the backup has %s in %s, which may hold %s; raise stream.max_bytes",
				humanize.IBytes(p.bytes), p.Config.Name, humanize.IBytes(uint64(limit)))
		}
		p.Config.Replicas, p.Config.Placement = r.events.Replicas, r.events.Placement
		size += p.bytes
	}
	if r.Fit == nil {
		return nil
	}
	return r.Fit(int64(size))
}

// close shuts out the bridges that are serving, and checks that none was faster.
func (r *restorer) close(ctx context.Context) error {
	if err := r.configure(ctx, r.closed(r.events), r.closed(r.quarantine)); err != nil {
		return err
	}
	_, _, err := r.emptyConfigs(ctx)
	return err
}

// open ends the restore. The events come last, as they start everything else.
func (r *restorer) open(ctx context.Context) error { return r.configure(ctx, r.quarantine, r.events) }

func (r *restorer) undo(ctx context.Context) error {
	if err := r.clear(ctx); err != nil {
		return err
	}
	_, err := stream.Provision(ctx, r.JetStream, r.Settings)
	return errors.Join(err, r.sync())
}

func (r *restorer) fill(ctx context.Context) (err error) {
	// A running consumer believes that it has seen nothing, until it notices that
	// its state has been replaced. It must not start on the events before that.
	for _, c := range r.consumers {
		// One that is blocked, and may have no state to keep the order in, reads nothing anyway.
		if r.blocked[c.Name()] != "" {
			continue
		}
		if err := c.Pause(ctx); err != nil {
			return fmt.Errorf("consumer %s: %w", c.Name(), err)
		}
	}
	for range attempts {
		// One that stands by creates its stream anew whenever that is missing.
		err = r.replaceStreams(ctx)
		if refusal, ok := errors.AsType[*jetstream.APIError](err); !ok || refusal.ErrorCode != codeNameTaken {
			break
		}
	}
	if err != nil {
		return err
	}
	return r.beginEra(ctx)
}

// beginEra completes the ledger. From here on the store's offsets mean other
// messages than they do in later backups of the store that this one is of.
func (r *restorer) beginEra(ctx context.Context) error {
	for part, removed := range r.file.ending.Removed {
		if err := r.ledger.Record(ctx, part, ledger.Account{Removed: removed}); err != nil {
			return err
		}
	}
	quarantine, events := r.parts[len(r.parts)-2], r.parts[len(r.parts)-1]
	if err := r.ledger.RecordLineage(ctx, r.file.Ledger.Lineage.Next(events.Last, quarantine.Last)); err != nil {
		return err
	}
	return r.sync()
}

func (r *restorer) replaceStreams(ctx context.Context) error {
	states, err := r.states(ctx)
	if err != nil {
		return err
	}
	for name := range states {
		if !slices.ContainsFunc(r.parts, func(p part) bool { return p.Config.Name == name }) {
			if err := r.remove(ctx, name); err != nil {
				return err
			}
		}
	}
	in, err := r.file.reread()
	if err != nil {
		return err
	}
	defer in.close()
	for _, p := range r.parts {
		var shift uint64
		if last, exists := states[p.Config.Name]; exists && strings.HasPrefix(r.names().PlainStream(p.Config.Name), stream.JournalPrefix) {
			// A writer goes on only at the sequence where it left off, so the new
			// state starts far beyond it.
			shift = last + 1<<20
			p.first, p.Last = max(p.first, 1)+shift, p.Last+shift
		}
		if err := r.replace(ctx, p, shift, in); err != nil {
			return fmt.Errorf("restore stream %s: %w", p.Config.Name, err)
		}
	}
	return in.end()
}

func (r *restorer) replace(ctx context.Context, p part, shift uint64, in *reader) error {
	if err := r.remove(ctx, p.Config.Name); err != nil {
		return err
	}
	var done uint64
	behind := trail{js: r.JetStream, stream: p.Config.Name}
	err := upload(ctx, r.JetStream, p, func(to *archive.Writer) error {
		return in.messages(func(entry archive.Header, header, payload []byte) error {
			if done++; p.Config.Name == r.events.Name {
				r.Progress.report(done, p.count)
			}
			entry.Name, entry.Sequence = r.names().Subject(entry.Name), entry.Sequence+shift
			behind.follow(ctx, entry.Sequence, len(header)+len(payload))
			return writeEntry(to, entry, header, payload)
		})
	})
	if err != nil {
		return err
	}
	return r.sync()
}
