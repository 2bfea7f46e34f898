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

// boundDrain fits the drain into the window. Under an assumed grace period the
// drain is short unless the user stated a longer one, and then the guess gives way.
func (p *Plan) boundDrain(stopReserve time.Duration) {
	drain := &p.Drain
	if drain.Mode == traffic.Off {
		return
	}
	if drain.Mode != traffic.Fixed {
		drain.Most = or(p.DrainMax, p.DrainBy)
	}
	if !p.Armed {
		wanted := p.statedDrain(*drain)
		if drain.Mode != traffic.Fixed {
			wanted = or(p.DrainMax, wanted)
			drain.Most = or(p.DrainMax, max(wanted, leastDrain))
		}
		if end := p.stated(hooks.OnDrain) + wanted; wanted > 0 && end > p.DrainBy {
			p.DrainBy, p.Window = end, end+stopReserve
			if p.Window >= p.KillAt {
				p.KillAt = p.Window + p.AppTimeout
			}
		}
	}
	drain.Most = min(drain.Most, p.DrainBy)
	drain.Least = min(drain.Least, drain.Most)
	drain.MostForOld = min(or(p.DrainMax, max(oldTrafficLimit, drain.Least)), drain.Most)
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
