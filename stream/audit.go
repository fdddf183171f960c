package stream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/bridge/bridge/internal/ledger"
	"github.com/bridge/bridge/internal/offsets"
	"github.com/bridge/bridge/internal/wait"
)

// maxListedGaps is the most absent offsets that NATS is asked to list. For more,
// reading the headers costs less.
const maxListedGaps = 1_000_000

// electionTime covers a change of leader.
const electionTime = 15 * time.Second

// ErrUndecided means that a stream's leader lacks messages, and that a replica
// which may have them does not answer.
var ErrUndecided = errors.New("whether they are lost is not known until every replica answers")

// errLeaderShort means that a stream's leader lacked messages, and has stepped down.
var errLeaderShort = errors.New("its leader lacked messages, and has stepped down")

// tally is the counts of a stream that do not change while all goes well.
type tally struct {
	leader string
	// absent is the number of offsets that have no message, and explained the
	// number that the ledger does not expect.
	absent, explained uint64
}

// Audit compares the events and the quarantine with the ledger, and records what
// is missing. It goes by what NATS knows, in a few requests, and so does not find
// a message that is there but cannot be read; [Store.AuditRange] does.
func (s *Store) Audit(ctx context.Context) error {
	if err := s.openAccounts(ctx); err != nil {
		return err
	}
	return errors.Join(s.Resume(ctx, 0), s.AuditHoles(ctx))
}

// AuditHoles is the part of [Store.Audit] that a store can do when it is too full
// to skip the offsets of a lost tail.
func (s *Store) AuditHoles(ctx context.Context) (err error) {
	for _, t := range s.tracked() {
		_, auditErr := t.wholeLeader(ctx)
		err = errors.Join(err, auditErr, t.sweep(ctx))
	}
	return err
}

// AuditRange takes the offsets that a scan has read of the events or the
// quarantine from one offset to another, and records those that it should have
// read too.
func (s *Store) AuditRange(ctx context.Context, part ledger.Part, from, to uint64, read offsets.Set) error {
	t := s.part(part)
	return t.auditing.with(ctx, func() error {
		// A filler is left out of a scan, and unexplained until it is swept.
		if err := t.sweep(ctx); err != nil {
			return err
		}
		info, err := t.info(ctx)
		if err != nil {
			return err
		}
		return t.settle(ctx, info, offsets.Between(from, to).Without(read))
	})
}

// GiveUp records as missing whatever the leaders lack, without waiting for a
// replica that may have it.
func (s *Store) GiveUp(ctx context.Context) error {
	for _, t := range s.tracked() {
		held, last, err := t.listed(ctx)
		if err != nil {
			return err
		}
		holes, err := t.unexplained(ctx, offsets.Between(1, last).Without(held))
		if err == nil {
			err = t.ledger.Record(ctx, t.part, ledger.Account{Missing: holes})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// wholeLeader returns the stream's leader, once it has all that the ledger
// expects. Whatever no replica has, it records as missing.
func (t *tracked) wholeLeader(ctx context.Context) (string, error) {
	leader, err := t.auditLeader(ctx)
	if !errors.Is(err, errLeaderShort) {
		return leader, err
	}
	for deadline := time.Now().Add(electionTime); err != nil && !errors.Is(err, ErrUndecided) && time.Now().Before(deadline); {
		if !wait.For(ctx, 10*electionPoll) {
			return "", err
		}
		leader, err = t.auditLeader(ctx)
	}
	return leader, err
}

func (t *tracked) auditLeader(ctx context.Context) (leader string, err error) {
	err = t.auditing.with(ctx, func() error {
		// A removal is recorded before it happens, so the ledger is read last.
		info, err := t.info(ctx)
		if err == nil {
			leader, err = leaderOf(info)
		}
		if err != nil {
			return err
		}
		state, err := t.ledger.Read(ctx)
		if err != nil {
			return err
		}
		account, last := state.Account(t.part), info.State.LastSeq
		account.Floor = max(account.Floor, floorOf(info))
		now := tally{leader, last - info.State.Msgs, last - account.Expected(last).Count()}
		if now.absent == now.explained || now == t.audited || account.Floor == 0 {
			return nil
		}
		held, last, err := t.listed(ctx)
		if err == nil {
			err = t.settle(ctx, info, offsets.Between(1, last).Without(held))
		}
		if err == nil {
			t.audited = now
		}
		return err
	})
	return leader, err
}

// listed returns the offsets that NATS believes the stream to hold, and its last.
func (t *tracked) listed(ctx context.Context) (held offsets.Set, last uint64, err error) {
	info, err := t.info(ctx)
	if err != nil {
		return nil, 0, err
	}
	if info.State.NumDeleted > maxListedGaps {
		held, err = Holdings(ctx, t.js, Range{Stream: t.name, To: info.State.LastSeq})
		return held, info.State.LastSeq, err
	}
	if info, err = t.details(ctx, jetstream.WithDeletedDetails(true)); err != nil {
		return nil, 0, fmt.Errorf("list the gaps of %s: %w", t.name, err)
	}
	if info.State.Msgs > 0 {
		held = offsets.Between(info.State.FirstSeq, info.State.LastSeq).Without(offsets.Of(info.State.Deleted...))
	}
	return held, info.State.LastSeq, nil
}

// unexplained returns those of the absent offsets that the ledger expects.
func (t *tracked) unexplained(ctx context.Context, absent offsets.Set) (offsets.Set, error) {
	state, err := t.ledger.Read(ctx)
	if err != nil {
		return nil, err
	}
	info, err := t.info(ctx)
	if err != nil {
		return nil, err
	}
	account := state.Account(t.part)
	if account.Floor = max(account.Floor, floorOf(info)); account.Floor == 0 {
		return nil, nil
	}
	return account.Expected(absent.Last()).Intersect(absent), nil
}

// settle deals with the offsets that the leader lacks: it hands over to a replica
// that has them, or else records them as missing.
func (t *tracked) settle(ctx context.Context, info *jetstream.StreamInfo, absent offsets.Set) error {
	holes, err := t.unexplained(ctx, absent)
	if err != nil || len(holes) == 0 {
		return err
	}
	if info.Config.Replicas == 1 {
		return t.ledger.Record(ctx, t.part, ledger.Account{Missing: holes})
	}
	leader, err := leaderOf(info)
	if err != nil {
		return err
	}
	short, silent := t.ledger.Last().Short[t.name], error(nil)
	for _, replica := range info.Cluster.Replicas {
		if short[replica.Name] != nil {
			continue // or two that lack different messages would hand over for ever
		}
		has, err := t.holdsAny(ctx, replica, holes)
		if err != nil {
			silent = fmt.Errorf("%s, the leader of %s, lacks offsets %s; %w, and %s does not: %w", leader, t.name, holes, ErrUndecided, replica.Name, err)
		}
		if has {
			shortfall := ledger.Shortfall{leader: holes}
			maps.Copy(shortfall, short)
			return errors.Join(fmt.Errorf("stream %s: %w", t.name, errLeaderShort),
				t.ledger.RecordShort(ctx, t.name, shortfall), StepDown(ctx, t.js, t.name, replica.Name))
		}
	}
	if silent != nil {
		return silent
	}
	// The holes are those of one leader only if it has led throughout.
	if now, err := t.info(ctx); err != nil || !sameLeader(now.Cluster, info.Cluster) {
		return errors.Join(fmt.Errorf("stream %s changed its leader during a check", t.name), err)
	}
	return t.ledger.Record(ctx, t.part, ledger.Account{Missing: holes})
}

// holdsAny reports whether a replica has one of the given offsets.
func (t *tracked) holdsAny(ctx context.Context, replica *jetstream.PeerInfo, wanted offsets.Set) (bool, error) {
	if replica.Offline || !replica.Current {
		return false, errors.New("it is down or behind")
	}
	for msg, err := range Scan(ctx, t.js, Range{Stream: t.name, From: wanted.First(), To: wanted.Last(), HeadersOnly: true, Replica: replica.Name}) {
		if err != nil || wanted.Has(msg.Sequence) {
			return err == nil, err
		}
	}
	return false, nil
}
