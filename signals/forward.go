package signals

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// Recipients chooses who gets a signal that does not begin a stop: a shell that
// traps it, or else the workloads. Those that handle it come before those that
// it would kill, and foreground before background. Shells with no trap, log
// pipes and placeholders never get it.
func Recipients(snapshot Snapshot, child int, sig syscall.Signal) []*Process {
	r := survey(snapshot, child)
	trapsIt := func(p *Process) bool {
		return p.Kind == Shell && (p.Interactive || p.Caught.Has(sig) && sig != unix.SIGINT && !p.catchesEverything())
	}
	logs := func(p *Process) bool {
		return !p.server && r.fedBy(p, func(writer *Process) bool {
			return !writer.within(p) && (!writer.placeholder() || !p.Handles(sig))
		})
	}

	var best []*Process
	bestScore := -1
	for p := range walk(r.Roots, func(p *Process) bool { return p.lookedThrough() && !trapsIt(p) && !logs(p) }) {
		if logs(p) || p.lookedThrough() && !trapsIt(p) && (p.wraps() || p.PID != child || len(p.Children) > 0) {
			continue
		}
		score := preference(p.Handles(sig), p)
		if score > bestScore {
			best, bestScore = nil, score
		}
		if score == bestScore {
			best = append(best, p)
		}
	}
	return best
}

// MainWorkload returns the PID that people would call the app's: a server before
// a worker, and foreground before background. It is 0 if there is none.
func MainWorkload(snapshot Snapshot, child int) (pid int) {
	r := survey(snapshot, child)
	best := -1
	for p := range snapshot.Workloads() {
		if score := preference(p.server, p); score > best && !p.placeholder() && (p.server || !r.fedByOthers(p)) {
			pid, best = p.PID, score
		}
	}
	return pid
}

// survey readies a snapshot for questions outside a stop.
func survey(snapshot Snapshot, child int) *round {
	r := &round{Stop: NewStop(child, Terms{}), Snapshot: snapshot}
	r.remember()
	r.indexFiles()
	return r
}

func preference(fits bool, p *Process) (score int) {
	if fits {
		score += 2
	}
	if p.foreground {
		score++
	}
	return score
}

// Forward passes on a signal that does not begin a stop.
func (t *Tree) Forward(sig syscall.Signal) {
	switch {
	case sig == unix.SIGCONT:
		t.resume()
	case t.Target == Group:
		t.sendToGroup(sig, Forwarded, "")
	case t.Target == Child, t.Target == Auto && t.childIsApp():
		t.sendToChild(sig, Forwarded, "")
	default:
		snapshot, err := t.Snapshot()
		if err != nil {
			t.sendToChild(sig, Forwarded, "")
			return
		}
		recipients := slices.Collect(snapshot.All())
		if t.Target == Auto {
			recipients = Recipients(snapshot, t.PID, sig)
		}
		for _, p := range recipients {
			t.send(p, sig, Forwarded, "")
		}
	}
}

// resume continues the whole job, as Ctrl-Z stopped it. During a stop that
// would thaw frozen scripts, and the stop continues the rest by itself.
func (t *Tree) resume() {
	t.mutex.Lock()
	stopping := t.stopping
	t.mutex.Unlock()
	if !stopping {
		t.sendToGroup(unix.SIGCONT, Forwarded, "")
	}
}

// childIsApp costs one read, where a scan would cost dozens.
func (t *Tree) childIsApp() bool { return isApp(t.childName()) }

func isApp(name string) bool {
	return name != "" && KindOf(name) == Program && !mayBeIdle(name)
}

func (t *Tree) childName() string {
	t.openCommandLine.Do(func() {
		if commandLine, err := proc.OpenCommandLine(t.PID); err == nil {
			t.commandLine = &commandLine
		}
	})
	if t.commandLine == nil {
		return ""
	}
	return ProgramName(t.commandLine.Args())
}

// StopsOn reports whether sig is the graceful stop signal of a workload, which
// is what an image's STOPSIGNAL sends.
func (t *Tree) StopsOn(sig syscall.Signal) bool {
	if sig != unix.SIGQUIT && sig != unix.SIGWINCH && sig != unix.SIGUSR1 {
		return false
	}
	if name := t.childName(); isApp(name) && GracefulSignal(name) != sig {
		return false
	}
	snapshot, _ := t.Snapshot() // empty without /proc
	// Beside a JVM in front, nginx is a sidecar and QUIT asks for a thread dump.
	main, recipients := MainWorkload(snapshot, t.PID), Recipients(snapshot, t.PID, sig)
	if some(snapshot.Workloads(), func(p *Process) bool {
		return p.gracefulSignal() == sig && (p.PID == main || slices.Contains(recipients, p))
	}) {
		return true
	}
	// `docker-entrypoint.sh nginx`, before it has come to the exec.
	return !t.childIsApp() && NamesServer(t.Command, sig)
}

// NamesServer reports whether a command line mentions a server that stops on sig.
func NamesServer(command []string, sig syscall.Signal) bool {
	return slices.ContainsFunc(command[:min(len(command), 3)], func(arg string) bool {
		return GracefulSignal(ProgramName([]string{arg})) == sig
	})
}
