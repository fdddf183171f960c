package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"filippo.io/age"
	"github.com/mattn/go-isatty"

	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/internal/storage"
)

// env is what every command is given.
type env struct {
	configFile   string
	in, out, err *os.File
}

// storeFunc is the part of a command that uses the store. It prints to out.
type storeFunc func(store *storage.Storage, out io.Writer) error

// withStore runs use on the store, without needing the senders' secrets.
func (e *env) withStore(ctx context.Context, use storeFunc) error {
	config, err := conf.LoadStore(e.configFile)
	if err != nil {
		return err
	}
	return e.withStoreOf(ctx, config, use)
}

// withStoreOf runs use on a config's store. If the command has to hold the store
// itself, its output waits in a file, so that a slow reader such as a pager
// cannot keep `bridge serve` from starting.
func (e *env) withStoreOf(ctx context.Context, config *conf.Config, use storeFunc) error {
	store, err := storage.ForCommand(ctx, config)
	if err != nil {
		return err
	}
	defer store.Close()
	if info, err := e.out.Stat(); store.Server == nil || (err == nil && info.Mode().IsRegular()) {
		return use(store, e.out)
	}

	return spool(config.DataDir, e.out, func(out io.Writer) error {
		defer store.Close()
		return use(store, out)
	})
}

// spool copies to out what write prints, once it has returned. The file in
// between is encrypted under a key of the moment, since the store may be too.
func spool(dir string, out io.Writer, write func(io.Writer) error) error {
	file, err := os.CreateTemp(dir, ".output-*")
	if err != nil {
		return err
	}
	if os.Remove(file.Name()) != nil { // Windows cannot remove an open file
		defer os.Remove(file.Name())
	}
	defer file.Close()
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	sealed, err := age.Encrypt(file, key.Recipient())
	if err != nil {
		return err
	}
	writeErr := errors.Join(write(sealed), sealed.Close())
	text, err := age.Decrypt(io.NewSectionReader(file, 0, math.MaxInt64), key)
	if err == nil {
		_, err = io.Copy(out, text)
	}
	return errors.Join(writeErr, err)
}

// confirm asks a question, unless yes is set. Do not hold the store meanwhile.
func (e *env) confirm(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	fmt.Fprintf(e.err, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(e.in).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
	case word := <-answer:
		if word == "y" || word == "yes" {
			return nil
		}
	}
	fmt.Fprintln(e.err)
	return errors.New("not confirmed, so nothing was changed; answer y, or pass --yes")
}

func isTerminal(file *os.File) bool {
	return isatty.IsTerminal(file.Fd()) || isatty.IsCygwinTerminal(file.Fd())
}
