package signals

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// Each workload gets one signal, and its children none. Foreground workloads go
// first, as they may need the others; then background ones and orphans; then
// helpers, so that `tail -f` still shows everyone's last line.

type rank uint8

const (
	foregroundRank rank = iota
	backgroundRank
	helperRank
)

// turn keeps later ranks waiting for as long as it is queued.
type turn struct {
	rank  rank
	start func() // nil if there is nothing left to do but wait
}

// busybox's tail looks for new lines once a second.
const catchUpWait = 2 * time.Second

func rankOf(p *Process) rank {
	if p.foreground || p.byTrap {
		return foregroundRank
	}
	return backgroundRank
}

func (r *round) visitWorkload(p *Process) {
	if p.placeholder() {
		for _, child := range p.Children {
			r.visit(child)
		}
	}
	switch {
	case p.signalled && p.Ignored.Has(r.signalFor(p)):
		r.moving = true // waiting for it would cost the others their signal
	case r.isHelper(p) && p.signalled:
		r.queue(helperRank, nil)
	case r.isHelper(p):
		r.queue(helperRank, func() {
			if r.caughtUp(p) || r.waited(p) > catchUpWait {
				r.signal(p, "nothing else is left to stop")
			}
		})
	case p.signalled:
		r.queue(rankOf(p), nil)
	default:
		r.queue(rankOf(p), func() {
			r.stoppedFirst = true
			r.signal(p, r.describe(p))
		})
	}
}

// isHelper reports a process with no work to finish. One that feeds a server's
// stdin takes the server's place in the order, as the server waits for it.
func (r *round) isHelper(p *Process) bool {
	feedsServer := slices.ContainsFunc(p.outputPipes(), func(pipe proc.File) bool {
		return slices.ContainsFunc(r.readers[pipe.Node], func(reader *Process) bool { return reader.server })
	})
	idle := !p.Handles(r.signalFor(p)) && len(p.Children) == 0 && !p.HasSocket && !p.server
	return (p.placeholder() || idle) && !feedsServer
}

// caughtUp reports whether a helper has passed on what the workloads wrote last.
func (r *round) caughtUp(p *Process) bool {
	behind := slices.ContainsFunc(p.Files, func(file proc.File) bool { return !file.Writes && file.Unread > 0 })
	if p.Name == "tail" {
		return !behind && p.quiet
	}
	return !behind || !r.stoppedFirst || p.placeholder()
}

func (r *round) describe(p *Process) string {
	switch {
	case !r.Stated && p.gracefulSignal() != 0:
		return "the signal on which this server finishes its requests"
	case p.PID == r.child:
		return "it is the app"
	case p.Above == nil:
		return "its parent has gone"
	case p.foreground:
		return "it is the script's foreground command"
	}
	return "the script runs it in the background"
}

func (r *round) signal(p *Process, reason string) {
	sig := r.signalFor(p)
	if p.Ignored.Has(sig) && r.readsCutPipe(p) {
		sig, reason = unix.SIGKILL, "it ignores the signal, and EOF would pass half its input for the whole"
	}
	p.signalled = true
	r.countOutcome(p, sig)
	for writer := range p.branch() {
		if writer == p || !p.placeholder() {
			r.cutOutputs(writer, p)
		}
	}
	r.act(Send, p, sig, reason)
}

func (r *round) queue(rank rank, start func()) {
	r.moving = true
	r.turns = append(r.turns, turn{rank, start})
}

func (r *round) takeTurns() {
	current := helperRank
	for _, turn := range r.turns {
		current = min(current, turn.rank)
	}
	for _, turn := range r.turns {
		if turn.rank == current && turn.start != nil {
			turn.start()
		}
	}
}
