package signals

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Stops that do without the rules: by the user's choice, or for want of /proc.

// signalTarget does what TARGET says, and no more.
func (s *stopper) signalTarget() {
	s.blunt, s.told = true, true
	sig := s.stop.Signal
	snapshot, child, err := s.awaitChild()
	if child != nil && !s.stop.Stated && child.gracefulSignal() != 0 {
		sig = child.gracefulSignal()
	}
	switch {
	case s.Target == Child && child != nil:
		s.send(child, sig, Stopping, "TARGET is child")
	case s.Target == Child:
		s.sendToChild(sig, Stopping, "TARGET is child")
	case s.Target == Group || err != nil:
		s.sendToGroup(sig, Stopping, "TARGET is group")
	default:
		for p := range snapshot.All() {
			s.send(p, sig, Stopping, "TARGET is all")
		}
	}
	for p := range snapshot.All() {
		if p.Stopped() {
			s.send(p, unix.SIGCONT, Mechanical, "")
		}
	}
}

// awaitChild scans until the child can take its signal, or has gone.
func (s *stopper) awaitChild() (Snapshot, *Process, error) {
	for ; ; time.Sleep(longestPause) {
		snapshot, err := s.scan()
		i := slices.IndexFunc(snapshot.Roots, func(root *Process) bool { return root.PID == s.PID })
		if i < 0 {
			return snapshot, nil, err
		}
		if child := snapshot.Roots[i]; !s.stop.wouldMiss(child, time.Since(s.start)) {
			return snapshot, child, err
		}
	}
}

// fallBack finishes a stop without the rules.
func (s *stopper) fallBack(cause error) {
	s.blunt, s.blind = true, true
	s.Degraded(cause)
	switch {
	case s.told:
	case s.Target == Child:
		s.sendToChild(s.stop.Signal, Stopping, "TARGET is child")
	default:
		s.sendToGroup(s.stop.Signal, Stopping, "the processes cannot be seen")
	}
	for _, p := range s.frozen {
		if s.told && p.wraps() {
			s.send(p, unix.SIGTERM, Stopping, "the script must run no further line")
		}
	}
	s.told = true
	s.letGo()
	s.sendToGroup(unix.SIGCONT, Mechanical, "")
}

// sweep reaches the daemons that left the group, once it is empty. Only PID 1
// can do that unseen without hitting strangers.
func (s *stopper) sweep() {
	if !s.swept && os.Getpid() == 1 && s.Target != Child && errors.Is(s.SignalGroup(0), unix.ESRCH) {
		s.swept = true
		_ = unix.Kill(-1, unix.SIGTERM)
	}
}
