package rig_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/tests/rig"
)

func newDisk(t *testing.T) (disk *rig.Disk, dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "disk")
	disk, err := rig.NewDisk(dir, 64<<20)
	if err != nil && os.Getenv("CI") != "true" {
		t.Skip("this machine cannot mount a disk image: ", err)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, disk.Close()) })
	return disk, dir
}

func TestPowerCutDiscardsWhatCameAfterTheLastSync(t *testing.T) {
	disk, dir := newDisk(t)
	file, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	_, err = file.WriteString("synced")
	require.NoError(t, err)
	require.NoError(t, file.Sync())
	_, err = file.WriteString(", and then some")
	require.NoError(t, err)
	require.NoError(t, file.Close())

	require.NoError(t, disk.CutPower())
	left, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	require.Equal(t, "synced", string(left))
}

func TestFullDiskRefusesWritesUntilFreed(t *testing.T) {
	disk, dir := newDisk(t)
	write := func() error { return os.WriteFile(filepath.Join(dir, "log"), make([]byte, 64<<10), 0o600) }
	require.NoError(t, disk.Fill())
	require.ErrorIs(t, write(), syscall.ENOSPC)
	require.NoError(t, disk.Free())
	require.NoError(t, write())
}
