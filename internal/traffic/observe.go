package traffic

import (
	"net/netip"
	"slices"
	"sort"
	"time"

	"github.com/graceinit/graceinit/internal/sockdiag"
)

// Scope is what counts as traffic.
type Scope struct {
	Ports           []uint16
	Ignore          []netip.Prefix
	ConnectionsOnly bool
}

const (
	probeJitter  = 30 * time.Millisecond
	timeWaitSpan = 60 * time.Second // TCP_TIMEWAIT_LEN
)

// observer turns sockets into observations. It makes no system call.
type observer struct {
	Scope
	seeded          bool // the first tick is only history: it holds the hooks' own calls
	dumps           uint32
	known           map[uint64]connection // by cookie
	peers           map[netip.Addr]*[2]time.Duration
	arrivals        []arrival
	newest, lastNew time.Duration // arrivals
	current         Observation
}

type connection struct {
	segmentsIn uint32
	dump       uint32 // the last to show it
}

type arrival struct {
	at   time.Duration
	peer netip.Addr
	new  bool
}

func newObserver(scope Scope) *observer {
	return &observer{Scope: scope, known: map[uint64]connection{}, peers: map[netip.Addr]*[2]time.Duration{}}
}

func (o *observer) watches(socket sockdiag.Socket) bool {
	return slices.Contains(o.Ports, socket.Port) && (socket.State == sockdiag.Listen ||
		!slices.ContainsFunc(o.Ignore, func(peers netip.Prefix) bool { return peers.Contains(socket.Peer) }))
}

// open takes in a socket from a dump at now.
func (o *observer) open(socket sockdiag.Socket, now time.Duration) {
	switch {
	case !o.watches(socket):
	case socket.State == sockdiag.Listen:
		o.current.Listening = true
		o.current.Pending = o.current.Pending || socket.Unread > 0
	case socket.State == sockdiag.TimeWait: // dumped only the first time, as the probes' history
		o.arrivals = append(o.arrivals, arrival{now - (timeWaitSpan - socket.Timer), socket.Peer, true})
	case socket.HasInfo:
		o.note(socket, now)
		o.current.Pending = o.current.Pending || inFlight(socket) && o.counts(socket, now)
	}
}

// counts reports whether an open request holds up the drain. When only
// connections are traffic, pinned clients' later requests must not do so either.
func (o *observer) counts(socket sockdiag.Socket, now time.Duration) bool {
	return !o.ConnectionsOnly || socket.SegmentsOut == 0 || now-socket.SinceReceived <= o.lastNew+tick
}

// closed takes in a socket that was destroyed just before now.
func (o *observer) closed(socket sockdiag.Socket, now time.Duration) {
	if o.watches(socket) && socket.HasInfo && !socket.Peer.IsUnspecified() {
		o.note(socket, now)
		delete(o.known, socket.Cookie)
	}
}

// note counts data segments: bytes would count a FIN, and all segments an ACK.
func (o *observer) note(socket sockdiag.Socket, now time.Duration) {
	before, known := o.known[socket.Cookie]
	o.known[socket.Cookie] = connection{socket.SegmentsIn, o.dumps}
	if !known || socket.SegmentsIn != before.segmentsIn && !o.ConnectionsOnly {
		o.arrive(arrival{now - socket.SinceReceived, socket.Peer, !known})
	}
}

func (o *observer) arrive(next arrival) {
	// Memory stays flat however many sockets a dump holds.
	if len(o.arrivals) >= 4096 {
		o.judgeArrivals()
	}
	o.arrivals = append(o.arrivals, next)
}

// inFlight takes "received more recently than sent" for an open request, which
// holds for plain HTTP/1.1, and counts bytes that either side has yet to take.
func inFlight(socket sockdiag.Socket) bool {
	if socket.State != sockdiag.Established && socket.State != sockdiag.CloseWait {
		return socket.Unsent > 1 // the FIN counts as a byte
	}
	unanswered := socket.SegmentsIn > 0 && (socket.SegmentsOut == 0 || socket.SinceReceived < socket.SinceSent)
	return socket.Unsent > 0 || socket.State == sockdiag.Established && (unanswered || socket.Unread > 0)
}

// finish ends a tick, and with it a dump if dumped.
func (o *observer) finish(now time.Duration, dumped bool) Observation {
	o.judgeArrivals()
	seen := o.current
	seen.At, seen.Late = now, max(now-o.newest-tick, 0)
	o.current.New, o.current.Data, o.seeded = false, false, true
	if dumped {
		for cookie, connection := range o.known {
			if o.dumps-connection.dump > 2 { // its destroy event was lost
				delete(o.known, cookie)
			}
		}
	}
	return seen
}

func (o *observer) beginDump() {
	o.dumps++
	o.current.Pending, o.current.Listening = false, false
}

func (o *observer) judgeArrivals() {
	sort.Slice(o.arrivals, func(i, j int) bool { return o.arrivals[i].at < o.arrivals[j].at })
	for _, arrival := range o.arrivals {
		// Tomcat lets go of a hook's socket a second later, and its age is only so exact.
		if !o.isProbe(arrival) && o.seeded && arrival.at > probeJitter {
			if o.newest = max(o.newest, arrival.at); arrival.new {
				o.current.New, o.lastNew = true, max(o.lastNew, arrival.at)
			} else {
				o.current.Data = true
			}
		}
	}
	o.arrivals = o.arrivals[:0]
}

// isProbe reports an arrival that comes whole seconds after one of its peer's
// last two, as probes and scrapes do and people do not.
func (o *observer) isProbe(next arrival) (probe bool) {
	history := o.peers[next.peer]
	if history == nil {
		o.peers[next.peer] = &[2]time.Duration{next.at, next.at}
		return false
	}
	for _, earlier := range history {
		gap := next.at - earlier
		probe = probe || gap >= time.Second-probeJitter && (gap-gap.Round(time.Second)).Abs() <= probeJitter
	}
	// A connection and its first request, seen apart, are one arrival.
	if next.at-history[1] > probeJitter/3 {
		*history = [2]time.Duration{history[1], next.at}
	}
	return probe
}
