package budget

import (
	"time"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/traffic"
)

// drainWanted picks the drain's mode and its least length.
func drainWanted(in Input) traffic.Limits {
	mode := in.Drain
	if mode == traffic.Unset {
		mode = traffic.Off
		if in.Platform.Racing || in.WantsDrain || len(in.Hooks[hooks.OnDrain]) > 0 || in.DrainMin != nil || in.DrainMax != nil {
			mode = traffic.Traffic
		}
	}
	switch {
	case mode == traffic.Fixed:
		return traffic.Limits{Mode: mode, Least: in.DrainFor, Most: in.DrainFor}
	case mode == traffic.Off, !in.Listens:
		return traffic.Limits{Mode: traffic.Off}
	}
	least := or(in.DrainMin, max(leastDrain-or(in.PreStop, 0), 0))
	return traffic.Limits{Mode: mode, Least: min(least, or(in.DrainMax, least)), LeastStated: in.DrainMin != nil}
}

func (in Input) statedDrain(drain traffic.Limits) time.Duration {
	if drain.Mode == traffic.Fixed || drain.LeastStated {
		return drain.Least
	}
	return 0
}

// allowForGuess adjusts a plan whose grace period is assumed. The real one may
// be shorter, so the steps before the signal are brief; or longer, so what the
// user stated is honoured.
func (p *Plan) allowForGuess(stopReserve time.Duration) {
	wanted := p.statedDrain(p.Drain)
	if p.Drain.Mode == traffic.Traffic || p.Drain.Mode == traffic.Fast {
		wanted = or(p.DrainMax, wanted)
	}
	hooksTake := p.stated(hooks.OnDrain)
	if p.DrainBy = min(p.DrainBy, hooksTake+leastDrain); wanted > 0 {
		p.DrainBy = max(p.DrainBy, hooksTake+wanted)
	}
	if p.Window = max(p.Window, p.DrainBy+stopReserve); p.Window >= p.KillAt {
		p.KillAt = p.Window + p.AppTimeout
	}
}

// boundDrain fits the drain into its part of the window.
func (p *Plan) boundDrain() {
	drain := &p.Drain
	if drain.Mode == traffic.Traffic || drain.Mode == traffic.Fast {
		drain.Most = or(p.DrainMax, p.DrainBy)
		if !p.Armed {
			drain.Most = or(p.DrainMax, max(drain.Least, leastDrain))
		}
	}
	drain.Most = min(drain.Most, p.DrainBy)
	drain.Least = min(drain.Least, drain.Most)
	drain.MostForOld = min(max(or(p.DrainMax, oldTrafficLimit), drain.Least), drain.Most)
}

// DrainSpan is the drain's length in words.
func (p Plan) DrainSpan() string {
	if p.Drain.Least == 0 || p.Drain.Mode == traffic.Fast && !p.Drain.LeastStated {
		return "up to " + Seconds(p.Drain.Most)
	}
	if p.Drain.Least == p.Drain.Most {
		return Seconds(p.Drain.Most)
	}
	return Seconds(p.Drain.Least) + " to " + Seconds(p.Drain.Most)
}

// DrainRemedy names the setting that kept a drain from outlasting the traffic, or is "".
func (p Plan) DrainRemedy(reason traffic.Reason) string {
	raise := "raise GRACEINIT_DRAIN_MAX"
	limit := p.Drain.Most
	if reason == traffic.Pinned {
		limit = p.Drain.MostForOld
	}
	switch {
	case !p.Armed && p.DrainMax == nil:
		raise = "set GRACEINIT_GRACE_PERIOD, so that the drain may go on"
	case p.Armed && limit == p.DrainBy:
		raise = "raise GRACEINIT_GRACE_PERIOD and the platform's, or lower GRACEINIT_APP_TIMEOUT"
	}
	switch reason {
	case traffic.Arriving:
		return raise
	case traffic.Pinned:
		return "if a proxy was late, " + raise + "; if kube-proxy pinned them, GRACEINIT_DRAIN_WATCH=connections stops sooner"
	default:
		return ""
	}
}
