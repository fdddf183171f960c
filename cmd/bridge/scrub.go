package main

import (
	"context"
	"fmt"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/integrity"
	"github.com/bridge/bridge/internal/storage"
	"github.com/bridge/bridge/stream/embedded"
)

// kindFile is a finding about a damaged file that only a start can mend.
const kindFile integrity.Kind = "file"

// scrubbed is what the embedded server's files have shown. An external server has
// none that the bridge can see.
type scrubbed struct {
	// setAside reads all files that were set aside.
	setAside func(stream string) integrity.Messages
	// findings leave out the blocks whose losses the ledger has.
	findings []integrity.Finding
}

// scrub sets the embedded server's damaged files aside, before reading them makes
// NATS cut them short, and has the ledger record what they have lost.
func (e *env) scrub(ctx context.Context, config *conf.Config, store *storage.Storage) (scrubbed, error) {
	if _, external := config.NATS.External(); external {
		return scrubbed{}, nil
	}
	keys, err := storage.Keys(config)
	if err != nil {
		return scrubbed{}, err
	}
	result := scrubbed{setAside: func(stream string) integrity.Messages { return embedded.SetAside(config.DataDir, keys, stream) }}
	damaged, err := store.Scrub(ctx, func() (embedded.Scrubbed, error) { return embedded.Scrub(ctx, config.DataDir, keys, nil) })
	for _, file := range damaged {
		fmt.Fprintf(e.err, "%s is damaged: %s; the next start of `bridge serve` mends it\n", printable(file.Path), printable(file.Problem))
		if !file.Accounted {
			detail := fmt.Sprintf("stream %s has a damaged file, %s", file.Stream, file.Path)
			result.findings = append(result.findings, integrity.Finding{Kind: kindFile, Stream: file.Stream, Detail: detail})
		}
	}
	return result, err
}
