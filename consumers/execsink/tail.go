package execsink

import (
	"bytes"
	"slices"
	"strings"
)

const (
	// tailSize is how much of a command's standard error is held.
	tailSize = 4 << 10
	// lineSize is how much of it goes into an error.
	lineSize = 300
	// quoteSize is the length from which a piece of the body or of a secret is
	// taken for a quotation and not for chance.
	quoteSize = 16
	// shortestSecret keeps a value such as "1" from hiding every digit.
	shortestSecret = 4
)

// tail keeps the end of what is written to it.
type tail struct{ data []byte }

func (t *tail) Write(p []byte) (int, error) {
	t.data = last(append(t.data, last(p, tailSize)...), tailSize)
	return len(p), nil
}

func last(data []byte, n int) []byte { return data[max(0, len(data)-n):] }

// lastLine returns the line that most likely says what went wrong. It ends up
// in logs, so whatever it quotes from the body or from env is left out.
func (t *tail) lastLine(body []byte, env map[string]string) string {
	text := bytes.TrimSpace(t.data)
	line := last(text[bytes.LastIndexByte(text, '\n')+1:], lineSize)

	hidden := make([]bool, len(line))
	hide := func(private []byte) {
		size := min(len(private), quoteSize)
		for i := 0; size >= shortestSecret && i+size <= len(line); i++ {
			if bytes.Contains(private, line[i:i+size]) {
				copy(hidden[i:], slices.Repeat([]bool{true}, size))
			}
		}
	}
	hide(bytes.TrimSpace(body))
	for _, value := range env {
		hide([]byte(strings.TrimSpace(value)))
	}

	var shown strings.Builder
	for i, c := range line {
		if !hidden[i] {
			shown.WriteByte(c)
		} else if i == 0 || !hidden[i-1] {
			shown.WriteString("[hidden]")
		}
	}
	return shown.String()
}
