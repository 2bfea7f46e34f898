package budget

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/spring"
	"github.com/graceinit/graceinit/internal/traffic"
)

const nothingFound = "no Spring setting was found; application.yml is not read, and GRACEINIT_APP_TIMEOUT takes its place"

// WriteJSON writes the plan for programs.
func (p Plan) WriteJSON(w io.Writer) error {
	hookList := []string{}
	for event := range hooks.Events {
		hookList = append(hookList, p.describeHooks(event)...)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(map[string]any{
		"platform": p.Platform.Name, "grace_s": p.Grace.Seconds(), "grace_source": p.graceSource(),
		"prestop_s": p.PreStop.Seconds(), "margin_s": p.Margin.Seconds(), "window_s": p.Window.Seconds(),
		"drain": p.Drain.Mode.String(), "drain_min_s": p.Drain.Least.Seconds(), "drain_max_s": p.Drain.Most.Seconds(),
		"app_timeout_s": p.AppTimeout.Seconds(), "app_timeout_source": p.appTimeoutSource(),
		"kill_at_s": p.KillAt.Seconds(), "kill_armed": p.Armed, "exit_reserve_s": p.ExitReserve.Seconds(),
		"fits": p.Fits, "recommended_grace_s": p.Recommended.Seconds(), "warnings": p.Warnings,
		"spring": append([]spring.Figure{}, p.Spring.Figures...), "hooks": hookList,
	})
}

// WriteText writes the plan for people.
func (p Plan) WriteText(w io.Writer) error {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, format+"\n", args...) }
	line("Platform      %s", p.Platform.Name)
	line("Grace period  %s (%s)", Seconds(p.Grace), p.graceSource())
	line("App timeout   %s (%s)", Seconds(p.AppTimeout), p.appTimeoutSource())
	for _, figure := range p.Spring.Figures {
		line("  %7s  %s=%s, from %s", "+"+Seconds(figure.Adds), figure.Property, figure.Value, figure.Source)
	}

	line("\nThe longest stop, counted from the platform's request:")
	var sum []string
	at := time.Duration(0)
	span := func(label string, length time.Duration, remark string) {
		if length > 0 {
			line("  %-10s %7s to %-7s %s  %s", label, Seconds(at), Seconds(at+length), Bar(at, at+length, p.total()), remark)
			sum, at = append(sum, Seconds(length)+" "+label), at+length
		}
	}
	span("preStop", p.PreStop, "before the signal")
	p.spanWindow(span, &at)
	span("app", p.PreStop+p.KillAt-at, "from its signal; it also gets what the steps above leave")
	kill := "SIGKILL"
	if !p.Armed {
		kill = "no SIGKILL under an assumed grace period; graceinit says who is left"
	}
	line("  %-10s %7s %10s %s  %s", "kill", Seconds(at), "", Bar(at, at, p.total()), kill)
	span("ON_EXIT", p.ExitReserve, "hooks")
	span("margin", p.Margin, "before the platform's own SIGKILL")
	line("\nSum: %s = %s", strings.Join(sum, " + "), Seconds(at))

	for event := range hooks.Events {
		for _, hook := range p.describeHooks(event) {
			line("Hook: %s", hook)
		}
	}
	for _, warning := range p.Warnings {
		line("Warning: %s", warning)
	}
	if p.Fits {
		text.WriteString("The budget fits. ")
	}
	line("Recommended grace period: %s", Seconds(p.Recommended))
	_, err := io.WriteString(w, text.String())
	return err
}

func (p Plan) total() time.Duration { return p.PreStop + p.KillAt + p.ExitReserve + p.Margin }

// spanWindow shows the steps before the app's signal.
func (p Plan) spanWindow(span func(string, time.Duration, string), at *time.Duration) {
	drain := p.Drain.Most
	if len(p.Hooks[hooks.OnDrain]) > 0 {
		length := min(p.reserve(hooks.OnDrain), p.DrainBy)
		span("ON_DRAIN", length, "hooks")
		drain = min(drain, p.DrainBy-length)
	}
	remark := "a fixed wait"
	if p.Drain.Mode != traffic.Fixed {
		remark = p.DrainSpan() + ", until traffic stops, if the app listens on a port"
	}
	span("drain", drain, remark)
	if len(p.Hooks[hooks.OnStop]) > 0 {
		span("ON_STOP", min(p.reserve(hooks.OnStop), p.PreStop+p.SignalBy-*at), "hooks")
	}
}

// Bar draws the part of total between two moments.
func Bar(from, to, total time.Duration) string {
	const width = 30
	column := func(at time.Duration) int { return int(float64(at)/float64(max(total, 1))*width + 0.5) }
	first := min(column(from), width-1)
	last := min(max(column(to), first+1), width)
	return strings.Repeat("·", first) + strings.Repeat("█", last-first) + strings.Repeat("·", width-last)
}

func (p Plan) describeHooks(event hooks.Event) (descriptions []string) {
	for _, hook := range p.Hooks[event] {
		description := fmt.Sprintf("%s: %s", hook.Name, hook)
		if hook.Timeout > 0 {
			description += ", at most " + Seconds(hook.Timeout)
		}
		descriptions = append(descriptions, description)
	}
	return descriptions
}

func (p Plan) graceSource() string {
	switch {
	case p.Settings.Grace != nil:
		return "GRACEINIT_GRACE_PERIOD"
	case !p.Armed:
		return "assumed from the platform's default; set GRACEINIT_GRACE_PERIOD to the real one"
	case p.Platform.Fixed:
		return "fixed by the platform"
	}
	return "graceinit's own, as there is no platform"
}

func (p Plan) appTimeoutSource() string {
	switch {
	case p.Settings.AppTimeout != nil:
		return "GRACEINIT_APP_TIMEOUT"
	case p.Spring.Timeout > 0:
		return "Spring's settings"
	case len(p.Spring.Figures) > 0:
		return "the default, as Spring's settings give no wait"
	}
	return "the default: " + nothingFound
}
