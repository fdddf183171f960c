package ingress

import (
	"encoding/json"
	"net/http"

	"github.com/valyala/fasthttp"

	"github.com/bridge/bridge/event"
	"github.com/bridge/bridge/senders"
)

// Result is the word in the body of an answer.
type Result string

// The results. docs/guarantees.md says when each is given and what is kept.
const (
	Received         Result = "RECEIVED"
	Duplicate        Result = "DUPLICATE"
	Quarantined      Result = "QUARANTINED"
	Handshake        Result = "HANDSHAKE"
	Conflict         Result = "CONFLICT"
	WrongScope       Result = "WRONG_SCOPE"
	Malformed        Result = "MALFORMED"
	InvalidSignature Result = "INVALID_SIGNATURE"
	StaleTimestamp   Result = "STALE_TIMESTAMP"
	TooLarge         Result = "TOO_LARGE"
	Busy             Result = "BUSY"
	Failed           Result = "FAILED"
	NotFound         Result = "NOT_FOUND"
	MethodNotAllowed Result = "METHOD_NOT_ALLOWED"
)

// answer is what became of a request.
type answer struct {
	status  int
	result  Result
	message string         // for the sender and the log
	cause   error          // for the log alone
	reply   *senders.Reply // replaces our own body
}

var (
	notFound = answer{status: http.StatusNotFound, result: NotFound, message: "no source has this path"}
	tooLarge = answer{status: http.StatusRequestEntityTooLarge, result: TooLarge, message: "the body is larger than the source's max_body"}
	busy     = answer{status: http.StatusTooManyRequests, result: Busy, message: "too much is in flight; try again"}
	// Every sender retries a 408, and the fault may be the network's.
	incomplete = answer{status: http.StatusRequestTimeout, result: Failed, message: "the request did not arrive whole and in time"}
)

func failed(message string, cause error) answer {
	return answer{status: http.StatusServiceUnavailable, result: Failed, message: message, cause: cause}
}

func refused(v *senders.Verdict) answer {
	switch v.Refusal {
	case senders.StaleTimestamp: // our clock may be the wrong one, so ask for a retry
		return answer{status: http.StatusRequestTimeout, result: StaleTimestamp, message: v.Detail}
	case senders.KeysUnavailable:
		return failed("the sender's keys are unavailable; try again", detail(v.Detail))
	case senders.TooLarge:
		return tooLarge
	case senders.MethodNotAllowed:
		return answer{status: http.StatusMethodNotAllowed, result: MethodNotAllowed, message: v.Detail}
	default:
		return answer{status: http.StatusUnauthorized, result: InvalidSignature, message: v.Detail}
	}
}

// detail is a cause that the senders package gave as text.
type detail string

func (d detail) Error() string { return string(d) }

func quarantined(q event.Quarantined, v *senders.Verdict) answer {
	switch {
	case q.Reason == event.WrongScope && v.RejectWrongScope:
		return answer{status: http.StatusForbidden, result: WrongScope, message: q.Detail}
	case q.Reason == event.Malformed:
		return answer{status: http.StatusBadRequest, result: Malformed, message: q.Detail}
	default:
		return answer{status: http.StatusOK, result: Quarantined, message: q.Detail}
	}
}

func (a answer) write(response *fasthttp.Response) {
	response.SetStatusCode(a.status)
	if a.reply != nil {
		response.Header.SetContentType(a.reply.ContentType)
		response.Header.Set("X-Content-Type-Options", "nosniff") // a handshake echoes the request's text
		response.SetBody(a.reply.Body)
		return
	}
	switch a.status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		response.Header.Set("Retry-After", "5")
	case http.StatusMethodNotAllowed:
		response.Header.Set("Allow", http.MethodPost)
	}
	response.Header.SetContentType("application/json")
	response.SetBodyString(`{"result":"`)
	response.AppendBodyString(string(a.result))
	if a.status == http.StatusOK {
		response.AppendBodyString(`"}`)
		return
	}
	message, _ := json.Marshal(a.message) // a string always encodes
	response.AppendBodyString(`","message":` + string(message) + "}")
}
