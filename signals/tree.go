package signals

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// Target is who gets signals.
type Target uint8

// The targets.
const (
	Auto  Target = iota // the workload, found by the rules
	Child               // the first process
	Group               // its process group
	All                 // every descendant
)

// Purpose is why a signal was sent.
type Purpose uint8

// The purposes.
const (
	Stopping   Purpose = iota
	Forwarded          // it was sent to graceinit
	Mechanical         // to freeze, thaw or kill
)

// Delivery is a signal that was sent or refused. With no Signal, it is a remark
// about a process.
type Delivery struct {
	PID      int // negative for a process group
	Name     string
	Signal   syscall.Signal
	Purpose  Purpose
	Workload bool // rather than a script or a placeholder
	Trap     bool // a script that sees to its workloads itself
	Reason   string
	Err      error
}

// Tree is the app's processes. Its methods may run at the same time.
type Tree struct {
	PID         int
	Command     []string
	Target      Target
	SignalChild func(syscall.Signal) error
	SignalGroup func(syscall.Signal) error
	Empty       func() bool          // no descendant is left, of the app or of a hook
	Foreign     func(proc.Stat) bool // a child of graceinit that a hook accounts for
	Report      func(Delivery)
	Degraded    func(cause error) // the rules cannot be applied

	openCommandLine sync.Once
	commandLine     *proc.CommandLine

	mutex       sync.Mutex
	stopping    bool
	reaped      map[int]syscall.WaitStatus
	childEnded  bool
	childStatus syscall.WaitStatus
	wakeUp      chan struct{}
}

// Snapshot scans the app's processes.
func (t *Tree) Snapshot() (Snapshot, error) {
	if err := proc.Usable(); err != nil {
		return Snapshot{}, err
	}
	return (&scanner{foreign: t.Foreign}).scan()
}

// Reaped takes in the status of the child or of an orphan. It does not block.
func (t *Tree) Reaped(pid int, status syscall.WaitStatus) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if pid == t.PID && !t.childEnded {
		t.childEnded, t.childStatus = true, status
	} else if t.stopping {
		t.reaped[pid] = status
	}
	select {
	case t.wakeUp <- struct{}{}:
	default:
	}
}

// Kill sends SIGKILL to every descendant, hooks' included. Outside PID 1 one
// that forks meanwhile can escape, so the caller repeats it until none is left.
func (t *Tree) Kill(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	if os.Getpid() == 1 {
		_ = unix.Kill(-1, unix.SIGKILL) // all of this PID namespace, at one stroke
		return
	}
	if t.PID != 0 {
		t.sendToGroup(unix.SIGKILL, Mechanical, "")
	}
	descendants, _ := proc.Descendants()
	if ctx.Err() != nil {
		return // the list may hold an exit hook by now
	}
	for _, stat := range descendants { // parents first, so that none sees its child die
		if !stat.Dead() {
			t.send(&Process{Stat: stat, Name: stat.Comm}, unix.SIGKILL, Mechanical, "")
		}
	}
}

func (t *Tree) send(p *Process, sig syscall.Signal, purpose Purpose, reason string) {
	delivery := Delivery{PID: p.PID, Name: p.Name, Signal: sig, Purpose: purpose, Reason: reason}
	delivery.Workload = !p.wraps() && (!p.placeholder() || p.PID == t.PID)
	delivery.Trap = p.record != nil && p.trap != nil && !p.doomed
	if sig != 0 {
		delivery.Err = p.Signal(sig)
	}
	t.Report(delivery)
}

func (t *Tree) sendToChild(sig syscall.Signal, purpose Purpose, reason string) {
	if err := t.SignalChild(sig); !errors.Is(err, unix.ESRCH) {
		t.Report(Delivery{PID: t.PID, Name: ProgramName(t.Command), Signal: sig, Purpose: purpose, Workload: true, Reason: reason, Err: err})
	}
}

func (t *Tree) sendToGroup(sig syscall.Signal, purpose Purpose, reason string) {
	if err := t.SignalGroup(sig); !errors.Is(err, unix.ESRCH) {
		t.Report(Delivery{PID: -t.PID, Name: "process group", Signal: sig, Purpose: purpose, Workload: true, Reason: reason, Err: err})
	}
}
