package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/bridge/bridge"
	"github.com/bridge/bridge/conf"
	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/senders"
)

type sendCmd struct {
	Source string   `arg:"" help:"The source to sign for."`
	File   string   `arg:"" optional:"" help:"The body, or - for standard input. The default is a sample with a fresh id."`
	URL    string   `placeholder:"URL" help:"Where the bridge is, without a path. The default is the config's listen address."`
	Header []string `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A header of your choice, for senders that put the id or type there."`
	Yes    bool     `short:"y" help:"Do not ask on a terminal."`
}

func (c *sendCmd) Run(ctx context.Context, env *env) error {
	config, err := conf.Load(env.configFile)
	if err != nil {
		return err
	}
	source, err := config.NewSource(c.Source, conf.LargestBody)
	if err != nil {
		return err
	}
	var body []byte
	switch c.File {
	case "":
		body = source.Sample()
	case "-":
		body, err = io.ReadAll(env.in)
	default:
		body, err = os.ReadFile(c.File)
	}
	if err != nil {
		return err
	}
	header := http.Header{}
	for _, line := range c.Header {
		name, value, found := strings.Cut(line, ":")
		if !found {
			return errors.New("write --header like 'X-GitHub-Event: push'")
		}
		header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	// An editor's byte order mark is no part of what a sender would post.
	signed, err := source.SignWith(header, bytes.TrimPrefix(body, []byte("\ufeff")), time.Now())
	if err != nil {
		return err
	}

	if err := checkDestination(ctx, config, c.Source, signed); err != nil {
		return err
	}
	if !c.Yes && isTerminal(env.in) && source.Live() {
		if names := readersOf(ctx, config, c.Source); len(names) > 0 {
			question := fmt.Sprintf("%s is a live source, and %s will take this event for a real one. Send it?", c.Source, strings.Join(names, ", "))
			if err := env.confirm(ctx, false, question); err != nil {
				return err
			}
		}
	}

	base, client := strings.TrimSuffix(c.URL, "/"), http.DefaultClient
	if base == "" {
		base, client = ownListener(config)
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base+config.Sources[c.Source].Path[0], bytes.NewReader(signed.Body))
	if err != nil {
		return fmt.Errorf("%s is not a URL; write it like https://hooks.example.com", base)
	}
	request.Header, request.URL.RawQuery = signed.Header, signed.Query
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok { // its own text has the path, which may be a secret
		return fmt.Errorf("post to %s: %w; is `bridge serve` running?", base, failed.Err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, 4<<10))
	if err != nil {
		return err
	}
	fmt.Fprintln(env.out, response.StatusCode, printable(string(answer)))
	if response.StatusCode/100 != 2 {
		return errors.New("the bridge did not accept the event")
	}
	return nil
}

// checkDestination fails if another source on the same path would get the event,
// as a live one does when a file is not marked as a test.
func checkDestination(ctx context.Context, config *conf.Config, source string, signed senders.Signed) error {
	routing, err := config.Routes(conf.LargestBody)
	for _, endpoint := range routing.Endpoints {
		sharing := endpoint.Sources()
		if len(sharing) == 1 || !slices.ContainsFunc(sharing, func(s *senders.Source) bool { return s.Name() == source }) {
			continue
		}
		for _, e := range endpoint.Check(ctx, signed.Request(time.Now())).Events {
			if e.Source != source {
				return fmt.Errorf("by its merchant and mode this event is for %s, which shares a path with %s; change the body, or name that source", e.Source, source)
			}
		}
	}
	return err
}

// readersOf returns the consumers of a source: those in the config and, if the
// store can be reached from here, those in other programs.
func readersOf(ctx context.Context, config *conf.Config, source string) (names []string) {
	for name, consumer := range config.Consumers {
		if slices.Contains(consumer.Sources, source) {
			names = append(names, name)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if store, err := bridge.Connect(ctx, config.File()); err == nil {
		defer store.Close()
		stored, _ := consumers.List(ctx, store)
		for _, consumer := range stored {
			if slices.Contains(consumer.Sources, source) {
				names = append(names, consumer.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// ownListener returns how to reach the config's listener from this machine. The
// certificate is for a public name, not this address, so only --url checks it.
func ownListener(config *conf.Config) (base string, client *http.Client) {
	scheme := "http://"
	if config.TLS.Enabled() {
		scheme = "https://"
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}
	return scheme + localAddress(config.Listen), &http.Client{Transport: transport}
}

// localAddress returns the address at which this machine reaches a listener.
func localAddress(listen string) string {
	host, port, _ := net.SplitHostPort(listen)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}
