package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"
)

const (
	// tablePage is how many rows are aligned together, which bounds the memory.
	tablePage = 1000
	// maxCell keeps a sender's long text from stretching a table; --json has it whole.
	maxCell = 120
)

// format is the flag of every command that lists.
type format struct {
	JSON bool `help:"Print one JSON object per line instead of a table."`
}

// listing says how items of type T are printed: as a row, or as the JSON of R.
type listing[T, R any] struct {
	columns []string
	row     func(T) []string
	record  func(T) R
	// live prints each item as soon as it comes.
	live bool
}

func (l listing[T, R]) print(out io.Writer, f format, items iter.Seq2[T, error]) (err error) {
	buffered := bufio.NewWriterSize(out, 64<<10)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	flush := func() error { return errors.Join(table.Flush(), buffered.Flush()) }
	defer func() { err = errors.Join(err, flush()) }()
	encoder := json.NewEncoder(buffered)
	encoder.SetEscapeHTML(false)

	if !f.JSON {
		writeRow(table, l.columns)
	}
	count := 0
	for item, err := range items {
		switch {
		case err != nil:
		case f.JSON:
			err = encoder.Encode(l.record(item))
		default:
			writeRow(table, l.row(item))
		}
		if count++; err == nil && (l.live || count%tablePage == 0) {
			err = flush()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// each turns a slice into what [listing.print] takes.
func each[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

func writeRow(table io.Writer, cells []string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		if cell == "" {
			cell = "-"
		}
		if utf8.RuneCountInString(cell) > maxCell && i < len(cells)-1 {
			cell = string([]rune(cell)[:maxCell-1]) + "…"
		}
		shown[i] = printable(cell)
	}
	fmt.Fprintln(table, strings.Join(shown, "\t"))
}

// printable returns text as it is, or quoted if a terminal would act on it.
func printable(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return text
	}
	return strconv.Quote(text)
}

func number[N int | int64 | uint64](n N) string { return fmt.Sprint(n) }

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
