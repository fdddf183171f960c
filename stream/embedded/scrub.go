package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/wait"
	"github.com/bridge/bridge/stream"
)

// NATS changes settings one file after the other. They count as damaged once
// they have been at odds for settingsTries looks, settingsPause apart.
const (
	settingsTries = 20
	settingsPause = 100 * time.Millisecond
)

// DamagedFile is a file of the store that cannot be read whole. The next start
// mends it as far as that can be done.
type DamagedFile struct {
	// Problem is a clause such as "its key file is damaged or missing".
	Stream, Path, Problem string
	// Accounted says that [Scrubbed.Intact] shows all that this damage has cost.
	Accounted bool
}

// Scrubbed is what a scrub has found.
type Scrubbed struct {
	Damaged []DamagedFile
	// Intact has, for the events and the quarantine, the sequences that a start
	// would find on disk. It is complete only if the scrub returned no error.
	Intact map[string]offsets.Set
}

// Scrub reads every block and settings file of the bridge's streams in a data
// folder. keys are as in [Options].
//
// The store may be in use, and is not changed. A damaged block is copied aside,
// once, since NATS may cut it when it reads it. pause, if it is not nil, is
// called after each block with its size, and may sleep to spare the disk.
func Scrub(ctx context.Context, dir string, keys []string, pause func(bytes int)) (Scrubbed, error) {
	f, err := openFiles(dir, keys)
	if err != nil {
		return Scrubbed{}, err
	}
	return f.scrub(ctx, pause)
}

// Scrub is [Scrub] for the server's own store.
func (s *Server) Scrub(ctx context.Context, pause func(bytes int)) (Scrubbed, error) {
	return s.files.scrub(ctx, pause)
}

// openFiles returns the files of a store that another process may have open.
func openFiles(dir string, keys []string) (storeFiles, error) {
	f := storeFiles{dir: datadir.Dir(dir)}
	var streams []filestore.Stream
	var err error
	if f.storeKey, _, err = unseal(f.dir, keys); err == nil {
		streams, err = f.streams()
	}
	if err == nil {
		// A file that cannot be read is a finding, and says nothing of the key.
		if err = f.checkStoreKey(streams); !errors.Is(err, errStoreKeyLost) && !errors.Is(err, errStoreKeyStray) {
			return f, nil
		}
	}
	return f, fmt.Errorf("data folder %s: %w", dir, err)
}

func (f storeFiles) scrub(ctx context.Context, pause func(bytes int)) (found Scrubbed, err error) {
	streams, err := f.streams()
	if err != nil {
		return found, err
	}
	found.Intact = map[string]offsets.Set{}
	for _, s := range streams {
		problem, err := scrubSettings(ctx, s)
		if err != nil {
			return found, err
		}
		if problem != "" {
			found.Damaged = append(found.Damaged, DamagedFile{Stream: s.Name, Path: filepath.Join(s.Dir, server.JetStreamMetaFile), Problem: problem})
		}
		blocks, intact, err := f.scrubBlocks(ctx, s, everyBlock, pause)
		if found.Damaged = append(found.Damaged, blocks...); err != nil {
			return found, err
		}
		if accounted(s) {
			found.Intact[s.Name] = intact
		}
	}
	return found, nil
}

// accounted reports whether the ledger keeps track of a stream's sequences.
func accounted(s filestore.Stream) bool {
	return s.Name == stream.Name || s.Name == stream.QuarantineName
}

// sequencesOf returns the sequences of a block's intact messages.
func sequencesOf(block *filestore.Block) offsets.Set {
	var sequences []uint64
	for msg := range block.Messages() {
		sequences = append(sequences, msg.Sequence)
	}
	return offsets.Of(sequences...)
}

// listTwice returns a stream's blocks that are not empty. One listing may miss a
// block that NATS replaces just then.
func listTwice(s filestore.Stream) ([]filestore.File, error) {
	first, firstErr := s.List(filestore.BlockSuffix)
	second, err := s.List(filestore.BlockSuffix)
	blocks := nonEmpty(append(first, second...))
	slices.SortFunc(blocks, func(a, b filestore.File) int { return cmp.Compare(a.Number, b.Number) })
	return slices.CompactFunc(blocks, func(a, b filestore.File) bool { return a.Number == b.Number }), cmp.Or(firstErr, err)
}

func scrubSettings(ctx context.Context, s filestore.Stream) (problem string, err error) {
	for range settingsTries {
		meta, err := filestore.ReadMeta(s.Dir)
		if err != nil {
			return unreadable(err)
		}
		if _, err := os.Stat(s.Dir); s.Intact(meta) || os.IsNotExist(err) {
			return "", nil
		}
		if !wait.For(ctx, settingsPause) {
			return "", ctx.Err()
		}
	}
	return "the stream's settings, their checksum or their key are damaged or missing", nil
}

// unreadable turns a read error into a finding, unless it is the caller's fault
// or NATS has removed the file.
func unreadable(err error) (problem string, _ error) {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
		return "", filestore.IgnoreMissing(err)
	}
	return "it cannot be read: " + err.Error(), nil
}

func everyBlock(filestore.File) bool { return true }

func (f storeFiles) scrubBlocks(ctx context.Context, s filestore.Stream, chosen func(filestore.File) bool, pause func(bytes int)) (damaged []DamagedFile, intact offsets.Set, err error) {
	blocks, err := listTwice(s)
	reader := &blockReader{stream: s, spareKeys: f.readSpares()[s.Name].Keys}
	for i, block := range blocks {
		if err = errors.Join(err, ctx.Err()); err != nil {
			break
		}
		if !chosen(block) {
			continue
		}
		var problem string
		var held offsets.Set
		problem, held, err = f.scrubBlock(reader, block.Number, i == len(blocks)-1)
		if intact = intact.Union(held); problem != "" {
			damaged = append(damaged, DamagedFile{Stream: s.Name, Path: s.BlockPath(block.Number), Problem: problem, Accounted: accounted(s)})
			_ = os.WriteFile(f.dir.DamagedFile(), nil, 0o600) // without it, the next scrub finds the damage again
			f.dir.HandOver()
		}
		if pause != nil {
			pause(int(block.Size))
		}
	}
	return damaged, intact, err
}

// scrubBlock returns what is wrong with a block, or "", and what is intact in it.
// The newest one may be read in the middle of a write, and any may be read as it
// is removed or as its stream is replaced. So only what is found twice in a row counts.
func (f storeFiles) scrubBlock(reader *blockReader, number uint32, newest bool) (problem string, intact offsets.Set, err error) {
	for earlier := ""; ; {
		block, keyFile, err := reader.read(number)
		if err != nil {
			problem, err = unreadable(err)
			return problem, nil, err
		}
		if accounted(reader.stream) {
			intact = sequencesOf(block)
		}
		id := block.DamageID(newest)
		switch found := (finding{block.Summary, keyFile}); {
		case found.wrongKey():
			// To NATS the whole block may be noise now, so it too needs a copy.
			problem = "its key file is damaged or missing, and has a spare copy"
			id, keyFile = fmt.Sprintf("%s-%x", id, crc32.ChecksumIEEE(keyFile)), block.Key
		case !found.damaged() || newest && found.onlyTorn():
			return "", intact, nil
		default:
			problem = describe(block.Summary, reader.stream)
		}
		if id == earlier {
			if _, err := f.setBlockAside(reader.stream, number, id, keyFile, copyFile); filestore.IgnoreMissing(err) != nil {
				problem += "; it could not be copied aside: " + err.Error()
			}
			return problem, intact, nil
		}
		earlier = id
	}
}

// rescue copies aside the damaged ones among blocks that NATS is about to cut.
func (f storeFiles) rescue(s filestore.Stream, chosen func(filestore.File) bool) {
	damaged, _, err := f.scrubBlocks(context.Background(), s, chosen, nil)
	for _, file := range damaged {
		f.log.Error().Str("stream", s.Name).Str("file", file.Path).Str("problem", file.Problem).
			Msg("NATS is about to cut a damaged block short; a copy is set aside. Run `bridge store repair`")
	}
	if err != nil {
		f.log.Error().Err(err).Str("stream", s.Name).Msg("could not check blocks that NATS may cut short. Run `bridge store check`")
	}
}

// describe says what is wrong with a damaged block.
func describe(found filestore.Summary, s filestore.Stream) string {
	if s.StoreKey != "" && found.Key == nil {
		return "its key file is damaged or missing"
	}
	lost := 0
	for _, damage := range found.Damage {
		if !damage.Reframed {
			lost += damage.To - damage.From
		}
	}
	if lost == 0 {
		return fmt.Sprintf("the record at byte %d states a wrong size, which can be corrected", found.Damage[0].From)
	}
	return fmt.Sprintf("%d bytes are damaged or cut short, from byte %d on; %d records are intact", lost, found.Damage[0].From, found.Records)
}
