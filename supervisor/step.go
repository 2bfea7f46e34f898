package supervisor

import (
	"syscall"
	"time"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/traffic"
)

// Exit codes of graceinit's own.
const (
	Refused    = 125 // bad settings, or a failed start hook
	killedCode = 128 + int(syscall.SIGKILL)
)

const (
	surveyLimit = time.Second
	sweepLimit  = 200 * time.Millisecond
	// Work ends by itself at its deadline; the alarm is for work that is stuck.
	alarmSlack = 50 * time.Millisecond
)

// Begin returns the first state.
func Begin(plan budget.Plan) (State, []Action) {
	return State{Plan: plan}.enter(StartHooks, 0)
}

// Step returns what follows from an event. It reads no clock and makes no system call.
func Step(s State, e Event, now time.Duration) (State, []Action) {
	switch {
	case s.Phase == Done:
	case e.Kind == StopAsked:
		return s.stopAsked(e.Request, now)
	case e.Kind == AppExited && s.Phase >= Running && s.Phase < Stopping:
		return s.appExited(e.Code, now)
	case e.Kind == AllGone && s.Phase >= Stopping && s.Phase <= Killing:
		if s.ExitCode = e.Code; s.Killed && !e.AppsOwn {
			s.ExitCode = killedCode
		}
		return s.enter(ExitHooks, now)
	case e.Kind == WorkDone && e.Phase == s.Phase:
		return s.workDone(e, now)
	case e.Kind == TimeUp && s.Alarm > 0 && now >= s.Alarm:
		return s.timeUp(now)
	}
	return s, nil
}

func (s State) stopAsked(request Request, now time.Duration) (State, []Action) {
	if request.Received == syscall.SIGINT {
		s.Interrupts++
	}
	if s.Request == (Request{}) {
		s.Request = request
	}
	switch {
	case s.Phase < Running:
		s.StopAt, s.ExitCode = now, 128+int(request.Received)
		return s.enter(Sweeping, now)
	case s.Phase == Running:
		s.StopAt, s.Armed = now, s.Plan.Armed
		return s.enter(Unready, now)
	case s.Phase < Stopping && s.Interrupts > 1:
		return s.hurry(now)
	}
	return s, nil
}

func (s State) appExited(code int, now time.Duration) (State, []Action) {
	s.ExitedFirst, s.ExitCode = true, code
	if s.Phase == Running {
		// No platform will end what the app left behind, so this needs no known grace period.
		s.StopAt, s.Armed, s.Hurried = now, true, true
		return s.enter(Unready, now)
	}
	return s.hurry(now)
}

func (s State) hurry(now time.Duration) (State, []Action) {
	s.Hurried = true
	if s.Phase == Unready { // the readiness file must still go
		return s, nil
	}
	return s.enter(Stopping, now)
}

func (s State) workDone(e Event, now time.Duration) (State, []Action) {
	switch {
	case s.Phase < Running && e.Code != 0:
		s.StopAt, s.ExitCode = now, e.Code
		return s.enter(Sweeping, now)
	case s.Phase == Running, s.Phase >= Stopping && s.Phase <= Killing:
		return s, nil // these end with the processes, or with the time
	case e.Plan != nil:
		s.Plan = *e.Plan
	}
	return s.enter(s.Phase+1, now)
}

func (s State) timeUp(now time.Duration) (State, []Action) {
	switch {
	case s.Phase == Stopping && !s.Armed:
		s.Overdue, s.Alarm = true, 0
		return s, []Action{ReportOverdue}
	case s.Phase == Killing && !s.ExitedFirst:
		s.ExitCode = killedCode
	}
	return s.enter(s.Phase+1, now)
}

// enter moves to the first phase from next on that has anything to do.
func (s State) enter(next Phase, now time.Duration) (State, []Action) {
	for s.skips(next, now) {
		next++
	}
	s.Spent[s.Phase] += now - s.Since
	s.Phase, s.Since, s.Deadline, s.Alarm = next, now, 0, 0

	plan := s.Plan
	work := func(action Action, deadline, alarm time.Duration) (State, []Action) {
		s.Deadline, s.Alarm = deadline, alarm
		return s, []Action{action}
	}
	beforeSignal := func(action Action, by time.Duration) (State, []Action) {
		return work(action, s.StopAt+by, s.StopAt+max(min(by+alarmSlack, plan.KillAt), 1))
	}
	killAt := s.StopAt + max(plan.KillAt, 1)
	switch next {
	case StartHooks:
		return work(RunStartHooks, 0, 0)
	case Launching:
		return work(Launch, 0, 0)
	case Unready:
		return beforeSignal(Withdraw, min(surveyLimit, plan.SignalBy))
	case DrainHooks:
		return beforeSignal(RunDrainHooks, plan.DrainBy)
	case Draining:
		return beforeSignal(Drain, plan.DrainBy)
	case StopHooks:
		return beforeSignal(RunStopHooks, plan.SignalBy)
	case Stopping:
		s.SignalAt = now
		if s.Armed {
			return work(StopWorkload, killAt, s.StopAt+max(plan.DiagnoseAt, 1))
		}
		return work(StopWorkload, killAt, killAt)
	case KillHooks:
		s.Overdue = true
		return work(RunKillHooks, killAt, killAt)
	case Killing:
		s.Killed = true
		return work(Kill, now+plan.KillWait, now+plan.KillWait)
	case ExitHooks:
		deadline := max(killAt, now) + plan.ExitReserve
		return work(RunExitHooks, deadline, deadline+alarmSlack)
	case Sweeping:
		return work(Sweep, now+sweepLimit, now+sweepLimit)
	case Running, Done:
	}
	return s, nil
}

func (s State) skips(phase Phase, now time.Duration) bool {
	none := func(event hooks.Event) bool { return len(s.Plan.Hooks[event]) == 0 }
	switch phase {
	case StartHooks:
		return none(hooks.OnStart)
	case DrainHooks:
		return s.Hurried || none(hooks.OnDrain)
	case Draining:
		return s.Hurried || s.Plan.Drain.Mode == traffic.Off || now >= s.StopAt+s.Plan.DrainBy
	case StopHooks:
		return s.Hurried || none(hooks.OnStop)
	case ExitHooks:
		return none(hooks.OnExit)
	default:
		return false
	}
}
