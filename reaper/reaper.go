// Package reaper starts and waits for every process. A second caller of wait
// would steal exit statuses, so nothing else in the program may use os/exec.
package reaper

import (
	"errors"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/disposition"
)

const orphanPause = 20 * time.Millisecond

// Reaper owns all of this process's children.
type Reaper struct {
	exits    chan os.Signal
	onOrphan func(pid int, status syscall.WaitStatus)

	mutex    sync.Mutex // held from fork to registration, and while reaping
	children map[int]*Child
}

// Child is a process that Start started.
type Child struct {
	PID     int
	Exited  chan syscall.WaitStatus // receives once
	Stopped chan syscall.Signal     // the latest job-control stop, if unread
	reaper  *Reaper
}

// New makes this process the parent of every orphan below it. onOrphan is
// called for each one reaped, and must not block or call the Reaper.
func New(onOrphan func(pid int, status syscall.WaitStatus)) (*Reaper, error) {
	r := &Reaper{exits: make(chan os.Signal, 1), onOrphan: onOrphan, children: map[int]*Child{}}
	signal.Notify(r.exits, syscall.SIGCHLD)
	if os.Getpid() == 1 {
		return r, nil
	}
	return r, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// Run reaps for ever.
func (r *Reaper) Run() {
	for {
		if r.reap() > 0 {
			r.reapInBatches()
		} else {
			<-r.exits
		}
	}
}

// Go's handling of one SIGCHLD costs several times the reaping, so while
// orphans keep coming the signal is left at its default, which discards it.
func (r *Reaper) reapInBatches() {
	defer disposition.Swap(unix.SIGCHLD, disposition.Swap(unix.SIGCHLD, disposition.Default))
	for more := true; more; more = r.reap() > 0 {
		time.Sleep(orphanPause)
	}
}

// Start runs a program with no signal blocked.
func (r *Reaper) Start(path string, args []string, attributes *syscall.ProcAttr) (*Child, error) {
	// The child inherits the mask of the thread that forks.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return nil, err
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()
	pid, err := syscall.ForkExec(path, args, attributes)
	if err != nil {
		return nil, err
	}
	child := &Child{PID: pid, Exited: make(chan syscall.WaitStatus, 1), Stopped: make(chan syscall.Signal, 1), reaper: r}
	r.children[pid] = child
	return child, nil
}

// Empty reaps what has exited and reports whether no descendant is left. As
// every orphan comes here, having no child means having no descendant.
func (r *Reaper) Empty() bool {
	r.reap()
	return !hasChild(unix.P_ALL, 0)
}

func hasChild(idType, id int) bool {
	var info unix.Siginfo
	err := unix.Waitid(idType, id, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil)
	return !errors.Is(err, unix.ECHILD)
}

func (r *Reaper) reap() (orphans int) {
	for {
		reaped, orphan := r.reapOne()
		if !reaped {
			return orphans
		}
		if orphan {
			orphans++
		}
	}
}

func (r *Reaper) reapOne() (reaped, orphan bool) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	var status syscall.WaitStatus
	pid, _ := syscall.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED|unix.WALL, nil)
	if pid <= 0 {
		return false, false
	}
	child := r.children[pid]
	switch {
	case child == nil && !status.Stopped():
		r.onOrphan(pid, status)
		return true, true
	case child == nil:
	case status.Stopped():
		select {
		case child.Stopped <- status.StopSignal():
		default:
		}
	default:
		delete(r.children, pid)
		child.Exited <- status
	}
	return true, false
}

// Signal signals the child, unless it has been reaped and its PID is free.
func (c *Child) Signal(sig syscall.Signal) error {
	c.reaper.mutex.Lock()
	defer c.reaper.mutex.Unlock()
	if c.reaper.children[c.PID] != c {
		return unix.ESRCH
	}
	return unix.Kill(c.PID, sig)
}

// SignalGroup signals the process group that the child was started as the
// leader of, as long as the number cannot have passed to a stranger.
func (c *Child) SignalGroup(sig syscall.Signal) error {
	c.reaper.mutex.Lock()
	defer c.reaper.mutex.Unlock()
	if c.reaper.children[c.PID] != c && !hasChild(unix.P_PGID, c.PID) {
		return unix.ESRCH
	}
	return unix.Kill(-c.PID, sig)
}
