package consumers

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/consumers/internal/journal"
	"github.com/bridge/bridge/event"
)

// TestModel drives the engine through seeded schedules of arrivals, handlers,
// commits, operators' orders, and events that are lost and recovered. It runs each schedule once for every step,
// crashing at that step and at random later ones, and checks the promises
// against what the handlers saw.
func TestModel(t *testing.T) {
	t.Parallel()
	const steps = 150
	seeds := uint64(48)
	if testing.Short() {
		seeds = 10
	}
	for seed := range seeds {
		for crashAt := range steps {
			w := newWorld(t, seed, crashAt)
			for step := range steps {
				if step == crashAt || (step > crashAt && w.chance(25)) {
					w.crash()
				}
				w.step()
			}
			w.drain()
			w.checkEnd()
		}
	}
}

// world is a stream, a disk, an operator and handlers around one engine.
type world struct {
	t      *testing.T
	name   string
	random *rand.Rand
	now    time.Time
	config Config
	// reselects is whether a restart may come with other types.
	reselects bool
	losses

	// These survive a crash.
	events []event.Event
	disk   []batch
	orders []order

	// These do not.
	engine  *engine
	writing *batch
	running []attempt

	// These are what really happened.
	unsynced, writingCalls []call
	finished               map[string]bool   // tasks whose success is on disk
	effects                map[uint64]int    // successes on disk that were not replays
	failures               map[string]int    // on disk, for each task
	checkpoints            map[string]string // on disk, for each task
	gaveUp                 map[uint64]bool   // a last attempt failed
	replayed               map[string]bool
	highest                map[string]int64
	lastOffset             map[string]uint64
}

type attempt struct {
	lane *lane
	*Delivery
	task string
}

type call struct {
	attempt
	err        error
	checkpoint string
}

var errModel = errors.New("failed")

func newWorld(t *testing.T, seed uint64, crashAt int) *world {
	w := &world{
		t: t, name: fmt.Sprintf("seed %d, crash at %d", seed, crashAt),
		random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0), reselects: seed%3 == 0,
		finished: map[string]bool{}, effects: map[uint64]int{}, failures: map[string]int{}, checkpoints: map[string]string{},
		gaveUp: map[uint64]bool{}, replayed: map[string]bool{}, highest: map[string]int64{}, lastOffset: map[string]uint64{},
	}
	w.losses = losses{enabled: seed%3 == 1, origin: map[uint64]uint64{}, unrecorded: map[uint64]bool{}}
	w.config = Config{
		Name: "model", Sources: []string{"s"}, Mode: []Mode{Latest, Every}[seed%2], Concurrency: 3,
		Retry: Retry{Attempts: 2, Min: time.Nanosecond, Max: time.Nanosecond},
	}.withDefaults()
	w.start()
	return w
}

func (w *world) chance(oneIn int) bool { return w.random.IntN(oneIn) == 0 }

func (w *world) check(ok bool, format string, args ...any) {
	if !ok {
		w.t.Helper()
		w.t.Fatalf("%s: %s", w.name, fmt.Sprintf(format, args...))
	}
}

func (w *world) after(offset uint64, _ []string) iter.Seq2[*event.Event, error] {
	return func(yield func(*event.Event, error) bool) {
		for _, ev := range w.events[offset:] {
			if !w.lost.Has(ev.Offset) && !yield(&ev, nil) {
				return
			}
		}
	}
}

func (w *world) at(offset uint64) (*event.Event, error) {
	if w.lost.Has(offset) {
		return nil, errGone
	}
	return new(w.events[offset-1]), nil
}

func (w *world) stored() state {
	stored := new(journal.State)
	for _, b := range w.disk {
		stored.Summary = b.summary
		require.NoError(w.t, stored.Tables.Apply(b.rows))
	}
	s, err := decodeState(stored)
	require.NoError(w.t, err)
	s.orders = slices.Clone(w.orders)
	return s
}

func (w *world) start() {
	w.engine = newEngine(w.stored(), w.config, w.now)
	w.engine.missing = w.lost
	require.NoError(w.t, w.engine.recover(w, w.now))
	w.engine.Holder = &holder{}
	w.commit()
	w.commit()
}

// crash loses all that is in memory. A commit under way is stored or is not.
func (w *world) crash() {
	if w.writing != nil && w.chance(2) {
		w.store()
	}
	w.writing, w.running, w.unsynced = nil, nil, nil
	if w.reselects && w.chance(2) {
		w.config.Types = []event.Types{nil, {"x"}, {"y"}}[w.random.IntN(3)]
	}
	if w.chance(2) {
		w.order()
	}
	w.start()
}

func (w *world) step() {
	w.now = w.now.Add(time.Second)
	[]func(){
		w.arrive, w.arrive, w.read, w.read, w.read, w.begin, w.begin, w.begin, w.begin,
		w.end, w.end, w.end, w.commit, w.commit, w.commit, w.commit, w.save, w.order, w.replay, w.lose, w.bringBack,
	}[w.random.IntN(21)]()
}

func (w *world) arrive() {
	offset := uint64(len(w.events) + 1)
	ev := event.Event{
		Source: "s", ID: fmt.Sprint("e", offset), Type: []string{"x", "y"}[w.random.IntN(2)], ResourceID: fmt.Sprint("r", w.random.IntN(2)),
		Sequence: event.Sequence{Kind: event.Counter, Value: int64(offset) + 55 - w.random.Int64N(7)},
	}
	switch {
	case w.chance(8), w.enabled && w.chance(2):
		ev.Sequence = event.Sequence{}
	case w.chance(8) && offset > 1 && !w.enabled:
		ev = w.events[w.random.IntN(len(w.events))]
		ev.Body = []byte("b")[:w.random.IntN(2)]
	}
	ev.Offset = offset
	w.events = append(w.events, ev)
}

func (w *world) read() {
	for ev := range w.after(w.engine.Position, nil) {
		if w.engine.hungry() {
			w.engine.admit(ev)
		}
		break
	}
}

func (w *world) order() {
	s := w.stored()
	o := order{Number: uint32(len(w.orders) + 1), Verb: verbRetry, Serial: s.Died}
	switch {
	case w.chance(6):
		o.Verb = verbDrop
	case w.chance(6) && s.Position > 0:
		o.Verb, o.ID, o.Replay = verbReplay, strconv.Itoa(len(w.orders)), Replay{To: s.Position}
	}
	w.orders = append(w.orders, o)
}

func (w *world) replay() {
	if w.engine.Replay == 0 {
		return
	}
	next := func(ev event.Event) bool { return !w.lost.Has(ev.Offset) && w.engine.replayFilter().Match(ev) }
	if i := slices.IndexFunc(w.events, next); i >= 0 {
		w.engine.admitReplay(new(w.events[i]))
	} else {
		w.engine.endReplay()
	}
}

func (w *world) begin() {
	l := w.engine.lanes.Take(w.now)
	if l == nil {
		return
	}
	ev, err := w.at(l.Head().offset)
	if err != nil {
		w.engine.fail(l, err, w.now)
		return
	}
	w.check(w.engine.identify(ev) || w.reselects, "offset %d has a task and no identity", ev.Offset)
	order, overtaken := l.Head().order, w.engine.mayBeOvertaken(l, ev) && w.engine.overtaken(l, ev, w.laterOfResource(ev))
	if d := w.engine.begin(l, ev, overtaken, w.now); d != nil {
		a := attempt{l, d, fmt.Sprint(w.first(d.Offset), "/", order)}
		w.checkDelivery(a, order)
		w.running, w.unrecorded[d.Offset] = append(w.running, a), true
	}
}

func (w *world) checkDelivery(a attempt, order uint32) {
	resource, sequence := a.ResourceID, a.Sequence
	w.check(w.config.Types.Match(a.Type), "%s is not selected", a.ID)
	w.check(!slices.ContainsFunc(w.running, func(b attempt) bool { return b.ResourceID == resource }), "two handlers for %s", resource)
	w.check(!w.finished[a.task], "%s came again after its success was stored", a.task)
	recovered := a.RecoveredFrom != 0 // it may have been a dead letter meanwhile
	w.check(a.Attempt == w.failures[a.task]+1 || recovered, "%s has attempt %d after %d failures", a.task, a.Attempt, w.failures[a.task])
	if saved, found := w.checkpoints[a.task]; found && !recovered {
		w.check(string(a.Checkpoint()) == saved, "%s lost its checkpoint", a.task)
	}
	w.check(!recovered || !a.Stale || a.Mode == Every, "the recovered %s went back", a.ID)
	if a.Replay {
		retried := w.orders[order-1].Verb == verbRetry
		w.check(!retried || !a.Stale || a.Mode == Every, "a retry of the replayed %s went back", a.ID)
		return
	}
	if recovered {
		w.checkRecovered(a)
	} else if order == 0 && !w.reselects {
		w.check(a.Offset >= w.lastOffset[resource], "offset %d came after %d", a.Offset, w.lastOffset[resource])
		w.lastOffset[resource] = a.Offset
	}
	if !sequence.Valid() {
		w.check(!a.Stale || recovered, "%s has no sequence and is stale", a.ID)
		return
	}
	late := sequence.Value < w.highest[resource]
	w.check(!late || (a.Mode == Every && a.Stale), "sequence %d came after %d", sequence.Value, w.highest[resource])
	w.check(late || !a.Stale || w.reselects || recovered, "%s is marked stale for nothing", a.ID)
	w.highest[resource] = max(w.highest[resource], sequence.Value)
}

func (w *world) save() {
	if len(w.running) > 0 {
		a, data := w.running[w.random.IntN(len(w.running))], w.now.String()
		w.engine.checkpoint(a.lane, []byte(data))
		w.unsynced = append(w.unsynced, call{attempt: a, checkpoint: data})
	}
}

func (w *world) end() {
	w.endWith([]error{nil, nil, nil, errModel, errModel, Permanent(errModel), Snooze(3 * time.Second), errShutdown}[w.random.IntN(8)])
}

func (w *world) endWith(err error) {
	if len(w.running) == 0 {
		return
	}
	i := w.random.IntN(len(w.running))
	a := w.running[i]
	w.running = slices.Delete(w.running, i, i+1)
	w.unsynced = append(w.unsynced, call{attempt: a, err: err})
	switch {
	case err == nil:
		w.engine.succeed(a.lane, a.Sequence)
	case errors.Is(err, errShutdown):
		w.engine.rest(a.lane)
	default:
		w.engine.fail(a.lane, err, w.now)
	}
}

// commit starts a commit, or ends the one under way.
func (w *world) commit() {
	if w.writing == nil {
		w.writing, w.writingCalls, w.unsynced = new(w.engine.seal(w.now)), w.unsynced, nil
		return
	}
	w.store()
	w.engine.synced(*w.writing)
	w.engine.obey(w.orders[len(w.engine.orders):])
	w.writing = nil
}

func (w *world) store() {
	w.disk = append(w.disk, *w.writing)
	for _, c := range w.writingCalls {
		delete(w.unrecorded, c.Offset)
		switch first := w.first(c.Offset); {
		case c.checkpoint != "":
			w.checkpoints[c.task] = c.checkpoint
		case errors.Is(c.err, errModel):
			_, permanent := errors.AsType[*PermanentError](c.err)
			w.failures[c.task]++
			w.gaveUp[first] = w.gaveUp[first] || permanent || c.Attempt == w.config.Retry.Attempts
		case c.err == nil && c.Replay:
			key := fmt.Sprint(c.ReplayID, "/", first)
			w.check(!w.replayed[key], "replay %s took effect twice", key)
			w.finished[c.task], w.replayed[key] = true, true
		case c.err == nil:
			w.finished[c.task] = true
			w.effects[first]++
		}
	}
}

// drain lets every handler succeed until nothing is left to do.
func (w *world) drain() {
	for len(w.unrecovered) > 0 {
		w.bringBack()
	}
	if w.config.Types != nil {
		w.reselects, w.config.Types = false, nil
		w.crash()
		w.reselects = true
	}
	for rounds, quiet := 0, 0; quiet < 5; rounds++ {
		w.check(rounds < 5000, "work is stranded")
		w.now = w.now.Add(time.Second)
		w.read()
		w.replay()
		w.begin()
		w.endWith(nil)
		w.commit()
		if quiet++; w.engine.Tasks > 0 || w.engine.Replay != 0 || int(w.engine.Position) < len(w.events) {
			quiet = 0
		}
	}
}

// checkEnd checks that each event took effect once, or that the stored state
// gives a true reason why it did not.
func (w *world) checkEnd() {
	s := w.stored()
	w.check(s.Tasks == 0 && s.Retrying == 0 && s.Oldest == 0 && w.engine.heldEvents == 0, "counts are off: %+v", s.summary)
	w.check(int(s.Dead) == len(s.offsets(letterTable)), "%d dead letters are counted", s.Dead)
	for range s.tables.All(taskTable) {
		w.check(false, "a finished task is still stored")
	}
	replayed := func(ev event.Event) bool {
		return slices.ContainsFunc(w.orders, func(o order) bool { return w.replayed[fmt.Sprint(o.ID, "/", ev.Offset)] })
	}
	w.checkReplays()
	originals := slices.DeleteFunc(slices.Clone(w.events), func(ev event.Event) bool { return w.first(ev.Offset) != ev.Offset })
	for _, ev := range originals {
		var sameID, sameChange, changeReplayed bool
		for _, other := range originals {
			if other.Offset != ev.Offset {
				same := other.ResourceID == ev.ResourceID && other.Sequence == ev.Sequence && ev.Sequence.Valid()
				sameID = sameID || (other.ID == ev.ID && other.Offset < ev.Offset)
				sameChange = sameChange || (same && w.effects[other.Offset] > 0)
				changeReplayed = changeReplayed || (same && replayed(other))
			}
		}
		effects := w.effects[ev.Offset]
		w.check(effects <= 1, "offset %d took effect %d times", ev.Offset, effects)
		w.check(effects == 0 || (!sameID && !sameChange), "offset %d took effect, and so did its twin", ev.Offset)
		current, wasLost := ev, w.lost.Has(ev.Offset)
		if wasLost {
			current.Offset = readIdentity(s.tables.Get(identityTable, identityKey(&ev))).offset
			w.check(current.Offset != 0, "offset %d was recovered and never read", ev.Offset)
		}
		fate := s.outcome(&current, task{}).Fate
		gone := fate == Dead && readLetter(s.tables.Get(letterTable, offsetKey(current.Offset, 0))).diedOfLoss()
		w.check(!gone, "offset %d was recovered and is still dead of its loss", ev.Offset)
		w.check(map[Fate]bool{
			Applied:   effects == 1 || replayed(ev),
			Stale:     w.config.Mode == Latest && (ev.Sequence.Value < w.highest[ev.ResourceID] || w.reselects || wasLost && w.hasLater(ev)),
			Repeat:    sameChange || changeReplayed || replayed(ev),
			Duplicate: sameID,
			Conflict:  sameID,
			Dead:      w.gaveUp[ev.Offset] || w.reselects,
			Discarded: effects == 0,
		}[fate], "offset %d with %d effects is %s", ev.Offset, effects, fate)
	}
}

// checkReplays checks that no crash made a replay miss an event that was applied.
func (w *world) checkReplays() {
	for _, o := range w.orders {
		for offset := range w.effects {
			due := o.Verb == verbReplay && offset <= o.Replay.To && !w.reselects && !w.lost.Has(offset)
			w.check(!due || w.replayed[fmt.Sprint(o.ID, "/", offset)] || w.gaveUp[offset], "replay %s missed offset %d", o.ID, offset)
		}
	}
}
