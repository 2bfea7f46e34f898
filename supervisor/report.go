package supervisor

import (
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/diagnose"
	"github.com/graceinit/graceinit/internal/logging"
	"github.com/graceinit/graceinit/internal/traffic"
	"github.com/graceinit/graceinit/signals"
)

// Account is what the work of a stop found.
type Account struct {
	Drain       *traffic.Result // nil if there was none
	LastRequest time.Duration   // from the stop signal
	DrainAdvice string
	Signalled   int
	Deliveries  []signals.Delivery // the first of them
	FailedHooks []string
	Troubles    []string
}

// Report is how the app's life ended.
type Report struct {
	State
	Account
	Started bool
	Total   time.Duration // of the stop
}

// StopPhases are those whose time is reported.
var StopPhases = [...]Phase{Unready, DrainHooks, Draining, StopHooks, Stopping, KillHooks, Killing, ExitHooks}

func (s *Supervisor) exitCode(state State) int {
	if s.tree.Load() != nil && slices.Contains(s.SuccessCodes, state.ExitCode) {
		return 0
	}
	return state.ExitCode
}

func (s *Supervisor) report(state State) Report {
	r := Report{State: state, Started: s.tree.Load() != nil, Total: state.Since - state.StopAt}
	r.ExitCode = s.exitCode(state)
	s.note(func(account *Account) { r.Account = *account })
	if state.Request == (Request{}) && r.Signalled == 0 && !r.Overdue { // the app simply exited
		return r
	}

	level, text := zerolog.InfoLevel, fmt.Sprintf("stopped in %s with exit code %d", budget.Seconds(r.Total), r.ExitCode)
	if !r.Started {
		text += "; the app was never started"
	}
	if r.Killed {
		level, text = zerolog.ErrorLevel, text+", after SIGKILL"
		if !s.reaper.Empty() {
			text += "; some processes outlived it"
		}
	}
	line := s.Log.Last(level, "stopped").Int64("total_ms", r.Total.Milliseconds()).Int("exit_code", r.ExitCode).Bool("killed", r.Killed)
	for _, phase := range StopPhases {
		line.Int64(phase.String()+"_ms", r.Spent[phase].Milliseconds())
	}
	if r.Drain != nil {
		line.Str("drain_end", string(r.Drain.Reason))
		if r.Drain.BusyTicks > 0 {
			line.Int64("last_request_ms", r.LastRequest.Milliseconds())
		}
		if r.DrainAdvice != "" {
			line.Str("drain_advice", r.DrainAdvice)
		}
	}
	line.Msg(text)
	if r.Killed || len(r.Troubles) > 0 {
		s.note(func(account *Account) { account.Troubles = append([]string{text}, account.Troubles...) })
		s.writeAccountBriefly()
	}
	return r
}

func (s *Supervisor) writeAccount() {
	if s.OnPhase != nil { // a rehearsal is not the container's end
		return
	}
	s.writingAccount.Lock() // so that an earlier account cannot overwrite a later one
	defer s.writingAccount.Unlock()
	var lines []string
	s.note(func(account *Account) {
		for _, line := range account.Troubles {
			lines = append(lines, logging.Printable(line))
		}
	})
	diagnose.WriteAccount(diagnose.TerminationLog, lines)
}

// The file is a mount from the node, and may hang.
func (s *Supervisor) writeAccountBriefly() {
	done := make(chan bool, 1)
	go func() { done <- s.survive("termination log", s.writeAccount) }()
	select {
	case <-done:
	case <-time.After(100 * time.Millisecond):
	}
}
