package storage

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"
	"github.com/shirou/gopsutil/v4/disk"
)

const (
	// The default floor is a share of the disk, up to a limit.
	floorShare      = 10
	maxDefaultFloor = 1 << 30
	// maxMargin bounds the room above the floor that ends a refusal, which keeps
	// the guard from flapping as consumers' state grows and shrinks.
	maxMargin = 16 << 20
	// systemRoom is the most that ext4 counts as unused and keeps even from root.
	systemRoom = 16 << 20
)

// ErrDiskFull means that the embedded server's disk has no room for new events.
var ErrDiskFull = errors.New("the disk is nearly full")

// Disk is the state of the file system that holds the data folder.
type Disk struct {
	// Free is the number of bytes that the bridge could still write.
	Free int64
	// Floor is what it leaves free, for consumers' state and for pruning.
	Floor int64

	// total is its size, and writable is Free plus what only root may use.
	total, writable int64
}

// measureDisk looks at the file system of dir. A floor of 0 takes the default.
func measureDisk(dir string, floor int64) (Disk, error) {
	usage, err := disk.Usage(dir)
	if err != nil {
		return Disk{}, fmt.Errorf("measure the free disk of %s: %w", dir, err)
	}
	if floor == 0 {
		floor = min(int64(usage.Total/floorShare), maxDefaultFloor)
	}
	measured := Disk{Free: int64(usage.Free), Floor: floor, total: int64(usage.Total), writable: int64(usage.Free)}
	if os.Geteuid() == 0 {
		measured.writable = max(measured.Free, int64(usage.Total-usage.Used)-systemRoom)
	}
	return measured, nil
}

// Fit returns [ErrDiskFull] unless size more bytes leave the floor free.
func (d Disk) Fit(size int64) error {
	if d.Free-size < d.Floor {
		return d.refusal()
	}
	return nil
}

func (d Disk) refusal() error {
	return fmt.Errorf("%w: %s is free and stream.min_free_disk keeps %s", ErrDiskFull, sized(d.Free), sized(d.Floor))
}

func sized(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// guard refuses writes before the disk fills. Between measurements it counts
// what it has let through, so no rate of writing outruns it.
type guard struct {
	measure func() (Disk, error)
	log     zerolog.Logger

	mu   sync.Mutex
	disk Disk
	full bool
	// writing is the bytes of the writes under way, and unseen of all that the
	// last measurement may have missed.
	writing, unseen int64
}

// admit reserves room for a write, which must then call done.
func (g *guard) admit(size int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.full && !g.fits(size) {
		g.update()
	}
	if g.full || !g.fits(size) {
		return g.disk.refusal()
	}
	g.writing += size
	g.unseen += size
	return nil
}

// fits lets the last write dip into the floor, so that a stream of large
// bodies ends in the state of being full and not just short of it.
func (g *guard) fits(size int64) bool {
	room := g.disk.Free - g.unseen - g.disk.Floor
	return room >= 0 && size <= room+g.disk.Floor/2
}

func (g *guard) done(size int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.writing -= size
}

// check measures the disk, and returns an error while it is too full.
func (g *guard) check() (Disk, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.update(); g.full {
		return g.disk, g.disk.refusal()
	}
	return g.disk, nil
}

func (g *guard) update() {
	now, err := g.measure()
	if err != nil {
		return // the folder is gone or its disk is failing, which NATS reports
	}
	g.disk, g.unseen = now, g.writing
	switch {
	case !g.full && now.Free < now.Floor:
		g.full = true
		g.log.Error().Str("free", sized(now.Free)).Str("min_free_disk", sized(now.Floor)).
			Msg("the disk is nearly full; refusing events until there is room: free some, or run `bridge prune`")
	case g.full && now.Free >= now.Floor+min(now.Floor/8, maxMargin):
		g.full = false
		g.log.Info().Str("free", sized(now.Free)).Msg("the disk has room; accepting events again")
	}
}
