// Package rehearse starts an app, stops it under load by the real sequence, and
// judges the stop.
package rehearse

import "time"

// Options are the flags of --rehearse. A URL may be a bare path.
type Options struct {
	URL, SlowURL string
	StartTimeout time.Duration
	JSON         bool
}
