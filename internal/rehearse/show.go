//go:build !slim

package rehearse

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"strings"
	"time"

	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/load"
	"github.com/graceinit/graceinit/internal/logging"
	"github.com/graceinit/graceinit/supervisor"
)

type result struct {
	Passed   bool       `json:"passed"`
	TotalMS  int64      `json:"total_ms"`
	GraceS   float64    `json:"grace_s"`
	ExitCode int        `json:"exit_code"`
	Killed   bool       `json:"killed"`
	Requests load.Tally `json:"requests"`
	Timeline []span     `json:"timeline"`
	Verdicts []verdict  `json:"verdicts"`
}

type span struct {
	Name   string `json:"name"`
	FromMS int64  `json:"from_ms"`
	ToMS   int64  `json:"to_ms"`
}

func newResult(f findings) result {
	r := result{
		Passed: true, TotalMS: f.report.Total.Milliseconds(), GraceS: f.report.Plan.Grace.Seconds(),
		ExitCode: f.report.ExitCode, Killed: f.report.Killed, Timeline: []span{},
		Requests: load.Tally{Sent: f.requests.Sent, Failed: map[load.Failure]int{}},
	}
	maps.Copy(r.Requests.Failed, f.requests.Failed)
	if f.failure != nil {
		return r
	}
	if f.lag > 0 {
		r.Timeline = append(r.Timeline, span{"routing", 0, f.lag.Milliseconds()})
	}
	var at time.Duration
	for _, phase := range supervisor.StopPhases {
		if spent := f.report.Spent[phase]; spent > 0 {
			r.Timeline = append(r.Timeline, span{phase.String(), at.Milliseconds(), (at + spent).Milliseconds()})
			at += spent
		}
	}
	return r
}

func (r result) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

func (r result) writeText(w io.Writer) error {
	var text strings.Builder
	moment := func(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
	if len(r.Timeline) > 0 {
		text.WriteString("\nTimeline, from the stop signal\n")
	}
	for _, s := range r.Timeline {
		fmt.Fprintf(&text, "  %-9s %s %6.2fs to %5.2fs\n", s.Name,
			budget.Bar(moment(s.FromMS), moment(s.ToMS), moment(r.TotalMS)), moment(s.FromMS).Seconds(), moment(s.ToMS).Seconds())
	}
	text.WriteString("\nVerdict\n")
	for _, v := range r.Verdicts {
		fmt.Fprintf(&text, "  %-4s  %s\n", strings.ToUpper(v.Result), logging.Printable(v.Detail))
		if v.Fix != "" {
			fmt.Fprintf(&text, "        Fix: %s.\n", v.Fix)
		}
	}
	if r.Passed {
		text.WriteString("\nThe rehearsal passed.\n")
	} else {
		text.WriteString("\nThe rehearsal failed.\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}
