package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/rs/zerolog"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/diagnose"
	"github.com/graceinit/graceinit/internal/traffic"
	"github.com/graceinit/graceinit/signals"
)

// This file words the log lines of a stop. docs/log.md lists their events.

// A tree of thousands would push every other line out of the log.
const mostLinesPerEvent = 20

func (s *Supervisor) note(change func(*Account)) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change(&s.account)
}

// trouble keeps a line for the termination log.
func (s *Supervisor) trouble(text string) string {
	s.note(func(account *Account) { account.Troubles = append(account.Troubles, text) })
	return text
}

func (s *Supervisor) firstTime(text string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.said[text] || len(s.said) > 5*mostLinesPerEvent {
		return false
	}
	s.said[text] = true
	return true
}

func (s *Supervisor) warnOfBudget(plan budget.Plan) {
	for _, warning := range plan.Warnings {
		if s.firstTime(warning) {
			s.Log.Warn("budget").Float64("recommended_grace_s", plan.Recommended.Seconds()).Msg(warning)
		}
	}
}

func (s *Supervisor) sayStopBegan(state State, plan budget.Plan) {
	text := "received " + signals.Name(state.Request.Received) + "; stopping"
	if s.flipsReadiness() {
		text += ", no longer ready"
	}
	if plan.Drain.Mode != traffic.Off {
		text += "; drain " + plan.DrainSpan()
	}
	if state.Armed {
		text += "; SIGKILL in " + budget.Seconds(plan.KillAt)
	}
	s.Log.Info("stopping").Str("signal", signals.Name(state.Request.Received)).Str("platform", plan.Platform.Name).
		Int64("kill_at_ms", plan.KillAt.Milliseconds()).Bool("kill_armed", state.Armed).Msg(text)
}

func (s *Supervisor) sayHookEnded(event hooks.Event, hook hooks.Hook, took time.Duration, err error) {
	level, text := zerolog.InfoLevel, fmt.Sprintf("%s (%s) ", hook.Name, hook)
	switch {
	case errors.Is(err, context.Canceled):
		text += "was cut short, as its step is over"
	case err != nil && event == hooks.OnStart:
		s.Log.Refuse(fmt.Errorf("GRACEINIT_%sfailed, so the app is not started: %w", text, err))
		return
	case err != nil:
		level, text = zerolog.WarnLevel, s.trouble(text+"failed: "+err.Error())
		s.note(func(account *Account) { account.FailedHooks = append(account.FailedHooks, text) })
	case event == hooks.OnStart, !s.stopAsked.Load():
		level, text = zerolog.DebugLevel, text+"succeeded"
	default:
		text += "succeeded in " + budget.Seconds(took)
	}
	s.Log.At(level, "hook").Str("hook", hook.Name).Bool("ok", err == nil).Int64("took_ms", took.Milliseconds()).Msg(text)
}

func (s *Supervisor) sayDrainIsBlind(cause error, limits traffic.Limits) {
	s.Log.Warn("drain_fallback").Msg(fmt.Sprintf("traffic cannot be watched, so the drain is a fixed wait of %s: %v",
		budget.Seconds(limits.Least), cause))
}

func (s *Supervisor) sayDrained(state State, result traffic.Result) {
	level, text := zerolog.InfoLevel, "drained for "+budget.Seconds(result.Took)+": "+result.Reason.Explained()
	lastRequest := state.Since - state.StopAt + result.Arrived
	if result.BusyTicks > 0 {
		text += "; the last request came " + budget.Seconds(lastRequest) + " after the signal"
	}
	advice := state.Plan.DrainRemedy(result.Reason)
	if advice != "" {
		text += "; " + advice
	}
	if result.Reason == traffic.Arriving {
		level, text = zerolog.WarnLevel, s.trouble(text)
	}
	s.note(func(account *Account) {
		account.Drain, account.LastRequest, account.DrainAdvice = &result, lastRequest, advice
	})
	s.Log.At(level, "drained").Str("reason", string(result.Reason)).Int64("took_ms", result.Took.Milliseconds()).Msg(text)
}

func (s *Supervisor) sayDelivered(d signals.Delivery) {
	if d.Err == nil && d.Purpose != signals.Stopping && s.LogLevel > zerolog.DebugLevel {
		return
	}
	who := fmt.Sprintf("%s (pid %d)", d.Name, d.PID)
	if d.PID < 0 {
		who = fmt.Sprintf("process group %d", -d.PID)
	}
	level, event, text := zerolog.DebugLevel, "signal", "sent "+signals.Name(d.Signal)+" to "+who
	if d.Signal == 0 {
		text = "left " + who + " alone"
	}
	if d.Reason != "" {
		text += ": " + d.Reason
	}
	switch {
	case d.Err != nil:
		level, event, text = zerolog.WarnLevel, "signal_refused", fmt.Sprintf("could not send %s to %s: %v", signals.Name(d.Signal), who, d.Err)
		if errors.Is(d.Err, fs.ErrPermission) {
			text += "; it runs as another user, so graceinit needs that user or CAP_KILL"
		}
		if !s.firstTime(text) {
			return
		}
		if d.Purpose == signals.Stopping {
			s.trouble(text)
		}
	case d.Purpose == signals.Stopping:
		s.note(func(account *Account) {
			if account.Signalled++; account.Signalled <= mostLinesPerEvent {
				level, account.Deliveries = zerolog.InfoLevel, append(account.Deliveries, d)
			}
		})
	}
	line := s.Log.At(level, event).Int("pid", d.PID).Str("process", d.Name)
	if d.Signal != 0 {
		line.Str("signal", signals.Name(d.Signal))
	}
	line.Msg(text)
}

func (s *Supervisor) sayDegraded(cause error) {
	s.Log.Warn("degraded").Msg(fmt.Sprintf("the workload cannot be told from its start script, so the process group is signalled: %v", cause))
}

func (s *Supervisor) sayOverdue(state State) {
	plan := state.Plan
	text := fmt.Sprintf("the app has not stopped %s after its signal", budget.Seconds(time.Since(s.loop.start)-state.SignalAt))
	switch {
	case state.ExitedFirst:
		text = "the app has exited, but what it left behind has not stopped; SIGKILL follows"
	case state.Armed:
		text += "; SIGKILL follows at " + budget.Seconds(plan.KillAt)
	default:
		text += fmt.Sprintf("; the grace period of %s is only assumed, so the kill is left to the platform; set GRACEINIT_GRACE_PERIOD to the real one",
			budget.Seconds(plan.Grace))
	}
	s.Log.Warn("overdue").Bool("kill_armed", state.Armed).Msg(s.trouble(text))
}

func (s *Supervisor) sayLeft(left, dumped []*signals.Process) {
	for _, p := range left[:min(len(left), mostLinesPerEvent)] {
		s.Log.Warn("process_left").Int("pid", p.PID).Str("process", p.Name).Str("state", p.StateName()).Msg(s.trouble(diagnose.Leftover(p)))
	}
	if more := len(left) - mostLinesPerEvent; more > 0 {
		s.Log.Warn("process_left").Int("more", more).Msg(fmt.Sprintf("and %d more processes", more))
	}
	for _, p := range dumped {
		s.Log.Warn("thread_dump").Int("pid", p.PID).Msg(fmt.Sprintf("asked the JVM (pid %d) for a thread dump, which it prints on its stdout", p.PID))
	}
}

func (s *Supervisor) sayConnections(c diagnose.Connections) {
	s.Log.Warn("connections_left").Uint16("port", c.Port).Int("open", c.Open).Int("old", c.Old).
		Int64("oldest_ms", c.Oldest.Milliseconds()).Msg(s.trouble(c.String()))
}

func (s *Supervisor) sayKilled() {
	s.Log.Error("kill").Msg("time is up: sent SIGKILL to every process")
}
