package app

import (
	"context"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/ingress"
	"github.com/bridge/bridge/internal/lookup"
)

// startIndex keeps the look-up index in step with the stream.
func (a *App) startIndex(context.Context) error {
	indexer := lookup.NewIndexer(a.Store())
	a.intake = indexedStore{a.storage, indexer}
	a.onClose(spawn(func(ctx context.Context) { indexer.Run(ctx, a.log) }))
	return nil
}

// indexedStore tells an indexer what it stores.
type indexedStore struct {
	ingress.Store
	indexer *lookup.Indexer
}

func (s indexedStore) AppendAll(ctx context.Context, events []event.Event) ([]event.Receipt, error) {
	receipts, err := s.Store.AppendAll(ctx, events)
	s.indexer.Note(events, receipts)
	return receipts, err
}
