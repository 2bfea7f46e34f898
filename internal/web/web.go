// Package web holds all use of net/http outside rehearsals, so that the slim
// build can leave it out.
package web

import (
	"errors"
	"strings"
)

// Request is one HTTP request.
type Request struct {
	Method   string
	URL      string
	Headers  []Header
	Body     string
	Insecure bool // accept any certificate, as the kubelet's probes do
}

// Header is one request header.
type Header struct{ Name, Value string }

// ErrSlim is why a slim build refuses a setting.
var ErrSlim = errors.New("it needs HTTP, which the slim build leaves out; use the standard build")

// IsURL reports whether text begins like an HTTP or HTTPS URL.
func IsURL(text string) bool {
	scheme, _, found := strings.Cut(text, "://")
	return found && (strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https"))
}
