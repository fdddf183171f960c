package filestore

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
)

// Meta is the three files that hold the settings of a stream or a consumer. A
// missing one is nil.
type Meta struct{ Key, Info, Sum []byte }

// NamedFile is the name and content of a file.
type NamedFile struct {
	Name string
	Data []byte
}

// Files returns those that exist, in the order in which to write them.
func (m Meta) Files() (files []NamedFile) {
	all := []NamedFile{{server.JetStreamMetaFileKey, m.Key}, {server.JetStreamMetaFile, m.Info}, {server.JetStreamMetaFileSum, m.Sum}}
	for _, file := range all {
		if file.Data != nil {
			files = append(files, file)
		}
	}
	return files
}

// ReadMeta reads the settings files in the folder of a stream or a consumer.
func ReadMeta(dir string) (Meta, error) {
	key, keyErr := ReadOptional(filepath.Join(dir, server.JetStreamMetaFileKey))
	info, infoErr := ReadOptional(filepath.Join(dir, server.JetStreamMetaFile))
	sum, sumErr := ReadOptional(filepath.Join(dir, server.JetStreamMetaFileSum))
	return Meta{Key: key, Info: info, Sum: sum}, errors.Join(keyErr, infoErr, sumErr)
}

func metaSum(owner string, info []byte) []byte {
	hash := newHash(owner)
	_, _ = hash.Write(info)
	return hex.AppendEncode(nil, hash.Sum(nil))
}

// Summed returns m with the checksum that its settings have.
func (s Stream) Summed(m Meta) Meta {
	m.Sum = metaSum(s.Name, m.Info)
	return m
}

// Settings returns what can be read of the settings, whatever their checksum.
func (s Stream) Settings(m Meta) (settings server.FileStreamInfo, readable bool) {
	text := m.Info
	if s.StoreKey != "" {
		text = s.metaKey(m.Key).unseal(m.Info)
	}
	err := json.Unmarshal(text, &settings)
	return settings, err == nil
}

// Intact reports whether the files agree with each other.
func (s Stream) Intact(m Meta) bool {
	return bytes.Equal(m.Sum, metaSum(s.Name, m.Info)) && (s.StoreKey == "" || s.metaKey(m.Key).unseal(m.Info) != nil)
}

// EncodeMeta returns the files for settings. It keeps keyFile if that opens.
func (s Stream) EncodeMeta(settings server.FileStreamInfo, keyFile []byte) (Meta, error) {
	text, err := json.Marshal(settings)
	if err != nil || s.StoreKey == "" {
		return s.Summed(Meta{Info: text}), err
	}
	if !s.OpensMetaKey(keyFile) {
		keyFile = s.newKeyFile(s.Name)
	}
	return s.Summed(Meta{Key: keyFile, Info: s.metaKey(keyFile).seal(text)}), nil
}

// ConsumerGarbled reports whether damage has left a consumer's settings with a
// field that NATS does not know, for which it takes the whole stream offline.
func (s Stream) ConsumerGarbled(name string, m Meta) bool {
	if !json.Valid(m.Info) || bytes.Equal(m.Sum, metaSum(s.Name+"/"+name, m.Info)) {
		return false
	}
	decoder := json.NewDecoder(bytes.NewReader(m.Info))
	decoder.DisallowUnknownFields()
	return decoder.Decode(new(server.FileConsumerInfo)) != nil
}

// IndexPath is the file in which NATS sums up the blocks, so that it need not
// read them at the next start.
func (s Stream) IndexPath() string { return filepath.Join(s.BlocksDir(), "index.db") }

// ReadIndex returns the last sequence that the index knows of. Unless it is
// intact, NATS reads every block.
func (s Stream) ReadIndex(metaKeyFile []byte) (last uint64, intact bool, err error) {
	data, err := ReadOptional(s.IndexPath())
	if err != nil || len(data) < checksumLen {
		return 0, false, err
	}
	data, sum := data[:len(data)-checksumLen], data[len(data)-checksumLen:]
	hash := newHash(s.Name)
	_, _ = hash.Write(data)
	if !bytes.Equal(sum, hash.Sum(nil)) {
		return 0, false, nil
	}
	if s.StoreKey != "" {
		data = s.metaKey(metaKeyFile).unseal(data)
	}
	// Two bytes of version are followed by varints: the messages, their bytes,
	// the first sequence, its time, and the last sequence.
	fields := bytes.NewReader(data[min(2, len(data)):])
	for range 5 {
		if last, err = binary.ReadUvarint(fields); err != nil {
			return 0, false, nil
		}
	}
	return last, true, nil
}
