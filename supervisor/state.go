// Package supervisor runs an app's life. step.go decides, as a pure function of
// state, event and time; loop.go drives it; the other files do the work.
package supervisor

import (
	"syscall"
	"time"

	"github.com/graceinit/graceinit/internal/budget"
)

// Phase is where the app's life stands. It only ever moves forward.
type Phase uint8

// The phases.
const (
	StartHooks Phase = iota
	Launching
	Running
	Unready
	DrainHooks
	Draining
	StopHooks
	Stopping
	KillHooks
	Killing
	ExitHooks
	Sweeping // away what hooks left behind
	Done
)

func (p Phase) String() string {
	return [...]string{
		"on_start", "launch", "run", "unready", "on_drain", "drain", "on_stop", "stop",
		"on_kill", "kill", "on_exit", "sweep", "done",
	}[p]
}

// EventKind is what happened.
type EventKind uint8

// The events.
const (
	StopAsked EventKind = iota
	AppExited           // the first process
	AllGone             // and every other of the app's
	WorkDone
	TimeUp
	eventKinds
)

// Event is something that happened.
type Event struct {
	Kind    EventKind
	Request Request      // StopAsked
	Phase   Phase        // WorkDone: whose work
	Plan    *budget.Plan // WorkDone of Unready: the budget for the app as it is now
	Code    int          // AppExited and AllGone; for WorkDone, why the app cannot start
	AppsOwn bool         // AllGone: the app itself exited with Code
}

// Request is a signal that asks for a stop.
type Request struct {
	Received syscall.Signal
	Pass     syscall.Signal // to the workload
	Stated   bool           // the user chose Pass
}

// Action is work for the loop to start.
type Action uint8

// The actions. Each but ReportOverdue is the work of one phase.
const (
	RunStartHooks Action = iota
	Launch
	Withdraw
	RunDrainHooks
	Drain
	RunStopHooks
	StopWorkload
	ReportOverdue
	RunKillHooks
	Kill
	RunExitHooks
	Sweep
)

// State is all that Step knows. Times count from graceinit's start.
type State struct {
	Phase    Phase
	Since    time.Duration
	Deadline time.Duration // for the phase's work; 0 for none
	Alarm    time.Duration // when TimeUp is due; 0 for never
	Spent    [Done]time.Duration

	Plan       budget.Plan
	StopAt     time.Duration // when the stop began, asked for or not
	SignalAt   time.Duration // when the app was due its signal
	Request    Request       // zero if nobody asked
	Interrupts int
	Hurried    bool // the steps before the app's signal are skipped
	Armed      bool

	ExitedFirst bool // before it had its signal
	Overdue     bool
	Killed      bool
	ExitCode    int
}
