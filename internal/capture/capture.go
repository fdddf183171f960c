// Package capture reads an HTTP request from a file, as people capture and save
// one.
package capture

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/textproto"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// MaxSize is the most bytes that a request may have, decompressed too.
const MaxSize = 64 << 20

// Request is a captured request.
type Request struct {
	Method, Path, Query string
	Header              http.Header
	// Bodies is what the body may have been, the most literal reading first.
	// There are several if the file cannot tell what an editor did to it.
	Bodies []Body
}

// Body is one reading of a captured body.
type Body struct {
	Bytes []byte
	// Assumed is what this reading takes for granted; "" if nothing.
	Assumed string
}

var (
	requestLine = regexp.MustCompile(`^([A-Za-z]+)[ \t]+(\S+)(?:[ \t]+(?i:HTTP)/[\d.]+)?[ \t]*\r?\n`)
	blankLine   = regexp.MustCompile(`\n[ \t]*\r?\n`)
	// pseudoHeader is how tools show the request line of HTTP/2.
	pseudoHeader = regexp.MustCompile(`(?m)^:(\w+):? *(\S*).*\n`)
)

// Parse reads a request line, headers, a blank line and a body. Lines may end in
// LF or CRLF, and the body may be chunked or gzipped, or shown decoded.
func Parse(file []byte) (Request, error) {
	head, body := bytes.TrimLeft(file, " \t\r\n"), []byte(nil)
	if at := blankLine.FindIndex(head); at != nil {
		head, body = head[:at[0]], head[at[1]:]
	}
	text, request, target := string(head)+"\n", Request{Method: http.MethodPost}, ""
	if line := requestLine.FindStringSubmatch(text); line != nil {
		text, request.Method, target = text[len(line[0]):], strings.ToUpper(line[1]), line[2]
	}
	for _, pseudo := range pseudoHeader.FindAllStringSubmatch(text, -1) {
		if pseudo[1] == "path" {
			target = pseudo[2]
		}
	}
	fields := pseudoHeader.ReplaceAllString(text, "") + "\n"
	header, err := textproto.NewReader(bufio.NewReader(strings.NewReader(fields))).ReadMIMEHeader()
	address, addressErr := url.Parse(target)
	if err != nil || addressErr != nil || len(header) == 0 {
		// The library's errors quote the line, which may hold a token.
		return Request{}, errors.New("not a raw HTTP request: expected a line such as POST /path HTTP/1.1, the headers, a blank line and the body")
	}
	request.Path, request.Query, request.Header = address.EscapedPath(), address.RawQuery, http.Header(header)

	for _, reading := range frame(request.Header, body) {
		if bytes.HasPrefix(reading.Bytes, []byte("\x1f\x8b")) && strings.Contains(strings.ToLower(header.Get("Content-Encoding")), "gzip") {
			if reading.Bytes, err = gunzip(reading.Bytes); err != nil {
				continue
			}
		}
		if !slices.ContainsFunc(request.Bodies, func(b Body) bool { return bytes.Equal(b.Bytes, reading.Bytes) }) {
			request.Bodies = append(request.Bodies, reading)
		}
	}
	if len(request.Bodies) == 0 {
		return Request{}, fmt.Errorf("the gzip body cannot be read (%w); save the capture as binary", err)
	}
	return request, nil
}

var lf, crlf = []byte("\n"), []byte("\r\n")

// frame finds where the body ends in what follows the headers. A stated length
// that fits settles it.
func frame(header http.Header, rest []byte) []Body {
	const converted = "saving the file converted the body's line endings"
	asLF := bytes.ReplaceAll(rest, crlf, lf)
	spellings := []Body{{rest, ""}, {asLF, converted}, {bytes.ReplaceAll(asLF, lf, crlf), converted}}
	var readings []Body
	length, err := strconv.ParseUint(header.Get("Content-Length"), 10, 31)
	for _, spelling := range spellings {
		text := spelling.Bytes
		if strings.Contains(strings.ToLower(header.Get("Transfer-Encoding")), "chunked") {
			if body, complete := unchunk(text); complete {
				readings = append(readings, Body{body, spelling.Assumed})
			}
		} else if err == nil && int(length) <= len(text) && len(bytes.TrimSpace(text[length:])) == 0 {
			readings = append(readings, Body{text[:length], spelling.Assumed})
		}
	}
	if len(readings) > 0 {
		return readings
	}

	readings = []Body{
		{rest, ""},
		{trimNewline(rest), "an editor added the file's final newline"},
		{bytes.TrimRight(rest, " \t\r\n"), "an editor added the white space at the end of the file"},
		{asLF, converted},
		{trimNewline(asLF), converted},
	}
	if err == nil {
		for i := range readings {
			readings[i].Assumed = fmt.Sprintf("Content-Length is wrong: it says %d, and the file has %d bytes of body", length, len(rest))
		}
		if missing := int(length) - len(rest); missing < 0 {
			readings = append(readings, Body{rest[:length], "what follows Content-Length bytes of body is no part of the request"})
		} else if missing <= len(crlf) {
			readings = append(readings, Body{slices.Concat(rest, crlf[len(crlf)-missing:]), "saving the file removed the body's final newline"})
		}
	}
	return readings
}

func trimNewline(text []byte) []byte {
	if trimmed, found := bytes.CutSuffix(text, crlf); found {
		return trimmed
	}
	return bytes.TrimSuffix(text, lf)
}

// unchunk is needed because net/http refuses chunks whose lines end in LF.
func unchunk(rest []byte) (body []byte, complete bool) {
	for {
		line, after, _ := bytes.Cut(rest, lf)
		digits, _, _ := strings.Cut(string(line), ";")
		size, err := strconv.ParseUint(strings.TrimSpace(digits), 16, 31)
		if err != nil || size == 0 || int(size) > len(after) {
			return body, err == nil && size == 0
		}
		body = append(body, after[:size]...)
		if line, rest, _ = bytes.Cut(after[size:], lf); len(bytes.TrimSpace(line)) > 0 {
			return nil, false
		}
	}
}

func gunzip(compressed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(http.MaxBytesReader(nil, reader, MaxSize))
}
