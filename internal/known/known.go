// Package known lets an operator name a client by its API key, without knowing
// which header a rule reads it from.
package known

// APIKey is the request value that holds such a key. No real request has it.
type APIKey struct{}
