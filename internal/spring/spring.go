// Package spring estimates how long a Spring Boot app may take to shut down,
// from the settings that can be seen from outside it.
package spring

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Figure is one setting that went into the estimate.
type Figure struct {
	Property string        `json:"property"`
	Value    string        `json:"value"`
	Source   string        `json:"source"`
	Adds     time.Duration `json:"-"`
}

// Estimate is what was found.
type Estimate struct {
	Timeout  time.Duration // 0 if no setting gives one
	Figures  []Figure
	Warnings []string
}

const (
	shutdownMode = "server.shutdown"
	phaseTimeout = "spring.lifecycle.timeout-per-shutdown-phase"
	defaultPhase = 30 * time.Second
)

// Read estimates from an app's environment and command line.
func Read(environment, command []string) Estimate {
	r := &reader{}
	r.sources = sources(environment, command, r.warn)

	mode, modeFound := find(r, shutdownMode, parseMode)
	if modeFound {
		r.add(mode.Figure, 0)
	}
	phase, phaseFound := find(r, phaseTimeout, ParseDuration)
	if phaseFound {
		r.add(phase.Figure, phase.parsed)
	}
	phaseAt := len(r.Figures)
	// With await-termination the executors stop after the lifecycle phases, so their waits add up.
	for _, pool := range [...]string{"execution", "scheduling"} {
		property := "spring.task." + pool + ".shutdown.await-termination"
		awaits, _ := find(r, property, parseBool)
		if period, found := find(r, property+"-period", ParseDuration); found && awaits.parsed {
			r.add(period.Figure, period.parsed)
		}
	}
	// Graceful is the default from Spring Boot 3.4.
	if graceful := mode.parsed || !modeFound && r.Timeout > 0; graceful && !phaseFound {
		r.Figures = slices.Insert(r.Figures, phaseAt, Figure{phaseTimeout, "30s", "Spring's default", defaultPhase})
		r.Timeout += defaultPhase
	}
	return r.Estimate
}

type reader struct {
	Estimate
	sources []source
}

type setting[T any] struct {
	Figure
	parsed T
}

func (r *reader) add(figure Figure, adds time.Duration) {
	figure.Adds = adds
	r.Figures = append(r.Figures, figure)
	r.Timeout += adds
}

func (r *reader) warn(text string) { r.Warnings = append(r.Warnings, text) }

func find[T any](r *reader, property string, parse func(string) (T, error)) (setting[T], bool) {
	for _, source := range slices.Backward(r.sources) {
		value, origin := source(property)
		if value = strings.TrimSpace(value); value == "" {
			continue
		}
		parsed, err := parse(value)
		if err != nil {
			r.warn(fmt.Sprintf("Spring's %s is %.40q in %s, which is left out of the budget: %v", property, value, origin, err))
			break
		}
		return setting[T]{Figure{Property: property, Value: value, Source: origin}, parsed}, true
	}
	return setting[T]{}, false
}
