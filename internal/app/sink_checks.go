package app

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/bridge/bridge/conf"
)

// UnusableSinks returns why each sink that cannot work on this machine, for this
// user, cannot. Such a sink holds up only its consumer, so a bridge starts anyway.
func UnusableSinks(config *conf.Config) (problems []error) {
	for _, name := range config.ConsumerNames() {
		switch c := config.Consumers[name]; {
		case c.Exec != nil:
			if err := checkProgram(c.Exec[0], config.Dir()); err != nil {
				problems = append(problems, config.ConsumerError(fmt.Errorf("%q cannot start: %w", c.Exec[0], err), name, "exec"))
			}
		case c.SQL != nil && c.SQL.SQLite != "":
			if err := checkDatabaseFile(c.SQL.SQLite); err != nil {
				problems = append(problems, config.ConsumerError(err, name, "sql", "sqlite"))
			}
		}
	}
	return problems
}

func checkProgram(name, dir string) error {
	local, onPath := filepath.Join(dir, name), filepath.Base(name) == name
	program := local
	if onPath || filepath.IsAbs(name) {
		program = name
	}
	found, err := exec.LookPath(program)
	_, notLocal := os.Stat(local)
	switch {
	case err == nil:
		return checkInterpreter(found)
	case errors.Is(err, fs.ErrPermission):
		return errors.New("this user may not run it; use `chmod +x`")
	case onPath && notLocal == nil:
		return errors.New("it is not on PATH; put ./ before it to run the one in the config's folder")
	case strings.Contains(name, " "):
		return errors.New("no shell splits it; write each word as an item of its own, like [sh, handle.sh]")
	}
	return errors.Unwrap(err) // without the name once more
}

// checkInterpreter reads the first line of a script.
func checkInterpreter(program string) error {
	file, err := os.Open(program)
	if err != nil {
		return nil //nolint:nilerr // a program can run without being readable
	}
	defer file.Close()
	first, _ := bufio.NewReader(file).ReadSlice('\n')
	line, isScript := strings.CutPrefix(string(first), "#!")
	words := strings.Fields(line)
	switch {
	case strings.HasPrefix(line, "\ufeff#!"):
		return errors.New("it has a byte order mark before #!; save it as UTF-8 without one")
	case !isScript && runtime.GOOS != "windows" && strings.HasPrefix(http.DetectContentType(first), "text/"):
		return errors.New("it has no #! line; start it with one, like #!/bin/sh")
	case !isScript || len(words) == 0:
		return nil
	case strings.HasSuffix(line, "\r\n"):
		return errors.New("its #! line ends in CRLF; save it with Unix line ends")
	case len(words) > 1 && filepath.Base(words[0]) == "env" && !strings.HasPrefix(words[1], "-"):
		words = words[1:]
	}
	if _, err := exec.LookPath(words[0]); err != nil {
		return fmt.Errorf("its #! line names %q: %w", words[0], errors.Unwrap(err))
	}
	return nil
}

// checkDatabaseFile tries the folder too, as SQLite keeps its log beside the file.
// It does not open the file: closing it would drop this process's locks on it.
func checkDatabaseFile(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder; name a file in it", path)
	}
	probe, err := os.CreateTemp(filepath.Dir(path), ".bridge-check-*")
	if err != nil {
		return fmt.Errorf("cannot write in %s: %w; create that folder, and let the bridge's user write there", filepath.Dir(path), errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// logWarnings reports what is probably wrong in a config that is now in use.
func (a *App) logWarnings(config *conf.Config) {
	for _, warning := range config.Warnings() {
		a.log.Warn().Msg(warning.Error())
	}
	for _, problem := range UnusableSinks(config) {
		a.log.Error().Msg(problem.Error())
	}
}
