package signals

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A shell that traps the signal gets it, and its children are its own affair.
// But a trap cannot run until the foreground command ends, so graceinit ends a
// server, a sleep or a tail there. And a server that the trap leaves alone gets
// the signal in the end. rule_job.go has the rest.

type trap struct {
	watch
	sentRound  int           // 0 until the shell has its signal
	activeAt   time.Duration // when the script last had something under way
	following  bool          // its trap cannot run before the background commands are stopped
	handedOver bool          // it has had its chance to stop them
	jobNoted   bool
}

// role is what a trapping shell's foreground command is there for.
type role uint8

const (
	noCommand role = iota
	serving
	sleeping
	following // it shows what the background commands write
	working
)

func (r *round) traps(p *Process) bool {
	return p.Kind == Shell && !p.doomed && !p.ended && !p.Interactive &&
		(p.trap != nil || r.trapSignal(p) != 0 || p.Ignored.Has(unix.SIGTERM))
}

// trapSignal returns the signal that runs the shell's trap, or 0.
func (s *Stop) trapSignal(shell *Process) syscall.Signal {
	caught := shell.Caught.Has(s.Signal)
	switch {
	case caught && s.Signal != unix.SIGINT && !shell.catchesEverything():
		return s.Signal
	case shell.Caught.Has(unix.SIGTERM):
		return unix.SIGTERM
	// Shells catch INT whether or not they trap it. One that is in `wait` can be
	// tried: with no trap it dies on the spot.
	case caught && (shell.trap != nil || shell.Stopped() && len(s.inOrder) == 0 && len(shell.Children) > 0 &&
		!slices.ContainsFunc(shell.Children, func(child *Process) bool { return !child.startedInBackground() })):
		return unix.SIGINT
	}
	return 0
}

func (r *round) visitTrap(shell *Process) {
	if shell.trap == nil {
		ignores := r.trapSignal(shell) == 0 // `trap '' TERM`: there is nothing to run
		if shell.trap = new(trap); ignores {
			shell.trap = &trap{watch: watch{stage: unwatched, seen: true}, sentRound: r.rounds, handedOver: true}
		}
	}
	t := shell.trap
	r.moving = true
	front := r.foregroundOf(shell)
	role := r.roleOf(front, t.jobNoted)
	if r.mustEnd(shell, front, role) {
		r.toFreeze[shell] = true
		r.onceFrozen = append(r.onceFrozen, func() { shell.doomed = true })
		r.queue(shell, shell.rank, nil)
		return
	}

	blocksTrap := role == serving || role == following
	signalLast := t.sentRound == 0 && shell.cannotBeWatched() && (blocksTrap ||
		slices.ContainsFunc(shell.Children, func(child *Process) bool { return child.released && !readsFrom(child, shell) }))
	if blocksTrap && (t.seen || signalLast) {
		t.following = t.following || role == following
		release(front)
	}
	r.handOverAfterPatience(shell, role)
	for _, child := range shell.Children {
		behind := !t.started(child) && !slices.Contains(front, child)
		if behind && (t.following || t.handedOver && !r.isJob(child)) || r.readsCutPipe(child) {
			child.released = true
		}
		if child.released {
			r.visit(child)
		}
	}

	switch {
	case t.stage == unsent && !signalLast:
		r.queue(shell, shell.rank, func() { t.stage = holding })
	case !t.following && !t.handedOver || role == working:
		r.queue(shell, shell.rank, nil)
	}
	r.watchTrap(shell, front, role)
}

// cannotBeWatched reports a shell that is better given its signal after its
// server has gone: bash runs an EXIT trap at once, under the app's feet.
func (p *Process) cannotBeWatched() bool { return p.catchesEverything() || p.controlsJobs() }

func release(processes []*Process) {
	for _, p := range processes {
		p.released = true
	}
}

func (r *round) sendToTrap(shell *Process, front []*Process, role role) {
	shell.trap.sentRound, shell.trap.activeAt = r.rounds, r.now
	if r.firstTrap == 0 {
		r.firstTrap = r.rounds
	}
	if shell.PID != r.child {
		r.countOutcome(shell, r.trapSignal(shell))
	}
	r.act(Send, shell, r.trapSignal(shell), "the script traps it")
	r.wake(front, role)
}

func (r *round) wake(front []*Process, role role) {
	if role == sleeping && !front[0].released {
		release(front)
		r.signal(front[0], "it keeps the script's trap from running")
	}
}

// started reports whether p was started after the shell got its signal.
func (t *trap) started(p *Process) bool { return t.sentRound > 0 && p.firstRound > t.sentRound }

// foregroundOf returns the pipeline that the shell was waiting for when it got
// its signal, less what has been dealt with.
func (r *round) foregroundOf(shell *Process) (front []*Process) {
	for _, child := range shell.Children {
		logsForShell := readsFrom(child, shell) && !child.server
		if !child.released && !shell.trap.started(child) && !logsForShell && !child.startedInBackground() {
			front = append(front, child)
		}
	}
	return front
}

func (r *round) roleOf(front []*Process, wasJob bool) role {
	if len(front) == 0 {
		return noCommand
	}
	first := front[0]
	// A script in front may have a server only as the sidecar of a job, also between its steps.
	inFront := func(matches func(*Process) bool) bool {
		return some(heads(front[:1]), func(p *Process) bool { return p.rank == first.rank && matches(p) })
	}
	runsJob := first.wraps() && (inFront(r.isJob) || wasJob && !inFront(func(p *Process) bool { return p.server || p.Idleness == Endless }))
	switch {
	case runsJob:
		return working
	case slices.ContainsFunc(front, func(p *Process) bool { return p.server }):
		return serving
	case first.placeholder() && first.Name == "sleep" && len(front) == 1:
		return sleeping
	case some(heads(front[:1]), func(p *Process) bool { return p.placeholder() && p.Name == "tail" }),
		r.fedBy(first, func(writer *Process) bool { return writer.server }):
		return following
	}
	return working
}

// handOverAfterPatience gives up on a trap that has been idle for too long.
func (r *round) handOverAfterPatience(shell *Process, role role) {
	t := shell.trap
	busy := func(child *Process) bool {
		return child.released || t.started(child) && (child.Name != "sleep" || child.firstRound <= t.seenRound)
	}
	if !t.seen || role == working || slices.ContainsFunc(shell.Children, busy) {
		t.activeAt = r.now
	}
	if some(heads(shell.Children), func(p *Process) bool { return p.perhapsTold && !p.signalled }) {
		t.handedOver = t.handedOver || r.lastCall() && t.activeAt < r.now // a second signal is better than the kill
	} else {
		t.handedOver = t.handedOver || r.now-t.activeAt > r.Patience
	}
}

// A workload that has had its signal is done, or has closed its port, by then.
const doubtWait = 3 * time.Second

// leftToTrap reports what a trap left running or replaced its shell with, and
// the orphans that it may have signalled out of sight.
func (r *round) leftToTrap(p *Process) bool {
	if p.signalled {
		return false
	}
	if p.Above == nil && p.perhapsTold {
		p.perhapsTold = r.waited(p) < min(r.Patience, doubtWait)
		p.due = p.perhapsTold
		return p.perhapsTold
	}
	replacedShell := p.Kind == Program && p.trap != nil && p.trap.sentRound > 0
	leftRunning := p.Above == nil && r.firstTrap > 0 && p.firstRound > r.firstTrap
	if !replacedShell && !leftRunning {
		return false
	}
	// Between fork and exec it is still a shell with nothing below it.
	onlyIdles := some(heads([]*Process{p}), (*Process).placeholder) && !r.isJob(p)
	return r.now < r.Patience && !p.server && !onlyIdles
}
