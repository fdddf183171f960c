package backup

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats-server/v2/server/archive"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/stream"
)

// Publishing would give each message a new time and close the gaps between
// sequences. NATS's restore protocol keeps both: it takes a stream as an archive
// that comes in chunks, and nats.go has no client for it.

const (
	// chunkSize is small, and chunks are not compressed, because a server that
	// syncs each message drops an upload if one chunk takes it 5 s.
	chunkSize = 32 << 10
	// chunkTime bounds a step of the upload, and endTime the last, in which the
	// server reads the whole dedup window.
	chunkTime = time.Minute
	endTime   = 30 * time.Minute
	// routeTime is how long a new subject may take to reach every server.
	routeTime = 3 * time.Second
)

// upload creates the stream of a part from the messages that write adds.
func upload(ctx context.Context, js jetstream.JetStream, p part, write func(*archive.Writer) error) error {
	p.Config.Metadata = stored(p.Config.Metadata)
	state := jetstream.StreamState{FirstSeq: p.first, LastSeq: p.Last, Msgs: p.count, Bytes: p.bytes, Consumers: len(p.Durables)}
	request, err := json.Marshal(struct {
		Config jetstream.StreamConfig `json:"config"`
		State  jetstream.StreamState  `json:"state"`
	}{p.Config, state})
	if err != nil {
		return err
	}
	subject, err := ask(ctx, js.Conn(), stream.APIPrefix(js)+"STREAM.RESTORE."+p.Config.Name, request, chunkTime)
	if err != nil {
		return err
	}

	chunks := &chunkWriter{ctx: ctx, conn: js.Conn(), subject: subject}
	buffered := bufio.NewWriterSize(chunks, chunkSize)
	framed := s2.NewWriter(buffered, s2.WriterConcurrency(1), s2.WriterBlockSize(chunkSize), s2.WriterUncompressed())
	if err = writeArchive(archive.NewWriter(framed), p, state, write); err == nil {
		err = cmp.Or(framed.Close(), buffered.Flush())
	}
	// An empty chunk ends the upload. After a failure it makes the server give up.
	patience := endTime
	if err != nil {
		ctx, patience = context.WithoutCancel(ctx), 5*time.Second
	}
	if _, endErr := ask(ctx, js.Conn(), subject, nil, patience); err != nil || endErr != nil {
		return cmp.Or(err, endErr)
	}
	return verify(ctx, js, p)
}

// stored returns metadata without what a server adds about itself when it is asked.
func stored(metadata map[string]string) map[string]string {
	metadata = maps.Clone(metadata)
	delete(metadata, server.JSServerVersionMetadataKey)
	delete(metadata, server.JSServerLevelMetadataKey)
	return metadata
}

func writeArchive(to *archive.Writer, p part, state jetstream.StreamState, write func(*archive.Writer) error) error {
	if err := writeJSON(to, "state.json", state); err != nil {
		return err
	}
	for _, d := range p.Durables {
		d.Config.Metadata, d.Config.Replicas = stored(d.Config.Metadata), 0 // as many as the stream has
		position := server.SequencePair{Consumer: d.Finished, Stream: d.Finished}
		err := writeJSON(to, "consumers/"+d.Config.Durable, struct {
			Config jetstream.ConsumerConfig `json:"config"`
			State  server.ConsumerState     `json:"state"`
		}{d.Config, server.ConsumerState{Delivered: position, AckFloor: position}})
		if err != nil {
			return err
		}
	}
	if err := write(to); err != nil {
		return err
	}
	return writeEntry(to, archive.Header{}, nil, nil)
}

// chunkWriter sends what it is given, and waits until the server has taken it.
type chunkWriter struct {
	ctx     context.Context
	conn    *nats.Conn
	subject string
}

func (w *chunkWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, min(chunkSize, int(w.conn.MaxPayload()))) {
		if _, err := ask(w.ctx, w.conn, w.subject, chunk, chunkTime); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

// ask makes one request of the protocol. The answer to the first is the subject
// for the chunks.
func ask(ctx context.Context, conn *nats.Conn, subject string, data []byte, patience time.Duration) (chunkSubject string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	msg, err := conn.RequestWithContext(ctx, subject, data)
	// On a cluster the chunks' subject is named before every server knows of it.
	// A request that nobody got is safe to repeat.
	for start := time.Now(); errors.Is(err, nats.ErrNoResponders) && time.Since(start) < routeTime; {
		time.Sleep(10 * time.Millisecond)
		msg, err = conn.RequestWithContext(ctx, subject, data)
	}
	if err != nil || len(msg.Data) == 0 {
		return "", err
	}
	var answer struct {
		Error   *jetstream.APIError `json:"error"`
		Subject string              `json:"deliver_subject"`
	}
	if err := json.Unmarshal(msg.Data, &answer); err != nil {
		return "", err
	}
	if answer.Error != nil {
		return "", answer.Error
	}
	return answer.Subject, nil
}
