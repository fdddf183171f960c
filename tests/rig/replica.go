package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// StreamDir returns the folder of a stream in a folder "jetstream" of NATS, in
// whichever account has it.
func StreamDir(store, stream string) (string, error) {
	dirs, err := filepath.Glob(filepath.Join(store, "*", "streams", stream))
	if err == nil && len(dirs) != 1 {
		err = fmt.Errorf("%s has %d folders of stream %s", store, len(dirs), stream)
	}
	if err != nil {
		return "", err
	}
	return dirs[0], nil
}

// Block is one file of a stream's messages.
type Block struct {
	Path   string
	Number int
	Size   int64
}

// Blocks returns the blocks of a stream that hold anything, oldest first.
func Blocks(store, stream string) ([]Block, error) {
	dir, err := StreamDir(store, stream)
	if err != nil {
		return nil, err
	}
	paths, err := filepath.Glob(filepath.Join(dir, "msgs", "*.blk"))
	var blocks []Block
	for _, path := range paths {
		number, _ := strconv.Atoi(strings.TrimSuffix(filepath.Base(path), ".blk"))
		if info, err := os.Stat(path); err == nil && info.Size() > 0 {
			blocks = append(blocks, Block{path, number, info.Size()})
		}
	}
	slices.SortFunc(blocks, func(a, b Block) int { return a.Number - b.Number })
	return blocks, err
}

// ReplicaReaders returns a reader of a stream's own copy on each of so many
// servers, by the server's name. They start at an offset. NATS puts a reader on
// any server and serves it from there, so this makes readers until each has one.
func ReplicaReaders(ctx context.Context, js jetstream.JetStream, stream string, servers int, from uint64) (map[string]jetstream.Consumer, error) {
	readers := map[string]jetstream.Consumer{}
	for tries := 0; len(readers) < servers; tries++ {
		if tries == 10*servers {
			return nil, fmt.Errorf("only %d servers take a reader of %s", len(readers), stream)
		}
		brief, cancel := context.WithTimeout(ctx, 2*time.Second)
		reader, err := js.CreateConsumer(brief, stream, jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from,
			AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true, InactiveThreshold: 30 * time.Second,
		})
		if cancel(); err != nil {
			return nil, err
		}
		readers[reader.CachedInfo().Cluster.Leader] = reader
	}
	return readers, nil
}

// AwaitReplicas returns once each of so many servers holds a message of a stream
// at or after an offset. A server stores a message that was published after its
// start only when it has caught up and synced.
func AwaitReplicas(ctx context.Context, js jetstream.JetStream, stream string, servers int, offset uint64) error {
	return Until(ctx, func() error {
		readers, err := ReplicaReaders(ctx, js, stream, servers, offset)
		for server, reader := range readers {
			if reader.CachedInfo().NumPending == 0 {
				time.Sleep(200 * time.Millisecond) // readers last a while, and a stream takes only so many
				return fmt.Errorf("%s has not reached offset %d of %s", server, offset, stream)
			}
		}
		return err
	})
}
