//go:build linux

// The runtime would otherwise keep cgroup files open and reread them.
//go:debug updatemaxprocs=0
//go:debug containermaxprocs=0

// Command graceinit is an init for containers that makes a stop lose no work.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/rs/zerolog"

	"github.com/graceinit/graceinit/internal/goruntime"
	"github.com/graceinit/graceinit/internal/launch"
	"github.com/graceinit/graceinit/internal/logging"
	"github.com/graceinit/graceinit/internal/platform"
	"github.com/graceinit/graceinit/internal/ready"
	"github.com/graceinit/graceinit/internal/rehearse"
	"github.com/graceinit/graceinit/internal/settings"
	"github.com/graceinit/graceinit/internal/terminal"
	"github.com/graceinit/graceinit/signals"
	"github.com/graceinit/graceinit/supervisor"
)

func main() {
	if failure, failed := errors.AsType[*launch.Failure](launch.BecomeApp()); failed {
		os.Exit(refuse(failure, failure.Code))
	}
	os.Exit(run(goruntime.Environment()))
}

func run(environment []string) int {
	line, err := parseCommandLine(os.Args[1:])
	if err != nil {
		return refuse(fmt.Errorf("%w; see graceinit --help", err), supervisor.Refused)
	}
	var inbox *signals.Inbox
	switch line.mode {
	case showHelp:
		return finish(writeHelp(os.Stdout))
	case showVersion:
		return finish(writeVersion(os.Stdout))
	case installSelf:
		return finish(install(line.installPath))
	case supervise, rehearseStop:
		inbox = signals.Listen()
	case showPlan, probe:
	}

	loaded, err := settings.Load(environment, line.settings)
	if err != nil && line.mode == probe {
		return finish(err) // a HEALTHCHECK may only exit 0 or 1
	} else if err != nil {
		return refuse(err, supervisor.Refused)
	}
	if line.mode == probe {
		if err := ready.Probe(loaded.ReadyFile, loaded.HealthAddress); err != nil {
			return finish(fmt.Errorf("not ready: %w", err))
		}
		return 0
	}

	config := supervisor.Config{
		Settings: loaded, Platform: platform.Detect(os.Getenv, platform.UnderRuntime),
		App:   launch.App{Command: line.command, Environment: environment, Stdout: 1},
		Inbox: inbox,
	}
	switch line.mode {
	case showPlan:
		return writePlan(config, line.json)
	case rehearseStop:
		passed, err := rehearse.Run(config, line.rehearsal)
		if err != nil {
			return refuse(err, supervisor.Refused)
		} else if !passed {
			return 1
		}
		return 0
	default:
		return superviseApp(config)
	}
}

func superviseApp(config supervisor.Config) int {
	goruntime.Confine()
	config.App.Terminal = terminal.Controlling()
	config.Log = logging.New(os.Stderr, config.LogLevel, config.LogFormat)
	defer config.Log.Flush()
	s, err := supervisor.New(config)
	if err != nil {
		config.Log.Refuse(err)
		return supervisor.Refused
	}
	return s.Run().ExitCode
}

func writePlan(config supervisor.Config, asJSON bool) int {
	plan := config.Plan()
	plan.Warnings = append(plan.Warnings, config.Warnings...)
	write := plan.WriteText
	if asJSON {
		write = plan.WriteJSON
	}
	if err := write(os.Stdout); err != nil || plan.Fits {
		return finish(err)
	}
	return 1
}

func finish(err error) int {
	if err != nil {
		return refuse(err, 1)
	}
	return 0
}

func refuse(cause error, code int) int {
	log := logging.New(os.Stderr, zerolog.Disabled, logging.Console)
	log.Refuse(cause)
	log.Flush()
	return code
}
