package signals

import (
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// A shell that traps the signal gets it, and its children are its own affair,
// with these exceptions. A trap cannot run until the foreground command ends, so
// graceinit ends a server, a sleep or a tail there; a job may finish. And what
// the trap leaves unsignalled gets the signal in the end.

type trap struct {
	watch
	sentRound  int           // 0 until the shell has its signal
	activeAt   time.Duration // when the script last had something under way
	handedOver bool          // the background commands are graceinit's to stop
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

// trapSignal returns the signal that runs the shell's trap, or 0. Shells catch
// INT whether or not they trap it.
func (s *Stop) trapSignal(shell *Process) syscall.Signal {
	if s.Signal != unix.SIGINT && shell.Caught.Has(s.Signal) && !shell.catchesEverything() {
		return s.Signal
	}
	if shell.Caught.Has(unix.SIGTERM) {
		return unix.SIGTERM
	}
	return 0
}

func (r *round) visitTrap(shell *Process) {
	if shell.trap == nil {
		shell.trap = &trap{}
		if r.trapSignal(shell) == 0 { // `trap '' TERM`: there is nothing to run
			shell.trap = &trap{watch: watch{stage: unwatched, seen: true}, sentRound: r.rounds, handedOver: true}
		}
	}
	t := shell.trap
	r.moving = true
	front := r.foregroundOf(shell)
	role := r.roleOf(front)
	if r.startedServer(shell) || role == working && r.jobOverran(shell, front) {
		r.toFreeze[shell] = true
		r.onceFrozen = append(r.onceFrozen, func() { shell.doomed = true })
		r.queue(shell, shell.rank, nil)
		return
	}

	// bash runs an EXIT trap at once, under the app's feet, so it gets its signal last.
	signalLast := t.sentRound == 0 && shell.catchesEverything() && (role == serving || role == following ||
		slices.ContainsFunc(shell.Children, func(child *Process) bool { return child.released && !readsFrom(child, shell) }))
	if (t.seen || signalLast) && (role == serving || role == following) {
		t.handedOver = t.handedOver || role == following
		release(front)
	}
	r.handOverAfterPatience(shell, role)
	for _, child := range shell.Children {
		if t.handedOver && !t.started(child) && !slices.Contains(front, child) {
			child.released = true
		}
		if child.released {
			r.visit(child)
		}
	}

	switch {
	case t.stage == unsent && !signalLast:
		r.queue(shell, shell.rank, func() { t.stage = holding })
	case !t.handedOver || role == working:
		r.queue(shell, shell.rank, nil)
	}
	r.watchTrap(shell, front, role)
}

func release(processes []*Process) {
	for _, p := range processes {
		p.released = true
	}
}

// sendToTrap gives the shell its signal. The shell and all workloads are frozen.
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
	if role == sleeping {
		release(front)
		for _, sleep := range front {
			r.signal(sleep, "it keeps the script's trap from running")
		}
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

func (r *round) roleOf(front []*Process) role {
	if len(front) == 0 {
		return noCommand
	}
	if slices.ContainsFunc(front, func(p *Process) bool { return p.server }) {
		return serving
	}
	switch first := front[0]; {
	case first.Kind == Program && first.Name == "sleep" && len(front) == 1:
		return sleeping
	case first.Kind == Program && first.Name == "tail", isStreamFilter(first.Name) && r.fedByOthers(first):
		return following
	}
	return working
}

// startedServer reports a script that has gone on to start the app (again).
func (r *round) startedServer(shell *Process) bool {
	return !shell.HasSocket && // or every command inherits its listener
		slices.ContainsFunc(shell.Children, func(child *Process) bool { return child.server && shell.trap.started(child) })
}

// jobOverran reports a job that is better asked to stop than killed later. One
// that is writing a result file is plainly no long-lived worker, and gets longer.
func (r *round) jobOverran(shell *Process, front []*Process) bool {
	t := shell.trap
	if !t.seen {
		return false
	}
	if !t.jobNoted {
		t.jobNoted = true
		r.act(Note, front[0], 0, "the script traps the signal, so this job may finish")
	}
	patience := r.Patience
	if output := front[len(front)-1].file(1); output.Kind == proc.Regular && !output.Appends {
		patience *= 2
	}
	return r.Armed && r.now > patience &&
		some(heads(front), func(job *Process) bool { return job.Handles(r.signalFor(job)) && !r.fedByOthers(job) })
}

// handOverAfterPatience gives up on a trap that has been idle for too long,
// unless it may have signalled the workloads out of sight.
func (r *round) handOverAfterPatience(shell *Process, role role) {
	t := shell.trap
	busy := func(child *Process) bool {
		return child.released || t.started(child) && (child.Name != "sleep" || child.firstRound <= t.seenRound)
	}
	if !t.seen || t.blind || role == working || slices.ContainsFunc(shell.Children, busy) {
		t.activeAt = r.now
	}
	t.handedOver = t.handedOver || r.now-t.activeAt > r.Patience
}

// leftToTrap reports what a trap left running or replaced its shell with.
func (r *round) leftToTrap(p *Process) bool {
	replacedShell := p.Kind == Program && p.trap != nil && p.trap.sentRound > 0
	leftRunning := p.Above == nil && r.firstTrap > 0 && p.firstRound > r.firstTrap
	return (replacedShell || leftRunning) && !p.server && !p.signalled && r.now < r.Patience &&
		some(heads([]*Process{p}), func(head *Process) bool { return !head.placeholder() })
}
