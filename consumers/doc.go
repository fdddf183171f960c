// Package consumers runs durable consumers on the bridge's stream.
//
// A consumer is one business domain: a name, the sources that it reads, and one
// [Handler]. Events of one resource reach the handler one at a time, in stream
// order; resources run in parallel. Everything that a consumer knows is stored
// in JetStream, so it carries on after a crash, on any machine.
package consumers
