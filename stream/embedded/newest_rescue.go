package embedded

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/internal/offsets"
)

// Writes are refused while NATS's cache is read, so that ends after cacheTime,
// after cacheBytes, or after cacheMisses messages in a row that it does not have.
const (
	cacheTime   = 10 * time.Second
	cacheBytes  = 128 << 20
	cacheMisses = 100
)

// blockRescue saves what is left of a stream's newest block.
type blockRescue struct {
	files storeFiles
	block *openBlock
	// data is the content of the open file, and cached what only NATS had.
	data   []byte
	cached []filestore.Message
	err    error
}

// beginRescue does the part that needs NATS to be running.
func (s *Server) beginRescue(block *openBlock) *blockRescue {
	r := &blockRescue{files: s.files, block: block}
	if block.key == nil {
		block.key, _ = block.stream.ReadKey(block.number) // the block may have been empty so far
	}
	r.data, r.err = block.content() // first, as NATS cuts a damaged file when it reads it
	if accounted(block.stream) {
		r.err = errors.Join(r.err, r.readCache(s))
	}
	return r
}

// readCache asks NATS for the messages that no file has, from the newest back.
func (r *blockRescue) readCache(s *Server) error {
	js, err := s.Connect()
	if err != nil {
		return err
	}
	defer js.Conn().Close()
	ctx, cancel := context.WithTimeout(context.Background(), cacheTime)
	defer cancel()
	source, err := js.Stream(ctx, r.block.stream.Name)
	if err != nil {
		return err
	}
	info, err := source.Info(ctx, jetstream.WithDeletedDetails(true))
	if err != nil {
		return err
	}
	inFile := sequencesOf(r.block.stream.Decode(r.block.number, slices.Clone(r.data), r.block.key))
	wanted := offsets.Between(max(info.State.FirstSeq, r.highestInOlderBlocks()+1), info.State.LastSeq).
		Without(offsets.Of(info.State.Deleted...)).Without(inFile)
	size, misses := 0, 0
	for _, run := range slices.Backward(wanted) {
		for sequence := run.To; sequence >= run.From && size < cacheBytes && misses < cacheMisses; sequence-- {
			msg, err := source.GetMsg(ctx, sequence)
			if err != nil {
				misses++
				continue
			}
			r.cached, size, misses = append(r.cached, storedMessage(msg)), size+len(msg.Data), 0
		}
	}
	slices.Reverse(r.cached)
	return ctx.Err()
}

// highestInOlderBlocks returns 0 if those are gone too.
func (r *blockRescue) highestInOlderBlocks() uint64 {
	blocks, _ := r.block.stream.List(filestore.BlockSuffix)
	reader := blockReader{stream: r.block.stream}
	for _, file := range slices.Backward(blocks) {
		if file.Number >= r.block.number {
			continue
		}
		if block, _, err := reader.read(file.Number); err == nil && block.Records > 0 {
			return block.Highest
		}
	}
	return 0
}

// storedMessage undoes [rawMessage].
func storedMessage(msg *jetstream.RawStreamMsg) filestore.Message {
	stored := filestore.Message{Sequence: msg.Sequence, Time: msg.Time, Subject: msg.Subject, Data: msg.Data}
	if len(msg.Header) > 0 {
		stored.Header = []byte("NATS/1.0\r\n")
		for name, values := range msg.Header {
			for _, value := range values {
				stored.Header = fmt.Appendf(stored.Header, "%s: %s\r\n", name, value)
			}
		}
		stored.Header = append(stored.Header, "\r\n"...)
	}
	return stored
}

// finish sets all aside, with what NATS wrote to the open file until it stopped.
func (r *blockRescue) finish() {
	s, number := r.block.stream, r.block.number
	if data, _ := r.block.content(); len(data) > len(r.data) {
		r.data = data
	}
	r.keep(number, "open", r.data, r.block.key)
	// The lower number makes a repair read these first, as they may be from older blocks.
	before := max(number, 1) - 1
	data, key := s.Encode(before, r.cached)
	r.keep(before, "cached", data, key)
	outcome := "what could still be read of it is set aside"
	if r.err != nil {
		outcome = "not all that was left of it could be set aside"
	}
	r.files.log.Error().Err(r.err).Str("stream", s.Name).Str("file", s.BlockPath(number)).
		Msgf("the newest block %v while NATS was running; %s. Run `bridge store repair`", r.block.fault, outcome)
}

func (r *blockRescue) keep(number uint32, kind string, data, keyFile []byte) {
	if len(data) == 0 {
		return
	}
	id := kind + time.Now().UTC().Format("-20060102T150405.000")
	_, err := r.files.setBlockAside(r.block.stream, number, id, keyFile, func(_, to string) error { return datadir.Replace(to, data) })
	r.err = errors.Join(r.err, err)
}
