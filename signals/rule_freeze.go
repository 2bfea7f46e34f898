package signals

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Scripts are frozen before anything is signalled, and ended once their
// children are gone. So a script with no trap runs no further line: no restart,
// no app after a killed migration, no `mv` of half a file.

const (
	// A shell waiting on vfork, or one that may not be signalled, never shows as stopped.
	freezeWait = 100 * time.Millisecond
	// A tree that keeps forking shells must not put off the signal.
	freezeWaitForAll = 500 * time.Millisecond
	// A wrapper that was let go and is still here gets KILL.
	endWait = 3 * time.Second
)

func (r *round) visitScript(script *Process) {
	if script.ended {
		r.moving = true
		if r.waited(script) > endWait {
			script.ended, script.doomed = false, true
		}
		return
	}
	r.toFreeze[script] = true
	for _, child := range script.Children {
		r.visit(child)
	}
	// After `exec > >(tee log)`, tee waits for the shell and not the reverse.
	if !slices.ContainsFunc(script.Children, func(child *Process) bool { return !readsFrom(child, script) }) {
		r.moving = true
		r.onceFrozen = append(r.onceFrozen, func() { r.end(script) })
	}
}

func (r *round) end(script *Process) {
	script.ended, script.due = true, false
	delete(r.toFreeze, script)
	r.cutOutputs(script, script)
	switch {
	case script.Kind == Relay && !script.doomed:
		return // it only passes on the status; on TERM, su would sleep for 2 s
	case script.doomed:
		r.act(Send, script, unix.SIGKILL, "the script must not go on after its command was cut short")
	case script.Blocked.Has(unix.SIGTERM): // it would first finish a fork
		r.act(Send, script, unix.SIGKILL, "the script's commands have ended, and it blocks TERM")
	case script.Interactive:
		r.act(Send, script, unix.SIGHUP, "an interactive shell ignores TERM")
	default:
		r.act(Send, script, unix.SIGTERM, "the script's commands have ended")
	}
	r.scriptCut = true
}

// freeze stops the chosen processes from the top down, so that no parent sees
// its child stop, and reports whether the snapshot shows them all at rest.
func (r *round) freeze() (atRest bool) {
	atRest = !r.torn
	for p := range r.All() {
		if !r.toFreeze[p] {
			continue
		}
		if !p.frozen || p.seenStopped && !p.Stopped() { // or someone continued it
			p.frozen, p.frozenAt = true, r.now
			r.act(Freeze, p, unix.SIGSTOP, "")
		}
		p.seenStopped = p.Stopped()
		atRest = atRest && (p.Stopped() || r.now-p.frozenAt > freezeWait)
	}
	if r.rounds == 1 {
		r.lastActed = r.now
	}
	if !atRest && (r.now-r.lastActed < freezeWaitForAll || r.rounds == 1) {
		return false
	}
	r.lastActed = r.now
	return true
}

// thaw continues, from the bottom up, every other process that is stopped,
// whoever stopped it: a stopped process cannot act on its signal.
func (r *round) thaw() {
	first := len(r.actions)
	for p := range r.All() {
		if !r.toFreeze[p] && (p.frozen || p.Stopped()) {
			p.frozen, p.seenStopped = false, false
			r.act(Thaw, p, unix.SIGCONT, "")
		}
	}
	slices.Reverse(r.actions[first:])
}
