package supervisor

import (
	"cmp"
	"math/bits"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/reaper"
	"github.com/graceinit/graceinit/signals"
)

// stopSignals are those that begin a stop whatever the workload is.
func (c *Config) stopSignals() proc.SignalSet {
	set := c.StopOn
	if set == 0 {
		set = proc.SetOf(unix.SIGTERM, unix.SIGINT, c.StopSignal)
	}
	stated := set
	for from, to := range c.Rewrites {
		if to == 0 {
			set &^= proc.SetOf(from)
		} else if stated.Has(to) {
			set |= proc.SetOf(from)
		}
	}
	return set
}

// request returns the stop that a signal asks for, if it does. isServers tells
// whether a signal is the workload's own way of being asked.
func (c *Config) request(sig syscall.Signal, isServers func(syscall.Signal) bool) (Request, bool) {
	request := Request{Received: sig, Pass: sig}
	to, rewritten := c.Rewrites[sig]
	switch {
	case c.stopSignals().Has(sig):
	case c.StopOn == 0 && !rewritten && isServers(sig):
		if c.Target == signals.Auto { // the server gets its own in any case, and the others need TERM
			request.Pass = unix.SIGTERM
		}
	default:
		return Request{}, false
	}
	if rewritten {
		request.Pass, request.Stated = to, true
	}
	if c.StopSignal != 0 {
		request.Pass, request.Stated = c.StopSignal, true
	}
	return request, true
}

// AskStop begins a stop as the platform's signal would.
func (s *Supervisor) AskStop() {
	sig := unix.SIGTERM
	if set := s.stopSignals(); set != 0 && !set.Has(sig) {
		sig = syscall.Signal(bits.TrailingZeros64(uint64(set)) + 1)
	}
	request, _ := s.request(sig, func(syscall.Signal) bool { return false })
	request.Received, request.Pass = sig, cmp.Or(request.Pass, sig)
	s.loop.events <- Event{Kind: StopAsked, Request: request}
}

// Until the app runs, the loop takes every signal: there is nobody to forward one to.
func (s *Supervisor) inboxes(phase Phase) (stop, other <-chan os.Signal) {
	if phase == StartHooks {
		return s.Inbox.Stop, s.Inbox.Other
	}
	return s.Inbox.Stop, nil
}

func (s *Supervisor) requested(phase Phase, received os.Signal) (Request, bool) {
	sig, _ := received.(syscall.Signal)
	request, asks := s.request(sig, func(sig syscall.Signal) bool {
		return phase < Running && signals.NamesServer(s.App.Command, sig)
	})
	if !asks && phase >= Running {
		select {
		case s.Inbox.Other <- sig:
		default:
		}
	}
	return request, asks
}

// forward passes signals on outside the loop, as finding their recipient can take a scan.
func (s *Supervisor) forward(tree *signals.Tree) {
	for received := range s.Inbox.Other {
		sig, _ := received.(syscall.Signal)
		if request, asks := s.request(sig, tree.StopsOn); asks {
			s.loop.events <- Event{Kind: StopAsked, Request: request}
			continue
		}
		if to, rewritten := s.Rewrites[sig]; rewritten {
			sig = to
		}
		if sig == unix.SIGCONT {
			s.App.Terminal.Pass(unix.Getpgrp(), tree.PID) // after fg
		}
		if sig == unix.SIGTSTP || sig == unix.SIGCONT {
			s.forwardedPause.Store(sig == unix.SIGTSTP)
		}
		if sig != 0 {
			tree.Forward(sig)
		}
	}
}

func (s *Supervisor) watchChild(child *reaper.Child, tree *signals.Tree) {
	for {
		select {
		case status := <-child.Exited:
			tree.Reaped(child.PID, status)
			s.loop.events <- Event{Kind: AppExited, Code: proc.ExitCode(status)}
			return
		case sig := <-child.Stopped:
			if sig != unix.SIGSTOP && s.App.Terminal != nil {
				s.childPaused(tree)
			}
		}
	}
}

// childPaused answers Ctrl-Z. Under a shell graceinit stops too, so that the
// prompt returns and fg works. At the top of a session nobody could type fg,
// so the app goes on, as the kernel would have it without an init.
func (s *Supervisor) childPaused(tree *signals.Tree) {
	if session, _ := unix.Getsid(0); s.App.Terminal.HeldBy(unix.Getpgrp()) && !s.forwardedPause.Load() {
		s.App.Terminal.Pass(unix.Getpgrp(), tree.PID) // fg on a job that was running sends no CONT
		tree.Forward(unix.SIGCONT)
	} else if os.Getpid() != 1 && session != unix.Getpgrp() {
		s.App.Terminal.Pass(tree.PID, unix.Getpgrp())
		_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	} else if !s.forwardedPause.Load() && s.App.Terminal.HeldBy(tree.PID) {
		tree.Forward(unix.SIGCONT)
	}
}
