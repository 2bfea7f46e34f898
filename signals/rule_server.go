package signals

import "time"

// A known server gets its graceful signal only at rest in its event loop. While
// HAProxy starts or reloads it blocks USR1 and then ignores it for an instant,
// which discards a pending one; nginx overlooks a QUIT from before its loop.

// A saturated server may never be seen asleep.
const restWait = time.Second

// wouldMiss reports a server whose signal must wait, having waited so long already.
func (s *Stop) wouldMiss(p *Process, waited time.Duration) bool {
	sig := p.gracefulSignal()
	if sig != s.signalFor(p) || waited >= s.Patience {
		return false
	}
	return p.Blocked.Has(sig) || p.Kind == Changing || !p.Asleep() && waited < restWait
}
