package ingress

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/valyala/fasthttp"
)

const (
	// chunked is fasthttp's content length for a body of unknown length.
	chunked = -1
	// smallBody is how much of a body is read without asking the budget.
	smallBody = 32 << 10
)

var (
	errTooLarge = errors.New("body too large")
	errNoRoom   = errors.New("no memory for the body")
)

// readBody returns the decompressed body, or the answer that refuses it.
func readBody(request *fasthttp.Request, limit int, upload *upload) ([]byte, *answer) {
	length := request.Header.ContentLength()
	if length > limit {
		return nil, &tooLarge
	}
	wire := request.BodyStream()
	if wire == nil {
		wire = bytes.NewReader(nil)
	}

	var body []byte
	var err error
	switch strings.ToLower(string(request.Header.ContentEncoding())) {
	case "", "identity":
		body, err = readAll(wire, length, limit, upload)
	case "gzip", "x-gzip":
		body, err = readGzip(wire, limit, upload)
	default:
		return nil, &answer{status: http.StatusUnsupportedMediaType, result: Malformed, message: "Content-Encoding must be gzip or identity"}
	}

	evicted := upload.finish()
	_, corrupt := errors.AsType[flate.CorruptInputError](err)
	switch {
	case err == nil:
		return body, nil
	case errors.Is(err, errTooLarge):
		return nil, &tooLarge
	case errors.Is(err, errNoRoom), evicted:
		return nil, &busy
	case corrupt, errors.Is(err, gzip.ErrHeader), errors.Is(err, gzip.ErrChecksum):
		return nil, &answer{status: http.StatusBadRequest, result: Malformed, message: "the body is not valid gzip"}
	}
	return nil, &incomplete
}

func readGzip(wire io.Reader, limit int, upload *upload) ([]byte, error) {
	// Empty blocks could otherwise go on without ever reaching the limit.
	bounded := &io.LimitedReader{R: wire, N: int64(limit) + smallBody}
	plain, err := gzip.NewReader(bounded)
	if err != nil {
		return nil, err
	}
	body, err := readAll(plain, chunked, limit, upload)
	if bounded.N == 0 {
		return nil, errTooLarge
	}
	return body, err
}

// readAll reads a body of a declared length, or to its end. Memory beyond
// smallBody is taken only once the sender has really sent that much.
func readAll(r io.Reader, length, limit int, upload *upload) ([]byte, error) {
	size, first := length, smallBody
	if length == chunked {
		size, first = limit+1, smallBody/8 // a byte more shows that it is too large
	}
	body := make([]byte, 0, max(0, min(size, first)))
	for len(body) < size {
		if len(body) == cap(body) {
			next := size
			if length == chunked {
				next = min(size, 8*len(body))
			}
			if next > smallBody && !upload.reserve(next) {
				return nil, errNoRoom
			}
			body = append(make([]byte, 0, next), body...)
		}
		n, err := r.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
	}
	switch {
	case len(body) > limit:
		return nil, errTooLarge
	case len(body) < length:
		return nil, io.ErrUnexpectedEOF
	}
	return body, nil
}
