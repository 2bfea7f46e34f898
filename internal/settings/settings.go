// Package settings reads the GRACEINIT_ variables as people write them.
package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/logging"
	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/ready"
	"github.com/graceinit/graceinit/internal/traffic"
	"github.com/graceinit/graceinit/signals"
)

// Prefix begins every variable's name.
const Prefix = "GRACEINIT_"

const (
	longestValue = 4 << 10
	longestHook  = 64 << 10
)

// Settings are the parsed variables.
type Settings struct {
	budget.Settings
	Scope traffic.Scope

	StopSignal   syscall.Signal // 0 if not stated
	StopOn       proc.SignalSet // empty if not stated
	Target       signals.Target
	Rewrites     map[syscall.Signal]syscall.Signal
	ParentDeath  syscall.Signal
	SuccessCodes []int

	ReadyFile     string
	HealthAddress string
	HealthPort    uint16
	ReadyCheck    ready.Check

	LogLevel   zerolog.Level
	LogFormat  logging.Format
	WarnReaped bool

	Warnings []string
}

// Flag is a command-line flag's value for a setting.
type Flag struct{ Flag, Name, Value string }

type loader struct {
	Settings
	environment []string
	values      map[string]string // by name, until taken
	flags       map[string]string // the flag that gave a value
	problems    []error
}

// Load reads the environment, and flags over it. The error has one line for each bad value.
func Load(environment []string, flags []Flag) (Settings, error) {
	l := &loader{Settings: Settings{LogLevel: zerolog.InfoLevel}, environment: environment}
	for _, entry := range environment {
		if len(entry) < len(Prefix) || !strings.EqualFold(entry[:len(Prefix)], Prefix) {
			continue
		}
		written, value, _ := strings.Cut(entry, "=")
		name := strings.ToUpper(strings.TrimSpace(written))
		value = strings.TrimSpace(value)
		if _, twice := l.values[name[len(Prefix):]]; hooks.Unquote(value) != "" && !hooks.IsGiven(name) && (!twice || written == name) {
			l.set(name[len(Prefix):], value)
		}
	}
	if len(l.values) == 0 && len(flags) == 0 {
		return l.Settings, nil
	}

	for _, setting := range Table() {
		l.applyFlags(setting, flags)
		if setting.parse != nil {
			l.load(setting)
		}
	}
	l.loadHooks()
	l.checkTogether()
	l.warnOfUnknown()
	return l.Settings, errors.Join(l.problems...)
}

func (l *loader) set(name, value string) {
	if l.values == nil {
		l.values, l.flags = map[string]string{}, map[string]string{}
	}
	l.values[name] = value
}

func (l *loader) applyFlags(setting Setting, flags []Flag) {
	for _, flag := range flags {
		if flag.Name != setting.Name {
			continue
		}
		if before := clean(l.values[flag.Name], false); setting.list && before != "" {
			flag.Value = before + "," + flag.Value
		}
		l.set(flag.Name, flag.Value)
		l.flags[flag.Name] = flag.Flag
	}
}

func (l *loader) take(name string) (value string, set bool) {
	value, set = l.values[name]
	delete(l.values, name)
	return value, set
}

// clean removes what `docker --env-file` leaves in: quotes, and a comment after the value.
func clean(value string, text bool) string {
	if before, _, found := strings.Cut(strings.ReplaceAll(value, "\t", " "), " #"); found && !text {
		value = strings.TrimSpace(before)
	}
	return hooks.Unquote(value)
}

func (l *loader) load(setting Setting) {
	value, set := l.take(setting.Name)
	if !set {
		return
	}
	err := errors.New("it is longer than 4 KiB")
	if len(value) <= longestValue {
		err = setting.parse(&l.Settings, clean(value, setting.text))
	}
	if err != nil {
		secret := setting.Name == "READY_CHECK" && strings.ContainsAny(value, "@?")
		l.refuse(setting.Name, value, secret, err, setting.Example)
	}
}

func (l *loader) refuse(name, value string, secret bool, cause error, example string) {
	subject := Prefix + name
	if flag := l.flags[name]; flag != "" {
		subject = flag + ", which sets " + subject
	}
	if secret {
		subject += " (the value is not shown, as it may hold a secret)"
	} else {
		subject += fmt.Sprintf("=%.80q", value)
	}
	l.problems = append(l.problems, fmt.Errorf("%s: %w. Example: %s%s=%s", subject, cause, Prefix, name, example))
}

func (l *loader) checkTogether() {
	if l.DrainMin != nil && l.DrainMax != nil && *l.DrainMin > *l.DrainMax {
		l.refuse("DRAIN_MIN", l.DrainMin.String(), false, fmt.Errorf("it is more than %sDRAIN_MAX, %s", Prefix, l.DrainMax), l.DrainMax.String())
	}
	if l.Drain == traffic.Fixed && (l.DrainMin != nil && l.DrainFor < *l.DrainMin || l.DrainMax != nil && l.DrainFor > *l.DrainMax) {
		l.refuse("DRAIN", l.DrainFor.String(), false, fmt.Errorf("it is outside %[1]sDRAIN_MIN and %[1]sDRAIN_MAX", Prefix), "traffic")
	}
	if l.Grace == nil {
		return
	}
	if spent := l.Spent(*l.Grace); spent >= *l.Grace && *l.Grace > 0 {
		l.refuse("GRACE_PERIOD", l.Grace.String(), false,
			fmt.Errorf("%[1]sPRESTOP and %[1]sMARGIN take %s, which leaves no time to stop", Prefix, spent), budget.Seconds(spent+30*time.Second))
	}
}

// A Kubernetes Service called graceinit injects such names, so they are no error.
func (l *loader) warnOfUnknown() {
	const mostWarnings = 20
	unknown := slices.Sorted(maps.Keys(l.values))
	for _, name := range unknown[:min(len(unknown), mostWarnings)] {
		name = name[:min(len(name), 80)]
		l.Warnings = append(l.Warnings, fmt.Sprintf("%s%s is not a setting and is ignored; the nearest is %[1]s%[3]s", Prefix, name, nearest(name)))
	}
}

func nearest(unknown string) string {
	var names []string
	for _, setting := range Table() {
		names = append(names, setting.Name)
		if setting.parse == nil {
			names = append(names, setting.Name+"_TIMEOUT", setting.Name+"_HEADERS", setting.Name+"_BODY")
		}
	}
	// A name cut short, such as GRACE, is near its whole.
	score := func(name string) int {
		if strings.HasPrefix(name, unknown) {
			return 1
		}
		return editDistance(unknown, name)
	}
	return slices.MinFunc(names, func(a, b string) int { return score(a) - score(b) })
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
