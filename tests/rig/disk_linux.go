package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// From the kernel's fs/ext4/ext4.h and linux/major.h.
const (
	shutdownRequest = 0x8004587d // EXT4_IOC_SHUTDOWN
	flushNothing    = 2          // EXT4_GOING_FLAGS_NOLOGFLUSH
	loopMajor       = 7
)

// Disk is a real ext4 file system in an image file, which can lose power and
// fill up. It needs root, loop devices and mkfs.ext4.
type Disk struct {
	mu         sync.Mutex
	dir, image string
	size       int64
}

// NewDisk mounts an empty disk on dir. Its image is a sparse file beside dir.
func NewDisk(dir string, size int64) (*Disk, error) {
	d := &Disk{dir: dir, image: dir + ".img", size: size}
	err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(d.image, nil, 0o600), os.Truncate(d.image, size))
	if err == nil {
		err = run("mkfs.ext4", "-q", "-m0", "-b4096", "-E", "lazy_journal_init", d.image)
	}
	if err == nil {
		err = d.mount()
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(d.image))
	}
	_ = os.Remove(filepath.Join(dir, "lost+found")) // NATS would take it for an account
	return d, nil
}

// mount turns off the flush that ext4 adds to a rename for careless programs.
func (d *Disk) mount() error {
	return run("mount", "-t", "ext4", "-o", "loop,noauto_da_alloc,noinit_itable", d.image, d.dir)
}

func (d *Disk) unmount() error {
	return Until(context.Background(), func() error { return unix.Unmount(d.dir, 0) })
}

// Dir returns where the disk is mounted.
func (d *Disk) Dir() string { return d.dir }

// CutPower discards all that the kernel has not yet written to the disk, and
// mounts what is left. Kill the processes that use it first.
func (d *Disk) CutPower() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.halt(); err != nil {
		return fmt.Errorf("halt %s: %w", d.dir, err)
	}
	if err := d.unmount(); err != nil {
		return fmt.Errorf("unmount %s: %w", d.dir, err)
	}
	return d.mount()
}

// halt stops the file system without a flush of its data or its journal.
func (d *Disk) halt() error {
	root, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	// On a bare mount point the request would halt the machine's own disk.
	var own, parent unix.Stat_t
	if err := errors.Join(unix.Fstat(int(root.Fd()), &own), unix.Stat(filepath.Dir(d.dir), &parent)); err != nil {
		return err
	}
	if own.Dev == parent.Dev || unix.Major(own.Dev) != loopMajor {
		return errors.New("the disk is not mounted")
	}
	return unix.IoctlSetPointerInt(int(root.Fd()), shutdownRequest, flushNothing)
}

// Fill takes all the free space, until [Disk.Free].
func (d *Disk) Fill() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	ballast, err := os.Create(d.ballast())
	if err != nil {
		return err
	}
	defer ballast.Close()
	// ext4 keeps what it could allocate before it ran out.
	if err := unix.Fallocate(int(ballast.Fd()), 0, 0, d.size); !errors.Is(err, unix.ENOSPC) {
		return errors.Join(errors.New("the disk did not fill up"), err)
	}
	return nil
}

// Free gives back the space that [Disk.Fill] took.
func (d *Disk) Free() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := os.RemoveAll(d.ballast()); err != nil {
		return err
	}
	root, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	return errors.Join(root.Sync(), root.Close()) // or a power cut would bring the ballast back
}

func (d *Disk) ballast() string { return filepath.Join(d.dir, "ballast") }

// Close unmounts the disk, which frees its loop device. The image stays.
func (d *Disk) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return unix.Unmount(d.dir, unix.MNT_DETACH)
}

func run(program string, args ...string) error {
	if output, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}
