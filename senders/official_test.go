package senders_test

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/require"
	stripe "github.com/stripe/stripe-go/v85/webhook"

	"github.com/bridge/bridge/crypto"
	"github.com/bridge/bridge/senders"
)

func TestAgainstStripesLibrary(t *testing.T) {
	t.Parallel()
	r := newRig(t, "stripe", withSecrets("whsec_aHVudGVyMg=="))
	body, secret := r.Sample(), r.config.Secrets[0]
	theirs := stripe.GenerateTestSignedPayload(&stripe.UnsignedPayload{Payload: body, Secret: secret, Timestamp: now})
	accepted(t, r.check(post(string(body), "Stripe-Signature", theirs.Header)))
	require.NoError(t, stripe.ValidatePayloadIgnoringTolerance(body, headerOf(r.sign(string(body))).Get("Stripe-Signature"), secret))

	accepted(t, r.check(post(string(body), "Stripe-Signature", "v1=00,"+theirs.Header+",v0=00")))
	refused(t, senders.InvalidSignature, r.check(post(string(body), "Stripe-Signature", edit(theirs.Header, "v1=", "v0="))))
}

func TestAgainstGitHubsLibrary(t *testing.T) {
	t.Parallel()
	r := newRig(t, "github")
	payload := string(r.Sample())
	for _, body := range []string{payload, "payload=" + url.QueryEscape(payload)} {
		request := r.sign(body)
		theirs := &http.Request{Header: headerOf(request)}
		read, err := github.ValidatePayloadFromBody(theirs.Header.Get("Content-Type"), strings.NewReader(body),
			theirs.Header.Get(github.SHA256SignatureHeader), []byte(r.config.Secrets[0]))
		require.NoError(t, err)
		require.Equal(t, payload, string(read))
		e := accepted(t, r.check(request))
		require.Equal(t, github.DeliveryID(theirs), e.ID)
		require.Equal(t, github.WebHookType(theirs)+".opened", e.Type)
	}
}

func TestAgainstStandardWebhooksLibrary(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"standard-webhooks", "svix", "clerk", "resend", "openai", "gitlab"} {
		r := newRig(t, name)
		theirs, err := standardwebhooks.NewWebhook(r.config.Secrets[0])
		require.NoError(t, err)
		body := r.Sample()
		signature, err := theirs.Sign("msg_1", now, body)
		require.NoError(t, err)
		request := post(string(body), "webhook-id", "msg_1", "webhook-timestamp", strconv.FormatInt(now.Unix(), 10), "webhook-signature", signature)
		require.Equal(t, "msg_1", accepted(t, r.check(request)).ID)
		require.NoError(t, theirs.VerifyIgnoringTimestamp(body, headerOf(r.sign(string(body)))))

		signer, err := crypto.NewStandardSigner(r.config.Secrets[0])
		require.NoError(t, err)
		_, ours := signer.Sign("msg_1", now, body)
		require.Equal(t, signature, ours)
	}
}

// outside returns the path in an environment variable, or skips the test.
func outside(t *testing.T, variable string) string {
	path := os.Getenv(variable)
	if path == "" {
		t.Skipf("%s is not set; see docs/senders.md", variable)
	}
	return path
}

func readJSON(t *testing.T, path string, into any) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, into))
}

func TestPublishedVectors(t *testing.T) {
	var vectors []struct {
		Sender, Secret, URL string
		PublicKey           string `json:"public_key"`
		Headers             map[string]string
		Body                []byte `json:"body_base64"`
		SignedAt            int64  `json:"signed_at_unix"`
	}
	readJSON(t, outside(t, "BRIDGE_VECTORS"), &vectors)
	confirmed := map[string]bool{}
	for _, vector := range vectors {
		name := edit(vector.Sender, "adyen-header", "adyen-platform")
		t.Run(name, func(t *testing.T) {
			r := newRig(t, name, func(c *senders.Config) {
				if c.TestKey, c.PublicURL = "", vector.URL; vector.Secret != "" {
					c.Secrets = []string{vector.Secret}
				} else {
					c.PublicKeys = []string{vector.PublicKey}
				}
			})
			request := post(string(vector.Body))
			_, request.Query, _ = strings.Cut(vector.URL, "?")
			request.ReceivedAt = time.Unix(vector.SignedAt, 0)
			for name, value := range vector.Headers {
				headerOf(request).Set(name, value)
			}
			verdict := r.check(request)
			require.Equal(t, senders.Accepted, verdict.Refusal, verdict.Detail)
			require.True(t, r.Diagnose(t.Context(), request, nil).Valid)
			t.Logf("%d events; %s", len(verdict.Events), verdict.Detail)

			request.Body = bytes.ToUpper(request.Body)
			refused(t, senders.InvalidSignature, r.check(request))
			confirmed[r.Sender().About.Vector] = true
		})
	}
	for _, name := range senders.Presets() {
		d, _ := senders.Preset(name)
		require.Equal(t, d.About.Vector != "", confirmed[d.About.Vector], "the claim of %s to a vector", name)
	}
}

func TestOctokitExamples(t *testing.T) {
	files, err := filepath.Glob(filepath.Join(outside(t, "BRIDGE_OCTOKIT"), "*", "index.json"))
	require.NoError(t, err)
	r, count := newRig(t, "github"), 0
	for _, file := range files {
		var kinds []struct {
			Name     string
			Examples []json.RawMessage
		}
		readJSON(t, file, &kinds)
		for _, kind := range kinds {
			for _, body := range kind.Examples {
				var want struct {
					Action     string
					Repository struct{ ID json.Number }
				}
				require.NoError(t, json.Unmarshal(body, &want))
				request := r.sign(string(body), "X-GitHub-Event", kind.Name)
				require.NoError(t, github.ValidateSignature(headerOf(request).Get(github.SHA256SignatureHeader), body, []byte(r.config.Secrets[0])))
				e := accepted(t, r.check(request))
				require.Equal(t, strings.TrimSuffix(kind.Name+"."+want.Action, "."), e.Type)
				require.Equal(t, want.Repository.ID.String(), e.ResourceID)
				require.Equal(t, []byte(body), e.Body)
				count++
			}
		}
	}
	require.NotZero(t, count)
	t.Logf("%d payloads", count)
}
