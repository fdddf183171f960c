package capture_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bridge/bridge/internal/capture"
)

func bodies(t *testing.T, file string) (texts []string) {
	request, err := capture.Parse([]byte(file))
	require.NoError(t, err, file)
	require.Equal(t, "POST /in x=1 abc", strings.Join([]string{request.Method, request.Path, request.Query, request.Header.Get("Sig")}, " "))
	for _, body := range request.Bodies {
		texts = append(texts, string(body.Bytes))
	}
	return texts
}

const head = "POST /in?x=1 HTTP/1.1\nsig: abc\n"

func TestRequestsAsPeopleSaveThem(t *testing.T) {
	const body = "{\n  \"a\": 1\n}"
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, _ = writer.Write([]byte(body))
	require.NoError(t, writer.Close())
	sized, chunked := fmt.Sprintf("%sContent-Length: %d\n\n%s", head, len(body), body), head+"Transfer-Encoding: chunked\n\n"

	texts := []string{
		sized, "\n" + sized + "\n\n", sized + "HTTP/1.1 200 OK\n", head + "\n" + body, head + " \n" + body,
		strings.Replace(sized, "/in?x=1 HTTP/1.1", "https://example.com/in?x=1 HTTP/2", 1),
		":method: POST\n:path: /in?x=1\nsig: abc\n\n" + body,
		head + "Content-Length: 3\n\n" + body,
		chunked + "2;x=y\n" + body[:2] + "\nA\n" + body[2:] + "\n0\n\n",
		chunked + body,
		head + "Content-Encoding: gzip\nContent-Length: 99\n\n" + body,
	}
	for _, text := range texts {
		for _, file := range []string{text, text + "\n", strings.ReplaceAll(text+"\n", "\n", "\r\n")} {
			if !strings.Contains(file, "200 OK\r") {
				require.Contains(t, bodies(t, file), body, "%q", file)
			}
		}
	}
	for _, file := range []string{
		head + "Content-Encoding: gzip\n\n" + zipped.String() + "\n",
		fmt.Sprintf("%sContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", head, zipped.Len(), &zipped),
	} {
		require.Equal(t, []string{body}, bodies(t, file))
	}
	_, err := capture.Parse([]byte(head + "Content-Encoding: gzip\n\n" + zipped.String()[:20]))
	require.ErrorContains(t, err, "gzip")
}

func TestALengthThatFitsSettlesTheBody(t *testing.T) {
	require.Equal(t, []string{"{}"}, bodies(t, head+"Content-Length: 2\n\n{}\n"))
	require.NotContains(t, bodies(t, head+"Content-Length: 3\n\n{}\n"), "{}")
	require.Contains(t, bodies(t, head+"\n{}\n \n\n"), "{}")
	require.Contains(t, bodies(t, head+"Content-Length: 4\n\n{}\n"), "{}\r\n")
	require.Contains(t, bodies(t, head+"Content-Length: 3\n\n{}"), "{}\n")
}

func FuzzParse(f *testing.F) {
	for _, file := range []string{"", "hunter2", "POST / HTTP/1.1\nToken hunter2\n\n", head + "Transfer-Encoding: chunked\n\nffffffff\n"} {
		f.Add([]byte(file))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if request, err := capture.Parse(file); err == nil {
			require.NotEmpty(t, request.Bodies)
		} else {
			require.NotContains(t, err.Error(), "hunter2")
		}
	})
}
