// Package event describes what arrives from a source.
package event

// Scheme is how a webhook proves its sender.
type Scheme string

// Filter maps event fields to the values that match.
type Filter map[string][]string
