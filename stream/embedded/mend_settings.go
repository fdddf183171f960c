package embedded

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
	"github.com/bridge/bridge/stream"
)

// The metadata that gives a stream's format, and its value during a restore.
const (
	formatKey       = "bridge.format"
	restoringFormat = "restoring"
)

// mendSettings leaves a stream with settings that NATS loads, and returns them.
// It removes a folder whose creation was cut short, and then reports false.
func (f storeFiles) mendSettings(s filestore.Stream, spare filestore.Meta) (meta filestore.Meta, exists bool, err error) {
	found, err := filestore.ReadMeta(s.Dir)
	if err != nil || s.Intact(found) {
		return found, true, err
	}
	size, err := blockBytes(s)
	if err != nil {
		return found, true, err
	}
	if consumers, _ := os.ReadDir(s.ConsumersDir()); found.Sum == nil && spare.Sum == nil && size == 0 && len(consumers) == 0 {
		return found, false, os.RemoveAll(s.Dir)
	}
	meta, exact := recombine(s, found, spare)
	outcome := "they were put back as they had been"
	if !exact {
		outcome = "they were replaced with the bridge's own, without any that were made with other tools"
		if meta, err = harmlessSettings(s, found, spare, size); err != nil {
			return found, true, err
		}
	}
	aside, err := f.setFilesAside(s, "settings", found.Files())
	if err != nil {
		return found, true, err
	}
	f.log.Error().Str("stream", s.Name).Str("original", aside).
		Msg("a stream's settings were damaged, or a crash cut a change of them short; " + outcome + ". No message is lost")
	for _, file := range meta.Files() {
		if err := datadir.Replace(filepath.Join(s.Dir, file.Name), file.Data); err != nil {
			return found, true, err
		}
	}
	return meta, true, nil
}

func blockBytes(s filestore.Stream) (size int64, err error) {
	blocks, err := s.List(filestore.BlockSuffix)
	for _, block := range blocks {
		size += block.Size
	}
	return size, err
}

// recombine looks for intact settings among the files and their spare copies.
// One of the files must vouch for them, since the copies may be out of date.
func recombine(s filestore.Stream, found, spare filestore.Meta) (filestore.Meta, bool) {
	for _, key := range [][]byte{found.Key, spare.Key} {
		candidates := []filestore.Meta{{Key: key, Info: found.Info, Sum: spare.Sum}, {Key: key, Info: spare.Info, Sum: found.Sum}}
		if s.StoreKey != "" { // what can be decrypted is intact, whatever the checksum
			candidates[0] = s.Summed(candidates[0])
		}
		for _, candidate := range candidates {
			if s.Intact(candidate) {
				return candidate, true
			}
		}
	}
	return filestore.Meta{}, false
}

// harmlessSettings returns settings that delete nothing from a stream of the
// given size. What it reads in the damaged ones may be off by any bit, so it
// takes only what does no harm if it is.
func harmlessSettings(s filestore.Stream, found, spare filestore.Meta, size int64) (filestore.Meta, error) {
	base, _ := stream.Names{}.Definition(s.Name)
	damaged, readable := s.Settings(found)
	var earlier server.FileStreamInfo
	if s.Intact(spare) {
		earlier, _ = s.Settings(spare)
	}
	if !readable {
		damaged = earlier
	}
	base.Duplicates = max(base.Duplicates, damaged.Duplicates, earlier.Duplicates)
	if base.Discard == jetstream.DiscardNew && damaged.MaxBytes > size {
		base.MaxBytes = damaged.MaxBytes
	}
	format := base.Metadata[formatKey]
	for key, value := range earlier.Metadata {
		if !strings.HasPrefix(key, "_nats") {
			base.Metadata[key] = value
		}
	}
	if stated := damaged.Metadata[formatKey]; stated == format || stated == restoringFormat {
		base.Metadata[formatKey] = stated
	}

	// The client's and the server's type for settings share their JSON.
	settings := server.FileStreamInfo{Created: cmp.Or(damaged.Created, earlier.Created, time.Now().UTC())}
	text, err := json.Marshal(base)
	if err == nil {
		err = json.Unmarshal(text, &settings.StreamConfig)
	}
	if err != nil {
		return filestore.Meta{}, err
	}
	return s.EncodeMeta(settings, found.Key)
}
