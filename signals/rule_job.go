package signals

import (
	"slices"
)

// Under a trapping shell, whatever is no server and no placeholder is a job, and
// may finish. Only when SIGKILL is coming is a job that catches the signal given
// it, after patience; and then the script is killed, so that it cannot commit.

func (r *round) isJob(p *Process) bool {
	return !p.server && some(heads([]*Process{p}), func(head *Process) bool { return !head.placeholder() && !r.fedByOthers(head) })
}

// lastCall reports that SIGKILL is coming and two thirds of the time have gone.
func (r *round) lastCall() bool { return r.Armed && r.now > 2*r.Patience }

// mustEnd reports a trapping shell that must be treated as one with no trap.
func (r *round) mustEnd(shell *Process, front []*Process, role role) bool {
	t := shell.trap
	if !t.seen {
		return false
	}
	if role == working && !t.jobNoted {
		t.jobNoted = true
		r.act(Note, front[0], 0, "the script traps the signal, so this job may finish")
	}
	return r.startedApp(shell) || role == working && (r.overran(front) || r.starvesServer(shell, front)) ||
		role == noCommand && t.handedOver && r.overran(r.backgroundJobs(shell))
}

// startedApp reports a script that has gone on to start the app, or to restart
// it. A worker cannot be told from the trap's own command, until the last call.
func (r *round) startedApp(shell *Process) bool {
	return slices.ContainsFunc(shell.Children, func(child *Process) bool {
		serves := child.server && !shell.HasSocket // or every command inherits its listener
		return shell.trap.started(child) &&
			(serves || r.lastCall() && child.startedInBackground() && child.Kind == Program && child.Handles(r.signalFor(child)))
	})
}

func (r *round) backgroundJobs(shell *Process) []*Process {
	return slices.DeleteFunc(slices.Clone(shell.Children), func(child *Process) bool { return child.released || shell.trap.started(child) })
}

// overran reports jobs that are better asked to stop now than killed later. One
// that is writing a result file is plainly no long-lived worker, and gets longer.
func (r *round) overran(jobs []*Process) bool {
	due := r.Armed && r.now > r.Patience
	if slices.ContainsFunc(jobs, (*Process).writesResult) {
		due = r.lastCall()
	}
	return due && some(heads(jobs), func(job *Process) bool { return job.Handles(r.signalFor(job)) && !r.fedByOthers(job) })
}

// starvesServer reports a script in front that only sleeps, such as a watchdog's
// loop, while a server behind it waits for a trap that will never run.
func (r *round) starvesServer(shell *Process, front []*Process) bool {
	onlySleeps := front[0].wraps() && some(heads(front), (*Process).placeholder) && !slices.ContainsFunc(front, r.isJob)
	return r.Armed && r.now > r.Patience && onlySleeps &&
		slices.ContainsFunc(r.backgroundJobs(shell), func(child *Process) bool { return child.server })
}
