package signals

import (
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// After an action the next round comes at once; then the pause doubles.
const (
	shortestPause = time.Millisecond
	longestPause  = 16 * time.Millisecond
	scanAttempts  = 3
)

// Outcome is how a stop ended.
type Outcome struct {
	ExitCode int
	AppsOwn  bool // the child was the app, and the code is the one it exited with
}

// stopper carries out one stop.
type stopper struct {
	*Tree
	stop    *Stop
	scan    func() (Snapshot, error)
	start   time.Time
	frozen  map[proc.ID]*Process
	held    map[proc.Node]proc.PipeEnd
	told    bool // a workload has had its signal
	blunt   bool // the rules are not in use
	blind   bool // nor is /proc
	swept   bool
	failure syscall.WaitStatus // the first among the orphans

	failedScans, emptyScans int
}

// Stop signals the app and returns once all of its processes have gone.
func (t *Tree) Stop(terms Terms) Outcome {
	return t.stopWith(terms, (&scanner{foreign: t.Foreign}).scan, proc.Usable)
}

// StopUnseen is Stop without /proc.
func (t *Tree) StopUnseen(terms Terms, cause error) Outcome {
	return t.stopWith(terms, nil, func() error { return cause })
}

func (t *Tree) stopWith(terms Terms, scan func() (Snapshot, error), usable func() error) Outcome {
	t.mutex.Lock()
	t.stopping, t.reaped, t.wakeUp = true, map[int]syscall.WaitStatus{}, make(chan struct{}, 1)
	exitedFirst, firstStatus := t.childEnded, t.childStatus
	t.mutex.Unlock()
	if exitedFirst && t.Empty() {
		return Outcome{proc.ExitCode(firstStatus), true}
	}

	s := &stopper{
		Tree: t, stop: NewStop(t.PID, terms), scan: scan, start: time.Now(),
		frozen: map[proc.ID]*Process{}, held: map[proc.Node]proc.PipeEnd{},
	}
	defer s.letGo()
	if err := usable(); err != nil {
		s.fallBack(err)
	} else if t.Target != Auto && !exitedFirst {
		s.signalTarget()
	}
	status := s.run()
	switch {
	case exitedFirst:
		return Outcome{proc.ExitCode(firstStatus), true}
	case s.blunt && echoes(status, terms.Signal) && s.failure != 0:
		return Outcome{ExitCode: proc.ExitCode(s.failure)}
	case s.blunt:
		return Outcome{ExitCode: proc.ExitCode(status)}
	}
	_, childIsApp := s.stop.outcomes[t.PID]
	return Outcome{s.stop.ExitCode(status), childIsApp && !status.Signaled()}
}

func (s *stopper) run() syscall.WaitStatus {
	for pause := shortestPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		if s.round() {
			pause = shortestPause
		} else {
			pause = max(pause, min(time.Since(began), time.Second)) // at most half a core, however large the tree
		}
		// One scan can miss a process that forks and exits under it; wait4 cannot,
		// but it also counts what hooks left behind.
		gone := s.Empty() || s.emptyScans > 1
		if status, ended := s.takeReaped(); ended && gone {
			return status
		}
		select {
		case <-s.wakeUp:
			pause = shortestPause
		case <-time.After(pause):
		}
	}
}

func (s *stopper) takeReaped() (child syscall.WaitStatus, ended bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.stop.NoteEnded(s.reaped)
	for _, status := range s.reaped {
		if s.failure == 0 && !status.Signaled() && !echoes(status, s.stop.Signal) {
			s.failure = status
		}
	}
	clear(s.reaped)
	return s.childStatus, s.childEnded
}

func (s *stopper) round() (acted bool) {
	defer func() {
		if cause := recover(); cause != nil {
			s.fallBack(fmt.Errorf("panic: %v", cause))
		}
	}()
	if s.blind {
		s.sweep()
		return false
	}
	snapshot, err := s.scan()
	if err != nil {
		if s.failedScans++; s.failedScans == scanAttempts {
			s.fallBack(err)
		}
		return false
	}
	s.failedScans = 0
	if s.emptyScans++; len(snapshot.Roots) > 0 {
		s.emptyScans = 0
	}
	if s.blunt {
		return false
	}
	snapshot.Unread = make(map[proc.Node]int, len(s.held))
	for node, end := range s.held {
		snapshot.Unread[node] = end.Unread()
	}
	actions := s.stop.Decide(snapshot, time.Since(s.start))
	for _, action := range actions {
		s.perform(action)
	}
	return len(actions) > 0
}

func (s *stopper) perform(action Action) {
	p := action.Process
	switch action.Verb {
	case Freeze:
		s.frozen[p.ID] = p
		s.send(p, action.Signal, Mechanical, "")
	case Thaw:
		delete(s.frozen, p.ID)
		s.send(p, action.Signal, Mechanical, "")
	case Send, Note:
		s.told = s.told || p.signalled
		s.send(p, action.Signal, Stopping, action.Reason)
	case HoldPipe:
		if end, err := proc.OpenPipeEnd(p.PID, action.File); err == nil {
			s.held[action.File.Node] = end
		}
	case ReleasePipe:
		s.held[action.File.Node].Close()
		delete(s.held, action.File.Node)
	}
}

func (s *stopper) letGo() {
	for _, p := range s.frozen {
		s.perform(Action{Verb: Thaw, Process: p, Signal: unix.SIGCONT})
	}
	for node := range s.held {
		s.perform(Action{Verb: ReleasePipe, File: proc.File{Node: node}})
	}
}
