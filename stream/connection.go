package stream

import (
	"context"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/commit"
)

// connection passes the requests that the bridge makes through [denials.Explain].
type connection struct {
	jetstream.JetStream
	*denials
}

var _ commit.Explainer = namespaced{}

// Explain implements [commit.Explainer].
func (n namespaced) Explain(ctx context.Context, tokens string, request func(context.Context) error) error {
	return n.JetStream.(connection).Explain(ctx, tokens, request)
}

// explained is [denials.Explain] for a request with a result.
func explained[T any](ctx context.Context, d *denials, tokens string, request func(context.Context) (T, error)) (result T, err error) {
	err = d.Explain(ctx, tokens, func(ctx context.Context) (err error) {
		result, err = request(ctx)
		return err
	})
	return result, err
}

func (c connection) AccountInfo(ctx context.Context) (*jetstream.AccountInfo, error) {
	return explained(ctx, c.denials, "API.INFO", c.JetStream.AccountInfo)
}

func (c connection) Publish(ctx context.Context, subject string, data []byte, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	return c.PublishMsg(ctx, &nats.Msg{Subject: subject, Data: data}, opts...)
}

func (c connection) PublishMsg(ctx context.Context, msg *nats.Msg, opts ...jetstream.PublishOpt) (*jetstream.PubAck, error) {
	return explained(ctx, c.denials, msg.Subject, func(ctx context.Context) (*jetstream.PubAck, error) {
		return c.JetStream.PublishMsg(ctx, msg, opts...)
	})
}

func (c connection) Stream(ctx context.Context, name string) (jetstream.Stream, error) {
	return c.handleOf(ctx, "STREAM.INFO.", name, func(ctx context.Context) (jetstream.Stream, error) { return c.JetStream.Stream(ctx, name) })
}

func (c connection) CreateStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return c.handleOf(ctx, "STREAM.CREATE.", config.Name, func(ctx context.Context) (jetstream.Stream, error) { return c.JetStream.CreateStream(ctx, config) })
}

func (c connection) UpdateStream(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	return c.handleOf(ctx, "STREAM.UPDATE.", config.Name, func(ctx context.Context) (jetstream.Stream, error) { return c.JetStream.UpdateStream(ctx, config) })
}

func (c connection) handleOf(ctx context.Context, api, name string, request func(context.Context) (jetstream.Stream, error)) (jetstream.Stream, error) {
	s, err := explained(ctx, c.denials, api+name, request)
	if err != nil {
		return nil, err
	}
	return streamHandle{s, c.denials, name}, nil
}

func (c connection) DeleteStream(ctx context.Context, name string) error {
	return c.Explain(ctx, "STREAM.DELETE."+name, func(ctx context.Context) error { return c.JetStream.DeleteStream(ctx, name) })
}

func (c connection) CreateConsumer(ctx context.Context, stream string, config jetstream.ConsumerConfig) (jetstream.Consumer, error) {
	return explained(ctx, c.denials, "CONSUMER.CREATE."+stream, func(ctx context.Context) (jetstream.Consumer, error) {
		return c.JetStream.CreateConsumer(ctx, stream, config)
	})
}

func (c connection) Consumer(ctx context.Context, stream, name string) (jetstream.Consumer, error) {
	return explained(ctx, c.denials, "CONSUMER.INFO."+stream+"."+name, func(ctx context.Context) (jetstream.Consumer, error) {
		return c.JetStream.Consumer(ctx, stream, name)
	})
}

func (c connection) DeleteConsumer(ctx context.Context, stream, name string) error {
	return c.Explain(ctx, "CONSUMER.DELETE."+stream+"."+name, func(ctx context.Context) error { return c.JetStream.DeleteConsumer(ctx, stream, name) })
}

// streamHandle is to a stream what [connection] is to the account.
type streamHandle struct {
	jetstream.Stream
	denials *denials
	name    string
}

func (s streamHandle) GetMsg(ctx context.Context, sequence uint64, opts ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	return explained(ctx, s.denials, "GET."+s.name, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.Stream.GetMsg(ctx, sequence, opts...)
	})
}

func (s streamHandle) GetLastMsgForSubject(ctx context.Context, subject string) (*jetstream.RawStreamMsg, error) {
	return explained(ctx, s.denials, "GET."+s.name, func(ctx context.Context) (*jetstream.RawStreamMsg, error) {
		return s.Stream.GetLastMsgForSubject(ctx, subject)
	})
}

func (s streamHandle) Purge(ctx context.Context, opts ...jetstream.StreamPurgeOpt) error {
	return s.denials.Explain(ctx, "STREAM.PURGE."+s.name, func(ctx context.Context) error { return s.Stream.Purge(ctx, opts...) })
}

func (s streamHandle) DeleteMsg(ctx context.Context, sequence uint64) error {
	return s.denials.Explain(ctx, "STREAM.MSG.DELETE."+s.name, func(ctx context.Context) error { return s.Stream.DeleteMsg(ctx, sequence) })
}

func (s streamHandle) DeleteConsumer(ctx context.Context, name string) error {
	return s.denials.Explain(ctx, "CONSUMER.DELETE."+s.name+"."+name, func(ctx context.Context) error { return s.Stream.DeleteConsumer(ctx, name) })
}

func (s streamHandle) Consumer(ctx context.Context, name string) (jetstream.Consumer, error) {
	return explained(ctx, s.denials, "CONSUMER.INFO."+s.name+"."+name, func(ctx context.Context) (jetstream.Consumer, error) {
		return s.Stream.Consumer(ctx, name)
	})
}

func (s streamHandle) ConsumerNames(ctx context.Context) jetstream.ConsumerNameLister {
	return listAll(ctx, s.denials, "CONSUMER.NAMES."+s.name, func(ctx context.Context) (<-chan string, func() error) {
		lister := s.Stream.ConsumerNames(ctx)
		return lister.Name(), lister.Err
	})
}

func (c connection) StreamNames(ctx context.Context, opts ...jetstream.StreamListOpt) jetstream.StreamNameLister {
	return listAll(ctx, c.denials, "STREAM.NAMES", func(ctx context.Context) (<-chan string, func() error) {
		lister := c.JetStream.StreamNames(ctx, opts...)
		return lister.Name(), lister.Err
	})
}

func (c connection) ListStreams(ctx context.Context, opts ...jetstream.StreamListOpt) jetstream.StreamInfoLister {
	return listAll(ctx, c.denials, "STREAM.LIST", func(ctx context.Context) (<-chan *jetstream.StreamInfo, func() error) {
		lister := c.JetStream.ListStreams(ctx, opts...)
		return lister.Info(), lister.Err
	})
}

// listing is a list of names or infos that has been read to its end.
type listing[T any] struct {
	items chan T
	err   error
}

func (l listing[T]) Name() <-chan T { return l.items }
func (l listing[T]) Info() <-chan T { return l.items }
func (l listing[T]) Err() error     { return l.err }

func listAll[T any](ctx context.Context, d *denials, tokens string, start func(context.Context) (<-chan T, func() error)) listing[T] {
	var all []T
	err := d.Explain(ctx, tokens, func(ctx context.Context) error {
		items, listErr := start(ctx)
		for item := range items {
			all = append(all, item)
		}
		return listErr()
	})
	l := listing[T]{make(chan T, len(all)), err}
	for _, item := range all {
		l.items <- item
	}
	close(l.items)
	return l
}
