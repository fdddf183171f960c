package main

import (
	"fmt"
	"strings"

	"github.com/bridge/bridge/senders"
)

type sendersCmd struct {
	Name string `arg:"" optional:"" help:"A sender to print as YAML, to copy or extend."`
	format
}

type senderRecord struct {
	Name       string   `json:"name"`
	Title      string   `json:"title"`
	Algorithms []string `json:"algorithms"`
	Signs      string   `json:"signs"`
	Timed      bool     `json:"checks_time"`
	Unsigned   []string `json:"unsigned"`
}

var senderListing = listing[senderRecord, senderRecord]{
	columns: []string{"NAME", "SENDER", "ALGORITHM", "CHECKS TIME"},
	row: func(r senderRecord) []string {
		return []string{r.Name, r.Title, strings.Join(r.Algorithms, ", "), map[bool]string{true: "yes", false: "no"}[r.Timed]}
	},
	record: func(r senderRecord) senderRecord { return r },
}

func (c *sendersCmd) Run(env *env) error {
	names := senders.Presets()
	if c.Name != "" {
		names = []string{strings.ToLower(c.Name)}
		text, known := senders.PresetYAML(names[0])
		if !known {
			return unknownSender(c.Name)
		}
		if !c.JSON {
			_, err := env.out.Write(text)
			return err
		}
	}
	var records []senderRecord
	for _, name := range names {
		sender, _ := senders.Preset(name)
		summary := sender.Summary()
		records = append(records, senderRecord{
			Name: name, Title: sender.About.Title, Algorithms: summary.Algorithms,
			Signs: summary.Signs, Timed: summary.Timed, Unsigned: append([]string{}, summary.Unsigned...),
		})
	}
	return senderListing.print(env.out, c.format, each(records))
}

func unknownSender(name string) error {
	return fmt.Errorf("%q is not a known sender; use one of %s", name, strings.Join(senders.Presets(), ", "))
}
