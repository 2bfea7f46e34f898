//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/graceinit/graceinit/internal/rehearse"
	"github.com/graceinit/graceinit/internal/settings"
)

type mode uint8

const (
	supervise mode = iota
	showPlan
	probe
	rehearseStop
	installSelf
	showHelp
	showVersion
)

type commandLine struct {
	mode         mode
	modeFlag     string
	json         bool
	rehearsal    rehearse.Options
	startTimeout string
	installPath  string
	settings     []settings.Flag
	command      []string
}

// flag is a mode, an option of one, or one of tini's and dumb-init's flags,
// which only stand for a setting.
type flag struct {
	short      byte
	long       string
	takesValue bool

	mode    mode
	setting string
	value   string
	apply   func(line *commandLine, value string)
}

var flags = [...]flag{
	{long: "plan", mode: showPlan},
	{long: "probe", mode: probe},
	{long: "rehearse", mode: rehearseStop},
	{long: "install", mode: installSelf, takesValue: true, apply: func(l *commandLine, v string) { l.installPath = v }},
	{short: 'h', long: "help", mode: showHelp},
	{short: 'V', long: "version", mode: showVersion},
	{long: "json", apply: func(l *commandLine, _ string) { l.json = true }},
	{long: "url", takesValue: true, apply: func(l *commandLine, v string) { l.rehearsal.URL = v }},
	{long: "slow-url", takesValue: true, apply: func(l *commandLine, v string) { l.rehearsal.SlowURL = v }},
	{long: "start-timeout", takesValue: true, apply: func(l *commandLine, v string) { l.startTimeout = v }},

	{short: 's'}, // graceinit is always a subreaper
	{short: 'g', setting: "TARGET", value: "group"},
	{short: 'c', long: "single-child", setting: "TARGET", value: "child"},
	{short: 'w', setting: "WARN_REAPED", value: "on"},
	{short: 'v', long: "verbose", setting: "LOG_LEVEL", value: "debug"},
	{short: 'e', takesValue: true, setting: "SUCCESS_CODES"},
	{short: 'p', takesValue: true, setting: "PARENT_DEATH_SIGNAL"},
	{short: 'r', long: "rewrite", takesValue: true, setting: "REWRITE"},
}

// parseCommandLine reads flags as getopt does (-sg, -e143), which the flag
// package cannot, up to "--" or the first word that is no flag.
func parseCommandLine(args []string) (commandLine, error) {
	line := commandLine{command: args}
	for len(line.command) > 0 && len(line.command[0]) > 1 && line.command[0][0] == '-' {
		arg := line.command[0]
		if line.command = line.command[1:]; arg == "--" {
			break
		}
		if err := line.readFlags(arg); err != nil {
			return line, err
		}
	}
	err := line.check()
	return line, err
}

func (l *commandLine) readFlags(arg string) error {
	if long, isLong := strings.CutPrefix(arg, "--"); isLong {
		name, value, hasValue := strings.Cut(long, "=")
		for _, flag := range flags {
			if flag.long != "" && flag.long == name && (flag.takesValue || !hasValue) {
				return l.apply(flag, "--"+name, value, hasValue)
			}
		}
		return fmt.Errorf("unknown flag %.40q", arg)
	}
	for rest := arg[1:]; rest != ""; rest = rest[1:] {
		i := slices.IndexFunc(flags[:], func(flag flag) bool { return flag.short == rest[0] })
		if i < 0 {
			return fmt.Errorf("unknown flag %q in %.40q", "-"+rest[:1], arg)
		}
		if err := l.apply(flags[i], "-"+rest[:1], rest[1:], len(rest) > 1); err != nil || flags[i].takesValue {
			return err
		}
	}
	return nil
}

func (l *commandLine) apply(flag flag, written, value string, hasValue bool) error {
	switch {
	case !flag.takesValue:
		value = flag.value
	case !hasValue && len(l.command) == 0:
		return errors.New(written + " needs a value")
	case !hasValue:
		value, l.command = l.command[0], l.command[1:]
	}
	if flag.mode != supervise {
		if l.mode != supervise && l.mode != flag.mode && max(l.mode, flag.mode) < showHelp {
			return errors.New(l.modeFlag + " and " + written + " cannot be combined")
		}
		l.mode, l.modeFlag = max(l.mode, flag.mode), written
	}
	if flag.setting != "" {
		l.settings = append(l.settings, settings.Flag{Flag: written, Name: flag.setting, Value: value})
	}
	if flag.apply != nil {
		flag.apply(l, value)
	}
	return nil
}

func (l *commandLine) check() (err error) {
	switch {
	case l.mode >= showHelp:
	case len(l.command) == 0 && (l.mode == supervise || l.mode == rehearseStop):
		return errors.New("no command was given, as in: graceinit -- ./start.sh")
	case len(l.command) > 0 && (l.mode == probe || l.mode == installSelf):
		return errors.New(l.modeFlag + " takes no command")
	case l.json && l.mode != showPlan && l.mode != rehearseStop:
		return errors.New("--json goes with --plan or --rehearse")
	case l.rehearsal.URL+l.rehearsal.SlowURL+l.startTimeout != "" && l.mode != rehearseStop:
		return errors.New("--url, --slow-url and --start-timeout go with --rehearse")
	case l.mode == rehearseStop:
		l.rehearsal.JSON = l.json
		if l.rehearsal.StartTimeout, err = settings.ParseDuration(cmp.Or(l.startTimeout, "60s")); err != nil {
			return fmt.Errorf("--start-timeout %.40q: %w", l.startTimeout, err)
		}
	}
	return nil
}
