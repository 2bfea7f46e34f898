package settings

import (
	"errors"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/graceinit/graceinit/internal/logging"
	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/signals"
)

// Setting is one row of the table that feeds parsing, --help and the reference page.
type Setting struct {
	Name    string // without the prefix
	Default string
	Meaning string
	Example string

	list  bool                          // a flag adds to its value
	text  bool                          // a path or URL: # begins no comment
	parse func(*Settings, string) error // nil for hooks
}

// Table returns every setting.
func Table() []Setting {
	return []Setting{
		{Name: "GRACE_PERIOD", Default: "the platform's, assumed", Example: "30s",
			Meaning: "Time from the platform's stop request to its SIGKILL",
			parse: func(s *Settings, v string) error {
				if err := optionalDuration(&s.Grace, v); err != nil || *s.Grace > 0 {
					return err
				}
				return errors.New("it must be more than zero")
			}},
		{Name: "PRESTOP", Default: "0", Example: "5s",
			Meaning: "How much of the grace period a preStop hook spends before the signal arrives",
			parse:   func(s *Settings, v string) error { return optionalDuration(&s.PreStop, v) }},
		{Name: "APP_TIMEOUT", Default: "Spring's settings, else half the time to the kill", Example: "20s",
			Meaning: "Time reserved for the app after its signal",
			parse:   func(s *Settings, v string) error { return optionalDuration(&s.AppTimeout, v) }},
		{Name: "MARGIN", Default: "a tenth of the grace period, at most 2s", Example: "1s",
			Meaning: "How long before the platform's SIGKILL graceinit must be gone",
			parse:   func(s *Settings, v string) error { return optionalDuration(&s.Margin, v) }},
		{Name: "DRAIN", Default: "traffic for a server that is being routed to, else off", Example: "fast",
			Meaning: "How to wait before the app's signal: traffic, fast, off, or a fixed duration",
			parse:   parseDrain},
		{Name: "DRAIN_MIN", Default: "5s less PRESTOP", Example: "10s",
			Meaning: "The shortest drain",
			parse:   func(s *Settings, v string) error { return optionalDuration(&s.DrainMin, v) }},
		{Name: "DRAIN_MAX", Default: "the window; 15s for old connections; 5s if the grace period is assumed", Example: "20s",
			Meaning: "The longest drain",
			parse:   func(s *Settings, v string) error { return optionalDuration(&s.DrainMax, v) }},
		{Name: "DRAIN_PORTS", Default: "the workload's listening ports", Example: "8080,8443",
			Meaning: "Ports to watch",
			parse:   func(s *Settings, v string) error { return list(&s.Scope.Ports, v, parsePort) }},
		{Name: "DRAIN_IGNORE", Default: "none", Example: "10.0.0.1,192.168.0.0/16",
			Meaning: "Peers (addresses, CIDRs) that are not traffic",
			parse:   func(s *Settings, v string) error { return list(&s.Scope.Ignore, v, parsePeers) }},
		{Name: "DRAIN_WATCH", Default: "requests", Example: "connections",
			Meaning: "What counts as traffic: requests, or new connections only",
			parse: func(s *Settings, v string) error {
				return choose(&s.Scope.ConnectionsOnly, v, []choice[bool]{{"requests", false}, {"connections", true}})
			}},
		{Name: "STOP_SIGNAL", Default: "nginx, php-fpm: QUIT; httpd: WINCH; HAProxy: USR1; else the one received", Example: "TERM",
			Meaning: "The signal that the workload gets",
			parse:   parseStopSignal},
		{Name: "STOP_ON", Default: "TERM, INT and the workload's own stop signal", Example: "TERM,INT,QUIT",
			Meaning: "Signals that begin the stop sequence",
			parse: func(s *Settings, v string) error {
				var members []syscall.Signal
				err := list(&members, v, parseReceivable)
				s.StopOn = proc.SetOf(members...)
				return err
			}},
		{Name: "TARGET", Default: "auto", Example: "group",
			Meaning: "Who gets signals: auto (the workload), child, group or all",
			parse: func(s *Settings, v string) error {
				return choose(&s.Target, v, []choice[signals.Target]{
					{"auto", signals.Auto}, {"child", signals.Child}, {"group", signals.Group}, {"all", signals.All}})
			}},
		{Name: "SUCCESS_CODES", Default: "none", Example: "143", list: true,
			Meaning: "Exit codes to report as 0",
			parse:   func(s *Settings, v string) error { return list(&s.SuccessCodes, v, parseExitCode) }},
		{Name: "READY_FILE", Default: "none", Example: "/tmp/ready", text: true,
			Meaning: "A file that exists exactly while the app is ready",
			parse:   parseReadyFile},
		{Name: "HEALTH_ADDR", Default: "none", Example: ":8086",
			Meaning: "An address on which to serve /readyz and /livez",
			parse:   parseHealthAddress},
		{Name: "READY_CHECK", Default: "the workload listens on a TCP port", Example: "http://127.0.0.1:8080/health", text: true,
			Meaning: "What shows that the app is ready: a URL, a port, or none for a worker",
			parse:   parseReadyCheck},
		{Name: "ON_START", Default: "none", Example: `["/app/migrate"]`,
			Meaning: "Hook before the app starts; if it fails, the app does not"},
		{Name: "ON_DRAIN", Default: "none", Example: "POST http://127.0.0.1:8080/internal/prestop",
			Meaning: "Hook before the drain, to give up traffic"},
		{Name: "ON_STOP", Default: "none", Example: "POST http://127.0.0.1:8080/internal/close-streams",
			Meaning: "Hook just before the app's signal"},
		{Name: "ON_KILL", Default: "none", Example: "jcmd $GRACEINIT_APP_PID GC.class_histogram",
			Meaning: "Hook just before SIGKILL, if time runs out"},
		{Name: "ON_EXIT", Default: "none", Example: "POST http://127.0.0.1:15020/quitquitquit",
			Meaning: "Hook after the last process has gone, also after a crash"},
		{Name: "REWRITE", Default: "none", Example: "TERM:QUIT,HUP:0", list: true,
			Meaning: "Signals to replace as they arrive, as FROM:TO; 0 drops one",
			parse:   parseRewrites},
		{Name: "PARENT_DEATH_SIGNAL", Default: "none", Example: "TERM",
			Meaning: "A signal that graceinit gets when its parent dies",
			parse: func(s *Settings, v string) (err error) {
				s.ParentDeath, err = signals.Parse(v)
				return err
			}},
		{Name: "WARN_REAPED", Default: "off", Example: "on",
			Meaning: "Log a warning for each orphan reaped: on or off",
			parse: func(s *Settings, v string) error {
				return choose(&s.WarnReaped, v, []choice[bool]{{"on", true}, {"off", false}, {"true", true}, {"false", false}, {"1", true}, {"0", false}})
			}},
		{Name: "LOG_LEVEL", Default: "info", Example: "warn",
			Meaning: "debug, info, warn, error or off",
			parse: func(s *Settings, v string) error {
				return choose(&s.LogLevel, v, []choice[zerolog.Level]{
					{"debug", zerolog.DebugLevel}, {"info", zerolog.InfoLevel}, {"warn", zerolog.WarnLevel},
					{"warning", zerolog.WarnLevel}, {"error", zerolog.ErrorLevel}, {"off", zerolog.Disabled}})
			}},
		{Name: "LOG_FORMAT", Default: "console on a terminal, else json", Example: "console",
			Meaning: "json or console",
			parse: func(s *Settings, v string) error {
				return choose(&s.LogFormat, v, []choice[logging.Format]{{"json", logging.JSON}, {"console", logging.Console}})
			}},
	}
}

func optionalDuration(target **time.Duration, text string) error {
	value, err := ParseDuration(text)
	if err == nil {
		*target = &value
	}
	return err
}
