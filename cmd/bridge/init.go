package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bridge/bridge/senders"
)

type initCmd struct {
	Senders  []string `arg:"" name:"sender" help:"The senders to receive from, such as confirmo, 6mm or stripe; bridge senders lists all."`
	Merchant string   `placeholder:"ID" default:"your-merchant-id" help:"Your account's id, for senders that require one."`
	URL      string   `placeholder:"URL" default:"https://example.com" help:"Your public address, without a path, for senders that sign the URL."`
}

const configHead = `listen: :8080
data_dir: ./bridge-data

sources:
`

// scaffold is a config being written, and the files beside it.
type scaffold struct {
	config strings.Builder
	files  map[string]string // by path from the config's folder
	steps  []string
}

func (c *initCmd) Run(env *env) error {
	s := scaffold{files: map[string]string{}}
	s.config.WriteString(configHead)
	var names []string
	for _, name := range c.Senders {
		if name = strings.ToLower(name); slices.Contains(names, name) {
			continue
		}
		names = append(names, name)
		if err := s.addSource(name, c); err != nil {
			return err
		}
	}

	if _, err := os.Stat(env.configFile); err == nil {
		return fmt.Errorf("%s already exists; edit it, or name another file with --config", env.configFile)
	}
	for path, content := range s.files {
		// A secret that is already there may be the real one.
		if err := create(filepath.Join(filepath.Dir(env.configFile), path), strings.TrimSpace(content)+"\n"); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	if err := create(env.configFile, s.config.String()); err != nil {
		return err
	}
	fmt.Fprintf(env.out, "Wrote %s. Try it with `bridge serve` and `bridge send %s`.\n\nBefore you go live:\n", env.configFile, names[0])
	for _, step := range s.steps {
		fmt.Fprintln(env.out, "  -", step)
	}
	return nil
}

func (s *scaffold) addSource(name string, flags *initCmd) error {
	sender, known := senders.Preset(name)
	if !known {
		return unknownSender(name)
	}
	line := func(format string, args ...any) { fmt.Fprintf(&s.config, "    "+format+"\n", args...) }
	step := func(format string, args ...any) { s.steps = append(s.steps, name+": "+fmt.Sprintf(format, args...)) }
	needs := sender.Needs()

	fmt.Fprintf(&s.config, "  %s:\n", name)
	line("sender: %s", name)
	path := "/webhooks/" + name
	if needs.SecretPath {
		path += "/" + strings.ToLower(rand.Text())
		line("# Keep this path secret: it alone ties an event to your account.")
	}
	line("path: %s", path)
	step("give the sender your public HTTPS address with the path in the config")
	if needs.Merchant {
		line("merchant: %q", flags.Merchant)
		step("check that merchant is your account's id")
	}
	if sender.Environment.From != nil || sender.Environment.TestWhen != nil {
		line("# environment: test  # for test-mode events, which a live source keeps out")
	}
	if needs.PublicURL {
		line("public_url: %q", strings.TrimSuffix(flags.URL, "/")+path)
		step("check that public_url is exactly the URL that the sender has, as it is signed")
	}
	if needs.VerifyToken {
		line("verify_token: %s", rand.Text())
		step("give the sender the verify_token in the config")
	}
	if needs.PublicKey {
		line("# public_key_files: [secrets/%s.pem]", name)
		step("save the sender's public key in secrets/%s.pem, and uncomment public_key_files", name)
	}
	if needs.Secret {
		file := "secrets/" + name + ".secret"
		s.files[file] = sender.GenerateSecret()
		line("secret_files: [%s]", file)
		step("put the secret that you share with the sender in %s, which now holds a random one", file)
		return nil
	}
	private, _, err := sender.GenerateKey()
	if err != nil {
		return err
	}
	file := "secrets/" + name + ".test-key"
	s.files[file] = private
	line("# Lets `bridge send` sign test events. Remove it before you go live.")
	line("test_key_file: %s", file)
	step("remove test_key_file")
	return nil
}

// create writes a new file that only the user can read.
func create(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}
