// Package httpsink posts each event to a URL: the original body, with the
// event's fields in Bridge-* headers.
package httpsink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/bridge/bridge/consumers"
	"github.com/bridge/bridge/consumers/internal/fields"
	"github.com/bridge/bridge/crypto"
)

const (
	// DefaultTimeout limits a request if the consumer has no timeout of its own.
	DefaultTimeout = 30 * time.Second
	// MaxRetryAfter is the longest wait that an endpoint can ask for.
	MaxRetryAfter = 24 * time.Hour
)

// Config describes the endpoint.
type Config struct {
	// URL is http or https. A user and password in it are sent as basic auth.
	URL string
	// Secret, if set, signs each request as Standard Webhooks.
	Secret string
	// Headers are added to each request.
	Headers map[string]string
}

// transport is used without a Client, which would follow redirects and put the
// URL, a secret of its own, into errors. It keeps a connection for each worker.
var transport = &http.Transport{
	Proxy:               http.ProxyFromEnvironment,
	MaxIdleConnsPerHost: 1024,
	IdleConnTimeout:     30 * time.Second,
	TLSHandshakeTimeout: 10 * time.Second,
	DisableCompression:  true,
	// A usual request then takes one write.
	WriteBufferSize: 32 << 10,
}

type sink struct {
	url    *url.URL
	header http.Header
	signer *crypto.StandardSigner
}

// New returns a handler that posts to the endpoint. A 2xx completes the event,
// 422 is permanent, and anything else, a redirect too, is retried, no sooner
// than Retry-After.
func New(config Config) (consumers.Handler, error) {
	address, err := ParseURL(config.URL)
	if err != nil {
		return nil, err
	}
	request := http.Request{Header: http.Header{"User-Agent": {"bridge"}}}
	if address.User != nil {
		password, _ := address.User.Password()
		request.SetBasicAuth(address.User.Username(), password)
	}
	for name, value := range config.Headers {
		if err := CheckHeader(name, value); err != nil {
			return nil, err
		}
		request.Header.Set(name, crypto.Trim(value))
	}
	s := &sink{url: address, header: request.Header}
	if config.Secret != "" {
		if s.signer, err = crypto.NewStandardSigner(config.Secret); err != nil {
			return nil, err
		}
	}
	return s.post, nil
}

// ParseURL checks a [Config.URL]. Its error does not repeat the URL.
func ParseURL(text string) (*url.URL, error) {
	address, err := url.Parse(crypto.Trim(text))
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errors.New("the URL must look like https://host/path")
	}
	return address, nil
}

var ownHeader = regexp.MustCompile(`(?i)^(bridge-.*|webhook-.*|host|content-length|transfer-encoding)$`)

// CheckHeader checks one of [Config.Headers]. Its error does not repeat the value.
func CheckHeader(name, value string) error {
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return fmt.Errorf("%q is not a header name", name)
	case ownHeader.MatchString(name):
		return fmt.Errorf("header %s is set by the bridge", name)
	case !httpguts.ValidHeaderFieldValue(crypto.Trim(value)):
		return fmt.Errorf("header %s must be one line with no control characters", name)
	}
	return nil
}

func (s *sink) post(ctx context.Context, d *consumers.Delivery) error {
	deadline, limited := ctx.Deadline()
	if !limited {
		deadline = time.Now().Add(DefaultTimeout)
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()

	response, err := transport.RoundTrip(s.request(d).WithContext(ctx))
	if err != nil {
		return fmt.Errorf("post: %w", err)
	}
	defer response.Body.Close()
	if response.ContentLength != 0 {
		// Only the status counts, but a short answer read to its end saves the connection.
		defer time.AfterFunc(time.Second, cancel).Stop()
		_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	}
	return outcome(response)
}

func (s *sink) request(d *consumers.Delivery) *http.Request {
	header := make(http.Header, len(s.header)+16)
	header["Content-Type"] = []string{contentType(d.Body)}
	maps.Copy(header, s.header)
	for _, field := range fields.Of(d) {
		header[field.Name] = []string{field.Value}
	}
	if s.signer != nil {
		id := d.Key()
		timestamp, signature := s.signer.Sign(id, time.Now(), d.Body)
		header["Webhook-Id"], header["Webhook-Timestamp"], header["Webhook-Signature"] = []string{id}, []string{timestamp}, []string{signature}
	}
	request := &http.Request{Method: http.MethodPost, URL: s.url, Header: header, ContentLength: int64(len(d.Body))}
	if len(d.Body) > 0 {
		// With GetBody, a request that found its idle connection closed is sent on another.
		request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(d.Body)), nil }
		request.Body, _ = request.GetBody()
	}
	return request
}

var (
	jsonStart = regexp.MustCompile(`^\s*[{\[]`)
	formStart = regexp.MustCompile(`^[\w%.+\[\]-]+=`)
)

// contentType judges by the body, since the stream keeps none of the sender's headers.
func contentType(body []byte) string {
	switch start := body[:min(len(body), 256)]; {
	case jsonStart.Match(start):
		return "application/json"
	case formStart.Match(start):
		return "application/x-www-form-urlencoded"
	default:
		return "application/octet-stream"
	}
}

// outcome quotes nothing from the answer, which may echo the body.
func outcome(response *http.Response) error {
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	err := fmt.Errorf("endpoint answered %d %s", status, http.StatusText(status))
	switch {
	case status == http.StatusUnprocessableEntity:
		return consumers.Permanent(err)
	case status/100 == 3:
		err = fmt.Errorf("%w; redirects are not followed, so configure the final URL", err)
	}
	if wait := retryAfter(response.Header.Get("Retry-After")); wait > 0 {
		return consumers.RetryAfter(err, wait)
	}
	return err
}

// retryAfter reads seconds or a date. Anything else is no wait.
func retryAfter(value string) time.Duration {
	if date, err := http.ParseTime(value); err == nil {
		return min(time.Until(date), MaxRetryAfter)
	}
	seconds, _ := strconv.ParseUint(value, 10, 32) // 0 if it is not a number, the most if it is too large.
	return min(time.Duration(seconds)*time.Second, MaxRetryAfter)
}
