package signals

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// The exit code is the script's, unless that only echoes the signal; then it is
// the workloads', failures first. An interrupted batch never reports 0.

// outcome is how a signalled workload ended.
type outcome struct {
	signal     syscall.Signal
	foreground bool
	serves     bool // a server whose output is not the script's result
	forwarded  bool // its own script chose to stop it, and it writes no result
	launcher   bool // only its failure counts
	known      bool
	status     syscall.WaitStatus
}

const terminated = 128 + int(unix.SIGTERM)

func (r *round) countOutcome(p *Process, sig syscall.Signal) {
	if p.Idleness == Endless || p.Idleness == Pausing && (!p.foreground || p.belowTrap()) || isStreamFilter(p.Name) && p.file(0).Kind == proc.Pipe {
		return
	}
	r.outcomes[p.PID] = &outcome{
		signal: sig, foreground: p.foreground,
		serves:    p.server && p.file(1).Kind != proc.Regular,
		forwarded: p.byTrap && !p.writesResult(),
		launcher:  p.Kind == Shell || isLauncher(p.Name) && len(p.Children) > 0,
	}
	r.inOrder = append(r.inOrder, r.outcomes[p.PID])
}

func (r *round) noteOutcomes() { r.NoteEnded(r.Ended) }

// NoteEnded takes in exit statuses by PID.
func (s *Stop) NoteEnded(ended map[int]syscall.WaitStatus) {
	for pid, status := range ended {
		if outcome := s.outcomes[pid]; outcome != nil && !outcome.known {
			outcome.known, outcome.status = true, status
		}
	}
}

// ExitCode is the code to report for a stop in which the child ended with status.
func (s *Stop) ExitCode(status syscall.WaitStatus) int {
	s.NoteEnded(map[int]syscall.WaitStatus{s.child: status})
	_, childIsApp := s.outcomes[s.child]
	forced := status.Signaled() && s.scriptCut // by HUP or KILL, where TERM would not do
	if childIsApp && !status.Signaled() || !echoes(status, s.Signal) && !forced {
		return proc.ExitCode(status)
	}

	var outcomes []*outcome
	for _, outcome := range s.inOrder {
		if outcome.known && outcome.status != 0 && !echoes(outcome.status, outcome.signal) {
			return proc.ExitCode(outcome.status)
		}
		if !outcome.launcher {
			outcomes = append(outcomes, outcome)
		}
	}
	if slices.ContainsFunc(outcomes, func(o *outcome) bool { return o.foreground }) {
		outcomes = slices.DeleteFunc(outcomes, func(o *outcome) bool { return !o.foreground })
	}
	endedByOwnTrap := !s.scriptCut && !status.Signaled()
	for _, outcome := range outcomes {
		switch {
		case outcome.known && outcome.status != 0:
			return proc.ExitCode(outcome.status)
		case !outcome.known, !outcome.serves && (!outcome.forwarded || !endedByOwnTrap):
			return terminated
		}
	}
	switch {
	case len(outcomes) > 0:
		return 0
	case forced:
		return terminated
	}
	return proc.ExitCode(status)
}

// echoes reports a status that says no more than "I was signalled".
func echoes(status syscall.WaitStatus, sig syscall.Signal) bool {
	return proc.ExitCode(status) == 128+int(sig) || proc.ExitCode(status) == terminated
}
