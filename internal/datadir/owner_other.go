//go:build !unix

package datadir

// HandOver does nothing where new files inherit the folder's permissions.
func (Dir) HandOver() {}
