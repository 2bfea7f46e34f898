// Package traffic decides when requests have stopped arriving, by watching the
// workload's sockets from outside.
package traffic

import "time"

// Mode is how a drain ends.
type Mode uint8

// The modes.
const (
	Unset Mode = iota
	Off
	Fixed
	Traffic // never before Least
	Fast    // as soon as busy traffic has plainly stopped
)

func (m Mode) String() string { return [...]string{"", "off", "fixed", "traffic", "fast"}[m] }

// Limits bound a drain. They count from its start.
type Limits struct {
	Mode        Mode
	Least       time.Duration
	LeastStated bool // so it binds Fast too
	Most        time.Duration
	MostForOld  time.Duration // for requests on old connections, and those in flight
}

// Within returns the limits for a drain that has only so long.
func (l Limits) Within(left time.Duration) Limits {
	l.Least, l.Most, l.MostForOld = min(l.Least, left), min(l.Most, left), min(l.MostForOld, left)
	return l
}

// Observation is what one tick saw.
type Observation struct {
	At        time.Duration
	New       bool // a connection arrived
	Data      bool // a request arrived on an old connection
	Pending   bool // a connection is not yet accepted, or a request not yet answered
	Listening bool
	// How much older than a tick the newest arrival was. Tomcat lets go of a
	// short connection, and so reveals it, up to a second after it came.
	Late time.Duration
}

// Reason is why a drain ended.
type Reason string

// The reasons.
const (
	Quiet       Reason = "quiet"       // traffic stopped
	Arriving    Reason = "arriving"    // time ran out while new connections came
	Pinned      Reason = "keep_alive"  // or while old connections were in use
	InFlight    Reason = "in_flight"   // or while a request was open
	Limit       Reason = "limit"       // or before the quiet had lasted long enough
	Closed      Reason = "closed"      // the app no longer listens
	Waited      Reason = "fixed"       // a fixed wait passed
	Interrupted Reason = "interrupted" // the app exited, or a second INT came
)

// Explained is the reason in words.
func (r Reason) Explained() string {
	return map[Reason]string{
		Quiet:       "traffic has stopped",
		Arriving:    "time ran out while new connections were still arriving",
		Pinned:      "time ran out while clients were still using kept-alive connections",
		InFlight:    "time ran out while a request was still open",
		Limit:       "time ran out soon after traffic stopped",
		Closed:      "the app no longer listens",
		Waited:      "the fixed wait is over",
		Interrupted: "the app exited, or a second INT came",
	}[r]
}

const (
	quietFor      = 3 * time.Second
	fastQuietFor  = 1500 * time.Millisecond
	fastGapFactor = 15
	fastBusyTicks = 4
	// Traffic this recent, or within two of its own gaps, had not stopped.
	stillArriving = 500 * time.Millisecond
	lullSearch    = 500 * time.Millisecond
)

// History is what a drain has seen so far.
type History struct {
	Listened  bool
	BusyTicks int
	// When traffic, and a new connection, last came to light; 0 if none did.
	Last, LastNew time.Duration
	Arrived       time.Duration // when that traffic came
	LongestGap    time.Duration
}

// Add returns the history with one more observation.
func (h History) Add(o Observation) History {
	if h.Listened = h.Listened || o.Listening; !o.New && !o.Data {
		return h
	}
	arrived := max(o.At-o.Late, h.Arrived)
	if h.BusyTicks > 0 {
		h.LongestGap = max(h.LongestGap, arrived-h.Arrived)
	}
	h.BusyTicks++
	h.Last, h.Arrived = o.At, arrived
	if o.New {
		h.LastNew = o.At
	}
	return h
}

// Ends says why the drain ends at the observation, which h includes, or "" if it goes on.
func (l Limits) Ends(h History, o Observation) Reason {
	last, pending := h.Last, o.Pending
	pastOld := o.At >= l.MostForOld
	if pastOld {
		last, pending = h.LastNew, false
	}
	quiet := o.At >= l.quietAt(h, last)
	recent := func(at time.Duration) bool {
		return at > 0 && o.At-at < min(max(stillArriving, 2*h.LongestGap), quietFor)
	}
	switch {
	case h.Listened && !o.Listening && !pending:
		return Closed
	case quiet && !pending && !pastOld:
		return Quiet
	case l.SeeksLull(h, o.At) && !o.Pending:
		return Pinned
	case !quiet && o.At < l.Most, pending && o.At < l.Most:
		return ""
	case recent(h.LastNew):
		return Arriving
	case recent(h.Last):
		return Pinned
	case o.Pending:
		return InFlight
	case quiet, h.BusyTicks == 0:
		return Quiet
	}
	return Limit
}

// SeeksLull reports the last moments of a drain that only old connections keep
// open. It will end amid their traffic, so it ends when no request is open.
func (l Limits) SeeksLull(h History, now time.Duration) bool {
	return now >= l.MostForOld-lullSearch && now < l.MostForOld && now >= l.quietAt(h, h.LastNew) && now-h.Last < lullSearch
}

func (l Limits) quietAt(h History, last time.Duration) time.Duration {
	at := max(l.Least, last+quietFor)
	if l.Mode == Fast && h.BusyTicks >= fastBusyTicks {
		at = min(at, min(last, h.Arrived)+max(fastQuietFor, fastGapFactor*h.LongestGap))
		if l.LeastStated {
			at = max(at, l.Least)
		}
	}
	return at
}
