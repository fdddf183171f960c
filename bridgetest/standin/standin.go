// Package standin plays the part of a sender in tests and demos. It signs from
// the senders' own descriptions of their schemes and shares no code with the
// verifier, so a fault in the one cannot hide a fault in the other.
package standin

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Signer makes the headers that a sender puts on a body at a given time.
type Signer interface {
	Sign(body []byte, at time.Time) http.Header
}

// Answer is what a receiver said.
type Answer struct {
	Status  int
	Header  http.Header
	Result  string
	Message string
}

// String returns the status and the result, such as "200 RECEIVED".
func (a Answer) String() string { return fmt.Sprint(a.Status, " ", a.Result) }

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Second}}

// Send signs body now and posts it once.
func Send(ctx context.Context, url string, signer Signer, body []byte) (Answer, error) {
	return Post(ctx, url, signer.Sign(body, time.Now()), body)
}

// Post posts body once, with the given headers.
func Post(ctx context.Context, url string, header http.Header, body []byte) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	var answer Answer
	_ = json.Unmarshal(text, &answer) // a sender heeds only the status, whatever the body is
	answer.Status, answer.Header = response.StatusCode, response.Header
	return answer, err
}

// mustJSON encodes one of this package's bodies, which always works.
func mustJSON[T any](value T) []byte {
	body, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return body
}
