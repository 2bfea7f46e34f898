// Package budget divides a grace period among the phases of a stop.
package budget

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/platform"
	"github.com/graceinit/graceinit/internal/spring"
	"github.com/graceinit/graceinit/internal/traffic"
)

// Settings are the user's. A nil duration was not stated.
type Settings struct {
	Grace, PreStop, AppTimeout, Margin *time.Duration

	Drain              traffic.Mode
	DrainFor           time.Duration // with traffic.Fixed
	DrainMin, DrainMax *time.Duration
	Hooks              [hooks.Events][]hooks.Hook
}

// Input is all that a Plan follows from.
type Input struct {
	Settings
	Platform   platform.Platform
	Spring     spring.Estimate
	Listens    bool // the workload has a port
	WantsDrain bool // a readiness flip or DRAIN_PORTS is set
}

// Plan is the budget. Moments count from the stop signal.
type Plan struct {
	Input
	Grace, PreStop, Margin, AppTimeout time.Duration

	Armed       bool          // the grace period is known, so graceinit may kill
	DrainBy     time.Duration // the ON_DRAIN hooks and the drain end by then
	SignalBy    time.Duration // and the ON_STOP hooks by then: the window, but for a guess
	Window      time.Duration
	DiagnoseAt  time.Duration // when an armed stop starts to say who is left
	KillAt      time.Duration
	KillWait    time.Duration // for the killed to go
	ExitReserve time.Duration
	Drain       traffic.Limits

	Fits        bool
	Recommended time.Duration
	Warnings    []string

	needed, available time.Duration // before the kill, by what was stated and by the grace period
}

const (
	leastDrain       = 5 * time.Second  // what a preStop sleep is commonly given
	oldTrafficLimit  = 15 * time.Second // clients that kube-proxy pinned never leave
	leastWindow      = 5 * time.Second
	widestMargin     = 2 * time.Second
	recommendedSlack = 5 * time.Second
	diagnosisTime    = 500 * time.Millisecond // for a thread dump to be printed
)

// Compute makes the plan.
func Compute(in Input) Plan {
	grace, armed := in.Platform.Grace, in.Platform.Fixed || in.Platform == platform.None
	if in.Grace != nil {
		grace, armed = *in.Grace, true
	} else if spent := in.Spent(grace); spent >= grace {
		grace, armed = grace+spent, in.Platform == platform.None // the default cannot be the real one
	}
	plan := divide(in, grace, armed)
	recommended := recommend(plan)
	if in.Grace == nil && in.Platform == platform.None && recommended > grace {
		plan = divide(in, recommended, armed)
	}
	plan.Recommended = recommended
	plan.Warnings = append([]string{}, in.Spring.Warnings...)
	if !plan.Fits {
		plan.Warnings = append(plan.Warnings, fmt.Sprintf(
			"the budget does not fit: the drain, hooks and app may need %s, but a grace period of %s leaves them %s; %s",
			Seconds(plan.needed), Seconds(plan.Grace), Seconds(plan.available), plan.Remedy(recommended)))
	}
	return plan
}

func divide(in Input, grace time.Duration, armed bool) Plan {
	p := Plan{Input: in, Grace: grace, Armed: armed, PreStop: or(in.PreStop, 0), Margin: in.margin(grace)}
	available := max(grace-in.Spent(grace), 0)
	exitReserve := p.reserve(hooks.OnExit)
	p.KillAt = available - exitReserve
	p.Drain = drainWanted(in)

	beforeSignal := p.Drain.Least + in.stated(hooks.OnDrain) + in.stated(hooks.OnStop)
	p.needed = beforeSignal + in.statedAppTimeout() + in.stated(hooks.OnKill)
	allDefaults := p.needed-p.Drain.Least+in.statedDrain(p.Drain)+in.stated(hooks.OnExit) == 0
	p.Fits = allDefaults || p.needed <= p.KillAt && p.KillAt > 0
	if !p.Fits {
		exitReserve = min(exitReserve, available/2)
	}
	p.ExitReserve, p.KillAt = exitReserve, available-exitReserve
	p.available = p.KillAt

	stopReserve := p.reserve(hooks.OnStop)
	p.AppTimeout = in.statedAppTimeout()
	afterSignal := p.AppTimeout + in.stated(hooks.OnKill)
	if in.AppTimeout == nil && p.AppTimeout == 0 {
		p.AppTimeout = p.KillAt / 2
		if left := p.KillAt - beforeSignal; p.Fits && !allDefaults { // a default gives way to what was stated
			p.AppTimeout = min(p.AppTimeout, max(left-(stopReserve-in.stated(hooks.OnStop)), left/2))
		}
		afterSignal = p.AppTimeout
	}
	p.Window = max(p.KillAt-afterSignal, min(leastWindow, p.KillAt/2))
	if !p.Fits || stopReserve != in.stated(hooks.OnStop) {
		stopReserve = min(stopReserve, max(p.Window/2, min(in.stated(hooks.OnStop), p.Window*3/4)))
	}
	p.DrainBy = p.Window - stopReserve
	if !armed {
		p.allowForGuess(stopReserve)
	}
	p.SignalBy = p.DrainBy + stopReserve
	p.boundDrain()

	lead := min(diagnosisTime, p.KillAt/10) + p.reserve(hooks.OnKill)
	p.DiagnoseAt = max(p.KillAt-lead, min(p.Window, p.KillAt))
	p.KillWait = min(max(p.Margin/2, 100*time.Millisecond), time.Second)
	return p
}

// recommend returns a whole number of seconds in which all that was stated fits.
func recommend(p Plan) time.Duration {
	grace := p.PreStop + p.needed + p.stated(hooks.OnExit) + recommendedSlack
	if p.statedAppTimeout() == 0 {
		grace += p.AppTimeout
	}
	for {
		grace = (grace + time.Second - 1).Truncate(time.Second)
		next := divide(p.Input, grace, true)
		if next.Fits {
			return grace
		}
		grace += max(next.needed-next.KillAt, grace/100, time.Second) // a large margin or exit reserve
	}
}

// Remedy says how to give a stop the grace period.
func (p Plan) Remedy(grace time.Duration) string {
	seconds := int64(grace / time.Second)
	switch {
	case p.Platform.Fixed:
		return fmt.Sprintf("%s's grace period cannot be raised, so shorten the timeouts", p.Platform.Name)
	case p.Platform.Setting == "":
		return fmt.Sprintf("set GRACEINIT_GRACE_PERIOD and the platform's grace period to %d", seconds)
	}
	return fmt.Sprintf("set GRACEINIT_GRACE_PERIOD and %s to %d", p.Platform.Setting, seconds)
}

// Seconds writes a duration as 4.5s or 90s.
func Seconds(d time.Duration) string {
	return strconv.FormatFloat(d.Round(time.Millisecond).Seconds(), 'f', -1, 64) + "s"
}

// Spent is the part of a grace period that is not graceinit's to use.
func (s Settings) Spent(grace time.Duration) time.Duration { return or(s.PreStop, 0) + s.margin(grace) }

func (s Settings) margin(grace time.Duration) time.Duration {
	return or(s.Margin, min(grace/10, widestMargin))
}

func (in Input) statedAppTimeout() time.Duration { return or(in.AppTimeout, in.Spring.Timeout) }

// stated is the sum of the event's stated timeouts.
func (in Input) stated(event hooks.Event) (sum time.Duration) {
	for _, hook := range in.Hooks[event] {
		sum += hook.Timeout
	}
	return sum
}

// reserve adds a tenth of the grace period for the event's hooks that state none.
func (p Plan) reserve(event hooks.Event) time.Duration {
	if slices.ContainsFunc(p.Hooks[event], func(hook hooks.Hook) bool { return hook.Timeout == 0 }) {
		return p.stated(event) + min(p.Grace/10, max(p.Grace-p.Spent(p.Grace), 0)/2)
	}
	return p.stated(event)
}

func or(stated *time.Duration, otherwise time.Duration) time.Duration {
	if stated != nil {
		return *stated
	}
	return otherwise
}
