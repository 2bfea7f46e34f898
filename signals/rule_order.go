package signals

import (
	"math"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// Each workload gets one signal, and its children none. Foreground workloads go
// first, as they may need the others; then background ones and orphans; then
// helpers, so that `tail -f` still shows everyone's last line.

// rank is the number of & between the script and a process. An orphan of
// unknown descent counts one, and what a trap has signalled, none.
type rank int

const helperRank rank = math.MaxInt

// turn keeps later ranks waiting for as long as it is queued.
type turn struct {
	process *Process
	rank    rank
	start   func() // nil if there is nothing left to do but wait
}

// busybox's tail looks for new lines once a second.
const catchUpWait = 2 * time.Second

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
		r.queue(p, helperRank, nil)
	case r.isHelper(p):
		r.queue(p, helperRank, func() {
			if r.caughtUp(p) || r.waited(p) > catchUpWait {
				r.signal(p, "nothing else is left to stop")
			}
		})
	case p.signalled:
		r.queue(p, p.rank, nil)
	default:
		r.queue(p, p.rank, func() {
			if !r.wouldMiss(p, r.waited(p)) {
				r.stoppedFirst = true
				r.signal(p, r.describe(p))
			}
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
	// In the foreground that is a job, unless it follows a log.
	follows := slices.ContainsFunc(p.Files, func(file proc.File) bool { return !file.Writes && r.growing[file.Node] })
	return (p.placeholder() || idle && (!p.foreground || follows)) && !feedsServer
}

// caughtUp reports whether a helper has passed on what the workloads wrote last.
func (r *round) caughtUp(p *Process) bool {
	behind := slices.ContainsFunc(p.Files, func(file proc.File) bool { return !file.Writes && file.Unread > 0 })
	if p.placeholder() && p.Name == "tail" {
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
	r.markSignalled(p, sig)
	r.act(Send, p, sig, reason)
}

// markSignalled comes before the signal takes effect, while p still has its pipes.
func (r *round) markSignalled(p *Process, sig syscall.Signal) {
	p.signalled = true
	r.countOutcome(p, sig)
	for writer := range p.branch() {
		if writer == p || !p.placeholder() {
			r.cutOutputs(writer, p)
		}
	}
}

func (r *round) queue(p *Process, rank rank, start func()) {
	r.moving = true
	r.turns = append(r.turns, turn{p, rank, start})
}

// takeTurns starts the first rank. A trapping shell holds back the rest of the
// tree, but not what it has released and is itself waiting for.
func (r *round) takeTurns() {
	first, firstBelowTraps := helperRank, helperRank
	for _, turn := range r.turns {
		first = min(first, turn.rank)
		if turn.process.trap == nil || turn.start != nil {
			firstBelowTraps = min(firstBelowTraps, turn.rank)
		}
	}
	for _, turn := range r.turns {
		if turn.start != nil && (turn.rank == first || turn.rank == firstBelowTraps && turn.process.belowTrap()) {
			turn.start()
		}
	}
}

func (p *Process) belowTrap() bool {
	return p.Above != nil && (p.Above.trap != nil || p.Above.belowTrap())
}
