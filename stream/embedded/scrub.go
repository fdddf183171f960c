package embedded

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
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
}

// Scrub reads every block and settings file of the bridge's streams in a data
// folder, and returns those that are damaged. keys are as in [Options].
//
// The store may be in use, and is not changed. A damaged block is copied aside,
// once, since NATS may cut it when it reads it. pause, if it is not nil, is
// called after each block with its size, and may sleep to spare the disk.
func Scrub(ctx context.Context, dir string, keys []string, pause func(bytes int)) ([]DamagedFile, error) {
	f, err := openFiles(dir, keys)
	if err != nil {
		return nil, err
	}
	return f.scrub(ctx, pause)
}

// Scrub is [Scrub] for the server's own store.
func (s *Server) Scrub(ctx context.Context, pause func(bytes int)) ([]DamagedFile, error) {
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

func (f storeFiles) scrub(ctx context.Context, pause func(bytes int)) (damaged []DamagedFile, err error) {
	streams, err := f.streams()
	if err != nil {
		return nil, err
	}
	for _, s := range streams {
		problem, err := scrubSettings(ctx, s)
		if err != nil {
			return damaged, err
		}
		if problem != "" {
			damaged = append(damaged, DamagedFile{Stream: s.Name, Path: filepath.Join(s.Dir, server.JetStreamMetaFile), Problem: problem})
		}
		blocks, err := f.scrubBlocks(ctx, s, everyBlock, pause)
		if damaged = append(damaged, blocks...); err != nil {
			return damaged, err
		}
	}
	return damaged, nil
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
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(settingsPause):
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

func (f storeFiles) scrubBlocks(ctx context.Context, s filestore.Stream, chosen func(filestore.File) bool, pause func(bytes int)) (damaged []DamagedFile, err error) {
	blocks, err := s.List(filestore.BlockSuffix)
	blocks = nonEmpty(blocks)
	reader := &blockReader{stream: s, spareKeys: f.readSpares()[s.Name].Keys}
	for i, block := range blocks {
		if err = errors.Join(err, ctx.Err()); err != nil {
			break
		}
		if !chosen(block) {
			continue
		}
		var problem string
		if problem, err = f.scrubBlock(reader, block.Number, i == len(blocks)-1); problem != "" {
			damaged = append(damaged, DamagedFile{Stream: s.Name, Path: s.BlockPath(block.Number), Problem: problem})
			_ = os.WriteFile(f.dir.DamagedFile(), nil, 0o600) // without it, the next scrub finds the damage again
			f.dir.HandOver()
		}
		if pause != nil {
			pause(int(block.Size))
		}
	}
	return damaged, err
}

// scrubBlock returns what is wrong with a block, or "". The newest one may be
// read in the middle of a write, and any may be read as it is removed or as its
// stream is replaced. So only what is found twice in a row counts.
func (f storeFiles) scrubBlock(reader *blockReader, number uint32, newest bool) (problem string, err error) {
	for earlier := ""; ; {
		block, keyFile, err := reader.read(number)
		if err != nil {
			return unreadable(err)
		}
		id := block.DamageID(newest)
		switch found := (finding{block.Summary, keyFile}); {
		case found.wrongKey():
			// To NATS the whole block may be noise now, so it too needs a copy.
			problem = "its key file is damaged or missing, and has a spare copy"
			id, keyFile = fmt.Sprintf("%s-%x", id, crc32.ChecksumIEEE(keyFile)), block.Key
		case !found.damaged() || newest && found.onlyTorn():
			return "", nil
		default:
			problem = describe(block.Summary, reader.stream)
		}
		if id == earlier {
			if _, err := f.setBlockAside(reader.stream, number, id, keyFile, copyFile); filestore.IgnoreMissing(err) != nil {
				problem += "; it could not be copied aside: " + err.Error()
			}
			return problem, nil
		}
		earlier = id
	}
}

// rescue copies aside the damaged ones among blocks that NATS is about to cut.
func (f storeFiles) rescue(s filestore.Stream, chosen func(filestore.File) bool) {
	damaged, err := f.scrubBlocks(context.Background(), s, chosen, nil)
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
