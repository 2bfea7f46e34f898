package signals

import (
	"iter"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// Snapshot is the app's processes at one moment, without those of hooks.
type Snapshot struct {
	Roots  []*Process                 // the child and the orphans
	Ended  map[int]syscall.WaitStatus // by PID: zombies, and orphans reaped since the last one
	Unread map[proc.Node]int          // bytes in each pipe that graceinit holds open
}

// Process is one live process.
type Process struct {
	proc.Stat
	proc.Status
	Name        string
	Kind        Kind
	Idleness    Idleness
	Interactive bool
	Files       []proc.File // without sockets; graceinit's own pipes and files are OtherFile
	HasSocket   bool
	Listens     bool
	Above       *Process
	Children    []*Process // oldest first

	*record // what a Stop remembers of it
}

// All yields every process, parents first.
func (s Snapshot) All() iter.Seq[*Process] {
	return walk(s.Roots, func(*Process) bool { return true })
}

// Workloads yields the first process down each branch that is no wrapper.
func (s Snapshot) Workloads() iter.Seq[*Process] { return heads(s.Roots) }

func walk(from []*Process, descend func(*Process) bool) iter.Seq[*Process] {
	var visit func([]*Process, func(*Process) bool) bool
	visit = func(siblings []*Process, yield func(*Process) bool) bool {
		for i, p := range siblings {
			if i%256 == 255 {
				runtime.Gosched() // a pass over thousands must not hold up a deadline
			}
			if !yield(p) || descend(p) && !visit(p.Children, yield) {
				return false
			}
		}
		return true
	}
	return func(yield func(*Process) bool) { visit(from, yield) }
}

func heads(from []*Process) iter.Seq[*Process] {
	return func(yield func(*Process) bool) {
		for p := range walk(from, (*Process).lookedThrough) {
			if !p.wraps() && !yield(p) {
				return
			}
		}
	}
}

func some(processes iter.Seq[*Process], matches func(*Process) bool) bool {
	for p := range processes {
		if matches(p) {
			return true
		}
	}
	return false
}

// branch yields p and all below it.
func (p *Process) branch() iter.Seq[*Process] { return Snapshot{Roots: []*Process{p}}.All() }

func (p *Process) within(ancestor *Process) bool {
	for p != nil && p != ancestor {
		p = p.Above
	}
	return p != nil
}

func (p *Process) wraps() bool { return p.Kind == Shell || p.Kind == Relay }

// `app & exec tail -f log` leaves the app below a placeholder.
func (p *Process) lookedThrough() bool { return p.wraps() || p.placeholder() }

func (p *Process) placeholder() bool { return p.Idleness != NotIdle }

// controlsJobs reports `set -m`, which gives each command a process group. Such
// a shell takes a stopped child for a finished one. timeout makes its own group.
func (p *Process) controlsJobs() bool {
	return p.Kind == Shell && slices.ContainsFunc(p.Children, func(child *Process) bool {
		return child.Group != p.Group && child.Session == p.Session && child.Name != "timeout"
	})
}

// writesResult reports stdout sent to a file with >, where a log would have >>.
func (p *Process) writesResult() bool { return p.file(1).Kind == proc.Regular && !p.file(1).Appends }

// catchesEverything reports bash with an EXIT trap, or ksh. They catch every
// fatal signal only to die of it, which hides whether a real trap is set.
func (p *Process) catchesEverything() bool {
	return p.Caught.Has(unix.SIGVTALRM) && p.Caught.Has(unix.SIGXCPU)
}

// gracefulSignal is 0 for a namesake that does not catch it, like busybox httpd.
func (p *Process) gracefulSignal() syscall.Signal {
	if sig := GracefulSignal(p.Name); p.Handles(sig) {
		return sig
	}
	return 0
}

func (p *Process) file(fd int) proc.File {
	for _, file := range p.Files {
		if file.FD == fd {
			return file
		}
	}
	return proc.File{}
}

func (p *Process) writesTo(pipe proc.Node) bool {
	return slices.ContainsFunc(p.Files, func(file proc.File) bool { return file.Writes && file.Node == pipe })
}

func (p *Process) outputPipes() []proc.File {
	return p.pipesWhere(func(file proc.File) bool { return file.Writes })
}

func (p *Process) inputPipes() []proc.File {
	return p.pipesWhere(func(file proc.File) bool { return file.Reads && !p.writesTo(file.Node) })
}

func (p *Process) pipesWhere(matches func(proc.File) bool) (pipes []proc.File) {
	for _, file := range p.Files {
		if file.Kind == proc.Pipe && matches(file) {
			pipes = append(pipes, file)
		}
	}
	return pipes
}

// startedInBackground reports a process started with &. POSIX has the shell
// give it /dev/null as stdin and make it ignore INT and QUIT. Apps undo the
// second and scripts the first, so both are tested.
func (p *Process) startedInBackground() bool {
	above := p.Above
	readsNothing := func(p *Process) bool { return p.file(0).Kind == proc.Null && !p.file(0).Writes }
	ignoresInterrupt := p.Ignored.Has(unix.SIGINT) && !above.Ignored.Has(unix.SIGINT)
	switch {
	case above.placeholder():
		return true
	case ignoresInterrupt && (p.Ignored.Has(unix.SIGQUIT) || readsNothing(p)):
		return true
	case readsNothing(p) && !readsNothing(above):
		// With INT left at its default this is `job </dev/null` in the foreground.
		return p.wraps() || (p.Caught | p.Ignored).Has(unix.SIGINT)
	}
	return p.passedOver
}

// hasYoungerSibling reports a process that its shell did not wait for: a shell
// starts nothing while it waits for a pipeline's last command.
func (p *Process) hasYoungerSibling() bool {
	above := p.Above
	// Between fork and exec the pipe is not yet its stdout.
	inPipeline := slices.ContainsFunc(p.outputPipes(), func(pipe proc.File) bool { return pipe.FD <= 2 || p.wraps() })
	return above.Kind == Shell && p != above.Children[len(above.Children)-1] && !inPipeline
}
