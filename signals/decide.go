package signals

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// Terms are the conditions of one stop.
type Terms struct {
	Signal   syscall.Signal // for the workload
	Stated   bool           // Signal is the user's choice, so it also goes to known servers
	Patience time.Duration  // a third of the time until the kill
	Armed    bool           // SIGKILL will follow
}

// Verb is the kind of an Action.
type Verb uint8

// What can be done in a round.
const (
	Freeze      Verb = iota // SIGSTOP
	Thaw                    // SIGCONT
	Send                    // Signal
	Note                    // nothing but a line in the log
	HoldPipe                // open a write end of File
	ReleasePipe             // close it
)

// Action is one thing to do to a process.
type Action struct {
	Verb    Verb
	Process *Process
	Signal  syscall.Signal
	File    proc.File
	Reason  string
}

// Stop decides one stop, round by round. It reads no clock and makes no system call.
type Stop struct {
	Terms
	child    int // PID
	rounds   int
	records  map[proc.ID]*record
	pipes    map[proc.Node]*pipe
	outcomes map[int]*outcome // by PID
	inOrder  []*outcome       // as they were signalled

	lastActed    time.Duration // the last round that was not spent freezing
	firstTrap    int           // the round in which a trap first got its signal
	scriptCut    bool          // graceinit, not a trap, ended a script
	stoppedFirst bool          // something other than a helper has been signalled
	tangled      bool          // readers wait for each other in a circle
}

// record is what is remembered of a live process.
type record struct {
	firstRound, lastRound int
	foreground            bool
	rank                  rank
	passedOver            bool // its shell has started something since
	server                bool // its branch has held a listening socket
	lastInputs            []proc.File

	wasChanging bool
	asleep      bool
	switches    uint64
	quiet       bool // it slept through the time since the round before

	frozen      bool
	frozenAt    time.Duration
	seenStopped bool

	signalled   bool // it has had its one signal
	byTrap      bool // a trap sent that
	perhapsTold bool // a trap may have, out of sight or with a signal of its own
	released    bool // the trapping shell above has no more say
	doomed      bool // a shell whose trap must not run on
	ended       bool // a wrapper that was let go
	dueAt       time.Duration
	due         bool
	trap        *trap
}

// NewStop begins a stop of the tree whose first process has the PID child.
func NewStop(child int, terms Terms) *Stop {
	return &Stop{
		Terms: terms, child: child,
		records: map[proc.ID]*record{}, pipes: map[proc.Node]*pipe{}, outcomes: map[int]*outcome{},
	}
}

// round is the work on one snapshot. Visiting the tree collects wishes, which
// are granted only once every process that must be frozen is.
type round struct {
	*Stop
	Snapshot
	now              time.Duration
	readers, writers map[proc.Node][]*Process // of pipes
	growing          map[proc.Node]bool       // regular files that are open for writing

	toFreeze   map[*Process]bool
	onceFrozen []func()
	turns      []turn
	withheld   map[proc.Node]bool // pipes whose readers must not see EOF
	holding    bool               // a trap is running, so workloads stand still
	torn       bool               // a process changed as it was read, so its pipes may be missing
	moving     bool               // something other than a reader waiting for its writer
	untold     int                // workloads that have had no signal
	actions    []Action
}

// Decide returns what to do about a snapshot taken at now, counted from the
// start of the stop.
func (s *Stop) Decide(snapshot Snapshot, now time.Duration) []Action {
	s.rounds++
	r := &round{Stop: s, Snapshot: snapshot, now: now, toFreeze: map[*Process]bool{}, withheld: map[proc.Node]bool{}}
	r.remember()
	r.indexFiles()
	r.noteTrapSignals()
	r.noteOutcomes()
	for _, root := range r.Roots {
		r.visit(root)
	}
	r.holdWorkloads()
	if !r.freeze() {
		return r.actions
	}
	for _, act := range r.onceFrozen {
		act()
	}
	r.takeTurns()
	r.releasePipes()
	r.thaw()
	s.tangled = s.tangled || len(r.Roots) > 0 && !r.moving
	return r.actions
}

func (r *round) visit(p *Process) {
	r.torn = r.torn || p.Kind == Changing && !p.wasChanging
	p.wasChanging = p.Kind == Changing
	switch {
	case r.awaitsInput(p):
	case r.leftToTrap(p):
		r.moving = true
	case p.Kind == Changing:
		r.toFreeze[p] = p.frozen
		r.queue(p, p.rank, nil)
	case r.traps(p):
		r.visitTrap(p)
	case p.wraps():
		r.visitScript(p)
	default:
		r.visitWorkload(p)
	}
}

func (r *round) remember() {
	for p := range r.All() {
		if p.record = r.records[p.ID]; p.record == nil {
			p.record = &record{firstRound: r.rounds, rank: 1}
			if p.PID == r.child {
				p.foreground, p.rank = true, 0
			}
			r.records[p.ID] = p.record
		}
		p.lastRound = r.rounds
		p.quiet = p.asleep && p.Asleep() && p.switches == p.Switches
		p.asleep, p.switches = p.Asleep(), p.Switches
		// An orphan keeps its place; an exiting process no longer shows it.
		if p.Above != nil && p.Kind != Changing && p.Above.Kind != Changing && !p.signalled {
			p.passedOver = p.passedOver || p.hasYoungerSibling()
			p.foreground, p.rank = p.Above.foreground, p.Above.rank
			if p.startedInBackground() {
				p.foreground, p.rank = false, p.rank+1
			}
		}
		if p.byTrap {
			p.rank = 0
		}
		for holder := p; p.Listens && holder != nil; holder = holder.Above {
			holder.server = true
		}
	}
	for id, record := range r.records {
		if record.lastRound != r.rounds {
			delete(r.records, id)
		}
	}
}

func (r *round) act(verb Verb, p *Process, sig syscall.Signal, reason string) {
	r.actions = append(r.actions, Action{Verb: verb, Process: p, Signal: sig, Reason: reason})
}

// waited returns how long ago it was first called for p.
func (r *round) waited(p *Process) time.Duration {
	if !p.due {
		p.due, p.dueAt = true, r.now
	}
	return r.now - p.dueAt
}

// signalFor picks a workload's signal. TERM stands in for one that it would
// ignore, as background processes do INT, or dump core on, as sleep does QUIT.
func (s *Stop) signalFor(p *Process) syscall.Signal {
	switch {
	case s.Stated && (p.PID == s.child || s.Signal == unix.SIGKILL):
		return s.Signal
	case !s.Stated && p.gracefulSignal() != 0:
		return p.gracefulSignal()
	case p.Handles(s.Signal), p.PID == s.child && !p.Ignored.Has(s.Signal):
		return s.Signal
	}
	return unix.SIGTERM
}
