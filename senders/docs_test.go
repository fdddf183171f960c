package senders_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/senders"
)

var update = flag.Bool("update", false, "rewrite the generated tables in docs/senders.md")

// code lists texts as code in a table cell.
func code(texts ...string) string {
	if texts = slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return text == "" }); len(texts) == 0 {
		return "none"
	}
	return "`" + strings.Join(texts, "`, `") + "`"
}

func first[T any](list []T) (zero T) {
	if len(list) > 0 {
		return list[0]
	}
	return zero
}

func retries(r senders.Retries) string {
	text := cmp.Or(strings.Join(r.Statuses, ", "), "not known")
	if r.For > 0 {
		text += ", for " + regexp.MustCompile(`(0m)?0s$`).ReplaceAllString(time.Duration(r.For).String(), "")
	}
	return text
}

// order returns what orders the usual event by default.
func order(d senders.Description) string {
	if len(d.Resource) == 0 || d.Resource[0].Container {
		return ""
	}
	return cmp.Or(first(d.Sequence), first(d.OccurredAt.From))
}

var docTables = map[string]func(name string, d senders.Description) string{
	"signatures": func(name string, d senders.Description) string {
		s := d.Summary()
		return fmt.Sprintf("| `%s` | %s | %s | %s | %s | %s |\n", name, strings.Join(s.Algorithms, ", "), code(s.Signs),
			map[bool]string{true: "yes", false: "no"}[s.Timed], code(s.Unsigned...), cmp.Or(d.About.Vector, "no"))
	},
	"events": func(name string, d senders.Description) string {
		return fmt.Sprintf("| `%s` | %s | %s | %s | %s | %s | %s | %s | %s |\n", name, code(cmp.Or(first(d.ID), "{body_sha256}")), code(first(d.Type)),
			code(first(first(d.Resource).ID)), code(order(d)), code(first(d.Merchant.From)), code(cmp.Or(first(d.Environment.From), first(slices.Sorted(maps.Keys(d.Environment.TestWhen))))),
			cmp.Or(d.OnConflict, senders.Record), retries(d.Retries))
	},
	"notes": func(name string, d senders.Description) string {
		if d.About.Notes == "" {
			return ""
		}
		return fmt.Sprintf("| `%s` | %s | %s |\n", name, d.About.Title, d.About.Notes)
	},
}

func TestDocsTablesFollowThePresets(t *testing.T) {
	const path = "../docs/senders.md"
	file, err := os.ReadFile(path)
	require.NoError(t, err)
	page := string(file)
	for table, row := range docTables {
		// The marker, the table's two lines of heading, then its rows.
		at := regexp.MustCompile(`<!-- generated: ` + table + ` -->\n\n.*\n.*\n((?:\|.*\n)*)`).FindStringSubmatchIndex(page)
		require.NotNil(t, at, table)
		var rows strings.Builder
		for _, name := range senders.Presets() {
			d, _ := senders.Preset(name)
			rows.WriteString(row(name, d))
		}
		page = page[:at[2]] + rows.String() + page[at[3]:]
	}
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(page), 0o644))
		return
	}
	require.Equal(t, page, string(file), "run: go test ./senders -run Docs -update")
}

func TestSummaryNamesWhatIsTrustedUnsigned(t *testing.T) {
	for name, want := range map[string][]string{
		"confirmo": nil, "6mm": nil, "standard-webhooks": nil, "stripe": nil,
		"github": {"header.X-GitHub-Event", "header.X-GitHub-Delivery"},
		"adyen":  {"body.live", "item.eventDate", "header.is-test-event"},
	} {
		require.Equal(t, want, senders.Description{Extends: name}.Summary().Unsigned, name)
	}
}
