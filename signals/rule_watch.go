package signals

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// To send no second signal, graceinit must learn whom a trap signals. A signal
// to a stopped process stays visible in its ShdPnd, so the trap and the
// workloads take turns: while the trap runs, they are held; while it waits, it
// is parked and they run. A parked shell also reaps nothing, which leaves the
// workloads' exit statuses to be read.

type stage uint8

const (
	unsent    stage = iota // the shell is frozen and has had no signal
	holding                // the workloads are being stopped
	running                // the shell runs, for a few milliseconds as a rule
	parking                // the shell is being stopped
	parked                 // the workloads run
	unwatched              // everything runs
)

type watch struct {
	stage     stage
	since     time.Duration
	spent     time.Duration // with the workloads held
	awaited   int           // what the shell could be waiting for when it was parked
	seen      bool          // the trap's first reaction is known
	seenRound int
}

const (
	holdLimit  = 200 * time.Millisecond // for one turn of the trap
	holdBudget = time.Second            // for all of them
	parkLimit  = 500 * time.Millisecond // the shell may be waiting for a timer of its own
)

func (r *round) watchTrap(shell *Process, front []*Process, role role) {
	t := shell.trap
	enter := func(next stage) { t.stage, t.since = next, r.now }
	onceFrozen := func(then func()) { r.onceFrozen = append(r.onceFrozen, then) }
	look := func() {
		if !t.seen {
			t.seen, t.seenRound = true, r.rounds
		}
	}

	switch {
	case t.stage == running && t.spent+r.now-t.since > holdBudget:
		look()
		enter(unwatched)
	case t.stage == running && r.trapWaits(shell):
		t.spent += r.now - t.since
		enter(parking)
	case t.stage == parked && !r.worthWatching(shell, front, role):
		enter(unwatched)
	case t.stage == parked && (r.awaited(shell) != t.awaited || r.now-t.since > parkLimit):
		enter(holding)
	}

	switch t.stage {
	case holding:
		onceFrozen(func() {
			if t.sentRound == 0 {
				r.sendToTrap(shell, front, role)
			}
			delete(r.toFreeze, shell)
			if enter(running); shell.controlsJobs() {
				r.loseSight()
				look()
				enter(unwatched)
			}
		})
	case parking:
		onceFrozen(func() {
			look()
			t.awaited = r.awaited(shell)
			enter(parked)
		})
	case unsent, running, parked, unwatched:
	}
	if t.seen { // caught between fork and exec, the sleep was not one yet
		onceFrozen(func() { r.wake(front, role) })
	}
	r.holding = r.holding || t.stage == holding || t.stage == running || t.stage == parking
	r.toFreeze[shell] = t.stage != running && t.stage != unwatched
}

// trapWaits reports whether the trap has done all that it can do at once.
func (r *round) trapWaits(shell *Process) bool {
	t := shell.trap
	commandRuns := false
	for _, child := range shell.Children {
		switch {
		case child.signalled && child.placeholder() && !child.Ignored.Has(unix.SIGTERM) && r.now-t.since < holdLimit:
			return false // its death is about to wake the shell
		case t.started(child):
			commandRuns = commandRuns || some(child.branch(), func(p *Process) bool {
				return !p.quiet || !p.wraps() && p.Name != "sleep"
			})
		}
	}
	if commandRuns && r.now-t.since > holdLimit {
		r.loseSight()
		return true
	}
	return shell.quiet && !commandRuns
}

// loseSight notes that a trap is running while the workloads do.
func (r *round) loseSight() {
	for p := range r.Workloads() {
		p.perhapsTold = p.perhapsTold || r.isUntold(p)
	}
}

func (r *round) worthWatching(shell *Process, front []*Process, role role) bool {
	if len(r.writers[shell.file(0).Node]) > 0 {
		return false // parked, it would block its writer
	}
	untold := r.untold
	if role == working {
		for job := range heads(front) {
			if r.isUntold(job) {
				untold--
			}
		}
	}
	return untold > 0 || slices.ContainsFunc(shell.Children, func(child *Process) bool { return child.released })
}

func (r *round) awaited(shell *Process) int { return len(shell.Children) + r.untold }

func (r *round) isUntold(p *Process) bool {
	startedByTrap := r.firstTrap > 0 && p.firstRound > r.firstTrap
	return !p.signalled && !p.placeholder() && !startedByTrap && !r.fedByOthers(p)
}

// holdWorkloads freezes, while a trap runs, everything that it might signal.
// Those it has just signalled stay frozen, so that none ends before it is parked.
func (r *round) holdWorkloads() {
	if !r.holding {
		return
	}
	descend := func(p *Process) bool { // pkill reaches below npm too
		return (p.lookedThrough() || isLauncher(p.Name)) && !r.fedByOthers(p) && (p.trap == nil || !p.controlsJobs())
	}
	for p := range walk(r.Roots, descend) {
		runsTrap := p.trap != nil && p.trap.stage != unsent
		if !runsTrap && !p.ended && (r.isUntold(p) || p.byTrap && p.frozen) {
			r.toFreeze[p] = true
		}
	}
}

// noteTrapSignals finds the processes that someone else has told to stop.
func (r *round) noteTrapSignals() {
	for p := range r.All() { // also below a shell that is exiting
		pending := p.Pending & proc.SetOf(unix.SIGTERM, unix.SIGINT, unix.SIGQUIT, r.Signal, p.gracefulSignal())
		runsTrap := p.trap != nil && p.trap.sentRound > 0
		if pending != 0 && p.frozen && !p.byTrap && !p.signalled && !p.ended && !runsTrap && p.Kind != Changing {
			p.byTrap, p.released, p.rank = true, true, 0
			if !p.wraps() { // a script in between still needs its commands stopped
				r.stoppedFirst = true
				r.markSignalled(p, r.signalFor(p))
				r.act(Note, p, 0, "the script's trap has signalled it")
			}
		}
		// These may be the app's way to stop, or only ask it to reload.
		if p.frozen && !p.wraps() && p.Pending&proc.SetOf(unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH) != 0 {
			p.perhapsTold = true
		}
		if p.perhapsTold && !p.signalled && p.server && p.Kind == Program && !some(p.branch(), func(p *Process) bool { return p.Listens }) {
			p.byTrap, p.released, r.stoppedFirst = true, true, true
			r.markSignalled(p, r.signalFor(p))
			r.act(Note, p, 0, "it has closed its port, so the script's trap has stopped it")
		}
	}
	for p := range r.Workloads() {
		if r.isUntold(p) {
			r.untold++
		}
	}
}
