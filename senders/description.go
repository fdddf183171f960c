// Package senders turns a webhook request into verified events.
//
// A [Description] says, as data, how a sender signs and where its ids are; a
// [Preset] is one that is built in. [NewSource] compiles a description together
// with one merchant's keys, and an [Endpoint] checks requests against the
// sources that share a path:
//
//	source, err := senders.NewSource(senders.Config{
//		Name:    "payments",
//		Sender:  senders.Description{Extends: "stripe"},
//		Secrets: []string{secret},
//	})
//	endpoint, err := senders.NewEndpoint(source)
//	verdict := endpoint.Check(ctx, request)
package senders

import "github.com/bridge/bridge/crypto"

// Description is all that is particular to one sender. The language is set out
// in docs/custom-senders.md.
type Description struct {
	// Extends names a preset whose fields apply where this one sets none.
	Extends string `yaml:"extends,omitempty"`
	// About is for people: it fills listings and the docs.
	About About `yaml:"about,omitempty"`

	// Signature lists the proofs that the sender may give. One is enough.
	Signature List[Signature] `yaml:"signature,omitempty"`
	// Timestamp is the time of sending, checked where a signature covers it.
	Timestamp Time `yaml:"timestamp,omitempty"`
	// JWKSURL is where the sender publishes its keys.
	JWKSURL string `yaml:"jwks_url,omitempty"`
	// SecretPath is set if the sender signs for all its customers with the
	// same keys, so that only a secret URL ties an event to one of them.
	SecretPath bool `yaml:"secret_path,omitempty"`

	// Format lists what a body may be: "json" (the default), "form" or "raw".
	Format List[string] `yaml:"format,omitempty"`
	// FormJSON names a form field that, if present, holds the event as JSON.
	FormJSON string `yaml:"form_json,omitempty"`
	// Batch is the path to the events of a request that carries several, with
	// * for each element of the array, such as "body.events.*".
	Batch string `yaml:"batch,omitempty"`
	// MaxBody is the default body limit in bytes; 0 means 8 MiB.
	MaxBody Size `yaml:"max_body,omitempty"`
	// Handshake lists the requests that are answered and not stored.
	Handshake List[Handshake] `yaml:"handshake,omitempty"`

	// Merchant and Environment say whom an event is for.
	Merchant    Merchant    `yaml:"merchant,omitempty"`
	Environment Environment `yaml:"environment,omitempty"`
	// RejectWrongScope answers 403, and not 200, for an event that is for no source.
	RejectWrongScope bool `yaml:"reject_wrong_scope,omitempty"`

	// Type is the event's type, and Aliases maps old names to current ones.
	Type    Template          `yaml:"type,omitempty"`
	Aliases map[string]string `yaml:"aliases,omitempty"`
	// KnownTypes, if set, is a closed list of patterns. Other types are kept in
	// quarantine.
	KnownTypes []string `yaml:"known_types,omitempty"`
	// Identity applies to every event, but for the fields that a case sets.
	Identity `yaml:",inline"`
	// Cases are exceptions by type. The first that matches applies.
	Cases []Case `yaml:"cases,omitempty"`
	// OccurredAt is the time of the change, which orders events that have no sequence.
	OccurredAt Time `yaml:"occurred_at,omitempty"`
	// Rank orders events that have the same time.
	Rank Rank `yaml:"rank,omitempty"`

	// OnConflict is the default for an identity that returns with another body.
	OnConflict ConflictPolicy `yaml:"on_conflict,omitempty"`
	// Ack is the body of a 200, for a sender that needs a particular one.
	Ack Ack `yaml:"ack,omitempty"`
	// Retries says which answers make the sender try again.
	Retries Retries `yaml:"retries,omitempty"`
	// Sample is a realistic request, for test events.
	Sample Sample `yaml:"sample,omitempty"`
}

// Template is text with placeholders, such as "{body.type}:{header.X-Id}". Of
// several, the first whose placeholders all have a value applies.
type Template = List[string]

// About is what people need to know of a sender.
type About struct {
	Title string `yaml:"title,omitempty"`
	// Vector says whose published test vector confirms the signature, if any.
	Vector string `yaml:"vector,omitempty"`
	// Notes are things to know when setting the sender up.
	Notes string `yaml:"notes,omitempty"`
}

// Place locates a value that may be one entry of a list, as in "t=1,v1=ab".
type Place struct {
	// From is a single placeholder, or several to be tried in turn.
	From Template `yaml:"from,omitempty"`
	// Separator splits the value into entries.
	Separator string `yaml:"separator,omitempty"`
	// Prefix starts the wanted entries. It is a pointer so that an override can
	// remove a preset's.
	Prefix *string `yaml:"prefix,omitempty"`
}

// The proofs of senders that sign nothing and send the secret itself.
const (
	// Token is the secret as it is, in a header or the query.
	Token crypto.Algorithm = "token"
	// Basic is HTTP basic authentication; the secret is "user:password".
	Basic crypto.Algorithm = "basic"
)

// Signature is one way in which a sender proves that a request is its own.
type Signature struct {
	// Algorithm is one of [crypto.Algorithms], [Token] or [Basic].
	Algorithm crypto.Algorithm `yaml:"algorithm,omitempty"`
	Place     `yaml:",inline"`
	// Encoding is that of the signature: hex or base64.
	Encoding crypto.Encoding `yaml:"encoding,omitempty"`
	// Signs is the signed bytes.
	Signs Template `yaml:"signs,omitempty"`
	// SecretEncoding says how a secret becomes a key: text (the default), hex
	// or base64.
	SecretEncoding crypto.Encoding `yaml:"secret_encoding,omitempty"`
	// BodySHA256 is where a request may state its body's hash, in place of
	// signing {form}.
	BodySHA256 Template `yaml:"body_sha256,omitempty"`
}

// Time locates a time.
type Time struct {
	Place `yaml:",inline"`
	// Unit is "seconds" (the default), "milliseconds" or "rfc3339".
	Unit string `yaml:"unit,omitempty"`
}

// Handshake is a request with which a sender tests the URL.
type Handshake struct {
	// When maps templates to the values that mark the request.
	When map[string]string `yaml:"when,omitempty"`
	// Method is POST (the default), which must be signed, or GET, which must
	// carry the source's verify token at Token.
	Method string   `yaml:"method,omitempty"`
	Token  Template `yaml:"token,omitempty"`
	// Unsigned lets a POST go without a signature. Its reply must be constant.
	Unsigned bool `yaml:"unsigned,omitempty"`
	// Reply is the answer, as plain text.
	Reply Template `yaml:"reply,omitempty"`
}

// Merchant locates the account that an event belongs to.
type Merchant struct {
	From Template `yaml:"from,omitempty"`
	// Required makes every source name its merchant.
	Required bool `yaml:"required,omitempty"`
}

// Environment locates an event's mode. Without From, a sender has no words for it.
type Environment struct {
	From Template `yaml:"from,omitempty"`
	// Live and Test are the sender's words for the two modes.
	Live string `yaml:"live,omitempty"`
	Test string `yaml:"test,omitempty"`
	// TestWhen maps templates to regular expressions. An event is a test if any matches whole.
	TestWhen map[string]string `yaml:"test_when,omitempty"`
	// ByKey gives an event that states no mode that of the source whose key signed
	// it. Otherwise it is live. It is implied if there is no From.
	ByKey bool `yaml:"by_key,omitempty"`
}

// Identity says what an event is and what it is about.
type Identity struct {
	// ID is the same on every retry. The default is the hash of the event.
	ID Template `yaml:"id,omitempty"`
	// Resource is the unit of ordering: the first whose id has a value.
	Resource List[Resource] `yaml:"resource,omitempty"`
	// Sequence is a whole number that rises strictly within a resource.
	Sequence Template `yaml:"sequence,omitempty"`
	// Require maps templates to regular expressions that they must match whole.
	Require map[string]string `yaml:"require,omitempty"`
}

// Resource locates the thing that an event is about.
type Resource struct {
	Type Template `yaml:"type,omitempty"`
	ID   Template `yaml:"id,omitempty"`
	// Container is set if events only happen in the resource, as in a chat channel,
	// so that a later one does not outdate an earlier one.
	Container bool `yaml:"container,omitempty"`
}

// Rank orders the types of a resource's events within one tick of the sender's
// clock. Types that match no pattern stand between the two lists.
type Rank struct {
	// First are patterns of the types that come first, in their order.
	First List[string] `yaml:"first,omitempty"`
	// Last are patterns of the types that come last, in their order.
	Last List[string] `yaml:"last,omitempty"`
}

// Case is the identity of events whose type matches one of Types.
type Case struct {
	Types    List[string] `yaml:"types,omitempty"`
	Identity `yaml:",inline"`
}

// ConflictPolicy says what to do when an identity returns with another body.
type ConflictPolicy string

const (
	// Record keeps the new body in quarantine and answers 200.
	Record ConflictPolicy = "record"
	// Reject keeps the new body in quarantine and answers 409.
	Reject ConflictPolicy = "reject"
	// Ignore answers 200 and keeps nothing, for senders whose retries differ.
	Ignore ConflictPolicy = "ignore"
)

// Ack is a fixed answer.
type Ack struct {
	ContentType string `yaml:"content_type,omitempty"`
	Body        string `yaml:"body,omitempty"`
}

// Retries is a sender's retry policy, as far as it is known.
type Retries struct {
	// Statuses are those that the sender retries: codes such as "429", classes
	// such as "5xx", "all" or "none". Empty means not known.
	Statuses List[string] `yaml:"statuses,omitempty"`
	// For is how long the sender goes on trying.
	For Period `yaml:"for,omitempty"`
}

// Sample is a request in which <id>, <number>, <unix>, <time>, <merchant> and
// <environment> stand for fresh or configured values, and <test TEXT> is
// TEXT for a source that is not live.
type Sample struct {
	Headers map[string]string `yaml:"headers,omitempty"`
	Body    string            `yaml:"body,omitempty"`
}
