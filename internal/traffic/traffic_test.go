package traffic

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/graceinit/graceinit/internal/sockdiag"
)

const (
	ms     = time.Millisecond
	second = time.Second
)

// simulate ticks as Drain does, and returns when and why the drain ends.
func simulate(limits Limits, observe func(at time.Duration) Observation) (time.Duration, Reason) {
	var history History
	for at := time.Duration(0); ; at = min(at+tick, limits.Most) {
		seen := observe(at)
		seen.At = at
		history = history.Add(seen)
		if reason := limits.Ends(history, seen); reason != "" || at == limits.Most {
			return at, reason
		}
	}
}

func TestWhenTheDrainEnds(t *testing.T) {
	type span struct{ from, to, every time.Duration }
	until := func(to time.Duration) span { return span{tick, to, tick} }
	for name, test := range map[string]struct {
		mode               Mode
		new, data, pending span
		closesAt, want     time.Duration
		reason             Reason
	}{
		"idle":                     {mode: Traffic, want: 5 * second, reason: Quiet},
		"prompt routing":           {mode: Traffic, new: until(300 * ms), want: 5 * second, reason: Quiet},
		"late routing":             {mode: Traffic, new: until(12 * second), want: 15 * second, reason: Quiet},
		"very late routing":        {mode: Traffic, new: until(20 * second), want: 23 * second, reason: Quiet},
		"routing that never ends":  {mode: Traffic, new: until(time.Hour), want: 29 * second, reason: Arriving},
		"ends just before time":    {mode: Traffic, new: until(27 * second), want: 29 * second, reason: Limit},
		"late pooled proxy":        {mode: Traffic, data: until(8 * second), want: 11 * second, reason: Quiet},
		"pinned, with a lull":      {mode: Traffic, data: until(time.Hour), pending: until(14700 * ms), want: 14750 * ms, reason: Pinned},
		"pinned, with none":        {mode: Traffic, data: until(time.Hour), pending: until(time.Hour), want: 15 * second, reason: Pinned},
		"slow request":             {mode: Traffic, pending: until(9 * second), want: 9050 * ms, reason: Quiet},
		"endless request":          {mode: Traffic, pending: until(time.Hour), want: 15 * second, reason: InFlight},
		"app closes its port":      {mode: Traffic, new: until(time.Hour), closesAt: second, want: second, reason: Closed},
		"nobody ever listened":     {mode: Traffic, closesAt: -1, want: 5 * second, reason: Quiet},
		"fast and busy":            {mode: Fast, new: until(300 * ms), want: 1800 * ms, reason: Quiet},
		"fast and idle":            {mode: Fast, new: until(150 * ms), want: 5 * second, reason: Quiet},
		"fast with gaps":           {mode: Fast, new: span{200 * ms, second, 200 * ms}, want: 4 * second, reason: Quiet},
		"fast with very long gaps": {mode: Fast, new: span{second, 4 * second, second}, want: 7 * second, reason: Quiet},
	} {
		at, reason := simulate(Limits{Mode: test.mode, Least: 5 * second, MostForOld: 15 * second, Most: 29 * second}, func(at time.Duration) Observation {
			in := func(s span) bool { return s.every > 0 && at >= s.from && at <= s.to && at%s.every == 0 }
			return Observation{New: in(test.new), Data: in(test.data), Pending: in(test.pending), Listening: test.closesAt == 0 || at < test.closesAt}
		})
		if at != test.want || reason != test.reason {
			t.Errorf("%s: ends at %s, %s; want %s, %s", name, at, reason, test.want, test.reason)
		}
	}
}

func TestConnectionThatComesToLightLateIsNoGap(t *testing.T) {
	for mode, want := range map[Mode]time.Duration{Fast: 1800 * ms, Traffic: 4300 * ms} {
		at, _ := simulate(Limits{Mode: mode, MostForOld: 15 * second, Most: 15 * second}, func(at time.Duration) Observation {
			if at == 1300*ms {
				return Observation{New: true, Late: second, Listening: true}
			}
			return Observation{New: at <= 300*ms, Listening: true}
		})
		if at != want {
			t.Errorf("%s ends at %s, want %s", mode, at, want)
		}
	}
}

func TestAnyTrafficKeepsTheLimits(t *testing.T) {
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 2))
		span := func() time.Duration { return time.Duration(random.IntN(20_000)) * ms }
		limits := Limits{Mode: Traffic + Mode(random.IntN(2)), Least: span(), LeastStated: random.IntN(2) == 0}
		limits.MostForOld = limits.Least + span()*time.Duration(random.IntN(2))
		limits.Most = limits.MostForOld + span()*time.Duration(random.IntN(2))
		odds := [3]int{1 << random.IntN(9), 1 << random.IntN(9), 1 << random.IntN(3)}
		var last Observation
		lastNew := time.Duration(0)
		at, reason := simulate(limits, func(at time.Duration) Observation {
			last = Observation{New: random.IntN(odds[0]) == 0, Data: random.IntN(odds[1]) == 0, Pending: random.IntN(odds[2]) == 0, Listening: true}
			if last.New {
				lastNew = at
			}
			return last
		})
		switch {
		case reason == "":
			t.Fatalf("seed %d: it passes the window", seed)
		case at < limits.Least && (limits.Mode == Traffic || limits.LeastStated):
			t.Fatalf("seed %d: it ends at %s, before %s", seed, at, limits.Least)
		case at < limits.Most && at-lastNew < map[Mode]time.Duration{Traffic: quietFor, Fast: fastQuietFor}[limits.Mode]:
			t.Fatalf("seed %d: it ends %s after a connection", seed, at-lastNew)
		case at < limits.MostForOld && last.Pending:
			t.Fatalf("seed %d: it ends with a request open", seed)
		}
	}
}

var (
	kubelet = netip.MustParseAddr("10.0.0.1")
	client  = netip.MustParseAddr("10.0.0.2")
)

func established(cookie uint64, peer netip.Addr, requests uint32, age time.Duration) sockdiag.Socket {
	return sockdiag.Socket{
		Cookie: cookie, State: sockdiag.Established, Port: 80, Peer: peer, HasInfo: true,
		SegmentsIn: requests, SegmentsOut: requests, SinceReceived: age, SinceSent: age,
	}
}

func TestWhatCountsAsTraffic(t *testing.T) {
	o := newObserver(Scope{Ports: []uint16{80}, Ignore: []netip.Prefix{netip.MustParsePrefix("192.168.0.0/16")}})
	elsewhere := established(90, client, 1, 0)
	elsewhere.Port = 81
	for _, step := range []struct {
		why          string
		at           time.Duration
		open, closed []sockdiag.Socket
		new, data    bool
	}{
		{why: "what came before the drain", at: 10 * ms, open: []sockdiag.Socket{established(1, client, 5, 400*ms), established(8, netip.IPv6Loopback(), 1, 0),
			{State: sockdiag.TimeWait, Port: 80, Peer: kubelet, Timer: timeWaitSpan - 710*ms}}},
		{why: "an idle connection", at: 100 * ms, open: []sockdiag.Socket{established(1, client, 5, 490*ms)}},
		{why: "a probe, known from TIME_WAIT", at: 350 * ms, closed: []sockdiag.Socket{established(2, kubelet, 1, 40*ms)}},
		{why: "a request on an old connection", at: 400 * ms, open: []sockdiag.Socket{established(1, client, 6, 0)}, data: true},
		{why: "that connection closing", at: 450 * ms, closed: []sockdiag.Socket{established(1, client, 6, 50*ms)}},
		{why: "a short connection", at: 500 * ms, closed: []sockdiag.Socket{established(3, client, 0, 0)}, new: true},
		{why: "another port and an ignored peer", at: 550 * ms, open: []sockdiag.Socket{elsewhere, established(4, netip.MustParseAddr("192.168.1.1"), 1, 0)}},
		{why: "a second probe's first visit", at: 800 * ms, closed: []sockdiag.Socket{established(5, kubelet, 1, 0)}, new: true},
		{why: "the first probe again", at: 1330 * ms, closed: []sockdiag.Socket{established(6, kubelet, 1, 0)}},
		{why: "the second again, later", at: 10790 * ms, closed: []sockdiag.Socket{established(7, kubelet, 1, 0)}},
	} {
		for _, socket := range step.closed {
			o.closed(socket, step.at)
		}
		o.beginDump()
		for _, socket := range step.open {
			o.open(socket, step.at)
		}
		if seen := o.finish(step.at, true); seen.New != step.new || seen.Data != step.data || seen.Pending {
			t.Errorf("%s: %+v", step.why, seen)
		}
	}
}

func TestInFlight(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*sockdiag.Socket)
		want   bool
	}{
		"answered":             {func(*sockdiag.Socket) {}, false},
		"opened and unused":    {func(s *sockdiag.Socket) { s.SegmentsIn, s.SegmentsOut = 0, 0 }, false},
		"first request":        {func(s *sockdiag.Socket) { s.SegmentsOut = 0 }, true},
		"later request":        {func(s *sockdiag.Socket) { s.SinceReceived -= ms }, true},
		"answer on its way":    {func(s *sockdiag.Socket) { s.Unsent = 100 }, true},
		"client has given up":  {func(s *sockdiag.Socket) { s.SegmentsOut, s.State = 0, sockdiag.CloseWait }, false},
		"only the FIN is left": {func(s *sockdiag.Socket) { s.Unsent, s.State = 1, 4 }, false},
	} {
		socket := established(1, client, 3, second)
		if test.change(&socket); inFlight(socket) != test.want {
			t.Errorf("%s: in flight: %v", name, !test.want)
		}
	}
}
