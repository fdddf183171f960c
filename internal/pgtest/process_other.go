//go:build !linux

package pgtest

import "syscall"

func processAttr(string) (*syscall.SysProcAttr, error) { return nil, nil }
