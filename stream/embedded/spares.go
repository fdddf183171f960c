package embedded

import (
	"bytes"
	"encoding/json"
	"os"

	"github.com/bridge/bridge/internal/datadir"
	"github.com/bridge/bridge/internal/filestore"
)

// spares are second copies of the small files on which whole blocks and streams
// depend, by stream. Above all they save a block from NATS, which replaces a key
// file that it fails to read. The copies are encrypted as the files are.
type spares map[string]spare

type spare struct {
	Meta filestore.Meta
	Keys map[uint32][]byte
}

// readSpares returns what there is. Each copy is checked when it is used.
func (f storeFiles) readSpares() spares {
	all := spares{}
	if text, err := os.ReadFile(f.dir.SparesFile()); err != nil || json.Unmarshal(text, &all) != nil || all == nil {
		return spares{}
	}
	return all
}

// add takes a stream's settings, and the keys of which there is no copy yet.
func (all spares) add(s filestore.Stream) error {
	copies := spare{Meta: all[s.Name].Meta, Keys: map[uint32][]byte{}}
	meta, err := filestore.ReadMeta(s.Dir)
	if err != nil {
		return err
	}
	if s.Intact(meta) {
		copies.Meta = meta
	}
	keys, err := s.List(filestore.KeySuffix)
	for _, file := range keys {
		key := all[s.Name].Keys[file.Number]
		if key == nil && err == nil {
			key, err = s.ReadKey(file.Number)
		}
		copies.Keys[file.Number] = key
	}
	if err == nil {
		all[s.Name] = copies
	}
	return err
}

// addSpares brings the copies up to date while NATS runs or after it has. A key
// that has changed is left to the next start, which sees which one is right.
func (f storeFiles) addSpares() {
	all := f.readSpares()
	streams, _ := f.streams()
	for _, s := range streams {
		_ = all.add(s) // its earlier copies stay
	}
	f.writeSpares(all)
}

// writeSpares does what it can. A full disk must not keep the store shut.
func (f storeFiles) writeSpares(all spares) {
	text, err := json.Marshal(all)
	if old, _ := os.ReadFile(f.dir.SparesFile()); err == nil && !bytes.Equal(old, text) {
		err = datadir.Replace(f.dir.SparesFile(), text)
	}
	if err != nil {
		f.log.Warn().Err(err).Msg("could not write the spare copy of the streams' settings and keys")
	}
}
