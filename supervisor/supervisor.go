package supervisor

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/launch"
	"github.com/graceinit/graceinit/internal/logging"
	"github.com/graceinit/graceinit/internal/platform"
	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/ready"
	"github.com/graceinit/graceinit/internal/settings"
	"github.com/graceinit/graceinit/internal/spring"
	"github.com/graceinit/graceinit/internal/web"
	"github.com/graceinit/graceinit/reaper"
	"github.com/graceinit/graceinit/signals"
)

// Config is what to supervise, and how.
type Config struct {
	settings.Settings
	Platform platform.Platform
	App      launch.App
	Inbox    *signals.Inbox
	Log      *logging.Log

	// For a rehearsal, which needs readiness whether or not it is published.
	// It is called on entering each phase, and must not block.
	OnPhase func(State)
}

// Plan is the budget as far as it can be known before the app runs.
func (c *Config) Plan() budget.Plan {
	return budget.Compute(budget.Input{
		Settings: c.Settings.Settings, Platform: c.Platform,
		Spring:  spring.Read(c.App.Environment, c.App.Command),
		Listens: true, WantsDrain: c.flipsReadiness() || len(c.Scope.Ports) > 0,
	})
}

func (c *Config) flipsReadiness() bool { return c.ReadyFile != "" || c.HealthAddress != "" }

// Supervisor runs one app.
type Supervisor struct {
	Config
	loop   loop
	reaper *reaper.Reaper
	hooks  *hooks.Runner
	ready  ready.Flag
	tree   atomic.Pointer[signals.Tree] // nil until the app has started

	forwardedPause atomic.Bool
	stopAsked      atomic.Bool
	writingAccount sync.Mutex

	mutex   sync.Mutex
	account Account
	appPID  int
	ports   []uint16
	said    map[string]bool
}

// New prepares to run the app. After it has succeeded, nothing fails.
func New(config Config) (*Supervisor, error) {
	s := &Supervisor{Config: config, said: map[string]bool{}}
	s.loop = loop{
		start: time.Now(), events: make(chan Event, 16),
		launch: s.launch, perform: s.perform, entered: s.entered, inboxes: s.inboxes, requested: s.requested,
	}
	s.App.KeepDescriptors()
	s.Inbox.BeforeStart(s.stopSignals())
	s.dieWithParent()

	var err error
	if s.reaper, err = reaper.New(s.orphanReaped); err != nil {
		s.Log.Warn("degraded").Msg("graceinit cannot be a subreaper, so orphans will escape it: " + err.Error())
	}
	directory, _ := unix.Getwd()
	s.hooks = &hooks.Runner{Reaper: s.reaper, Environment: s.App.Environment, Directory: directory}

	s.ready.File = s.ReadyFile
	s.ready.OnError = func(err error) { s.Log.Warn("ready_file").Msg(err.Error()) }
	s.ready.Publish() // clears a stale file
	if s.HealthAddress != "" {
		serve, err := web.ListenHealth(s.HealthAddress, s.ready.Ready)
		if err != nil {
			return nil, fmt.Errorf("%sHEALTH_ADDR=%q: %w. Choose a port that the app and its sidecars do not use, such as :8086",
				settings.Prefix, s.HealthAddress, err)
		}
		s.keepRunning("health server", serve)
	}
	return s, nil
}

// Run returns once the app and all that it and the hooks started have gone.
func (s *Supervisor) Run() Report {
	plan := s.Plan()
	for _, warning := range s.Warnings {
		s.Log.Warn("setting").Msg(warning)
	}
	s.warnOfBudget(plan)
	if shell := platform.DeafShell(); shell != "" && s.OnPhase == nil {
		s.Log.Warn("shell_entrypoint").Msg("PID 1 is " + shell + ", which will swallow the stop signal before it reaches graceinit; " +
			`use the exec form, ENTRYPOINT ["graceinit", "--", "./start.sh"], or put exec before graceinit`)
	}
	s.keepRunning("reaper", s.reaper.Run)
	state := s.loop.run(Begin(plan))
	if tree := s.tree.Load(); tree != nil {
		s.App.Terminal.Pass(tree.PID, unix.Getpgrp())
	}
	return s.report(state)
}

// Ready reports what /readyz would.
func (s *Supervisor) Ready() bool { return s.ready.Ready() }

func (s *Supervisor) dieWithParent() {
	if s.ParentDeath == 0 {
		return
	}
	// The setting belongs to a thread, and is lost if that one changes its file-system user.
	go func(parent int) {
		runtime.LockOSThread()
		_ = unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(s.ParentDeath), 0, 0, 0) // the signal has been checked
		if os.Getppid() != parent {
			_ = unix.Kill(os.Getpid(), s.ParentDeath)
		}
		select {}
	}(os.Getppid())
}

func (s *Supervisor) orphanReaped(pid int, status syscall.WaitStatus) {
	if tree := s.tree.Load(); tree != nil {
		tree.Reaped(pid, status)
	}
	if s.WarnReaped {
		s.Log.Warn("reaped").Int("pid", pid).Int("exit_code", proc.ExitCode(status)).Msg("reaped a zombie process")
	}
}

func (s *Supervisor) entered(state State) {
	s.stopAsked.Store(state.Request != Request{})
	if s.OnPhase != nil {
		s.OnPhase(state)
	}
}

// survive runs work and reports whether it returned rather than panicked.
func (s *Supervisor) survive(name string, work func()) (returned bool) {
	defer func() {
		if cause := recover(); cause != nil {
			s.Log.Error("panic").Str("stack", string(debug.Stack())).
				Msg(fmt.Sprintf("the %s failed, which is a bug in graceinit; supervision goes on: %v", name, cause))
		}
	}()
	work()
	return true
}

// keepRunning runs work in the background, and again if it panics.
func (s *Supervisor) keepRunning(name string, work func()) {
	go func() {
		for pause := 10 * time.Millisecond; !s.survive(name, work); pause = min(2*pause, time.Second) {
			time.Sleep(pause)
		}
	}()
}

// inBackground runs a phase's work, and reports it done even if it panics.
func (s *Supervisor) inBackground(ctx context.Context, phase Phase, work func(done *Event)) {
	go func() {
		done := Event{Kind: WorkDone, Phase: phase}
		if !s.survive(phase.String()+" step", func() { work(&done) }) && phase == StartHooks {
			done.Code = Refused
		}
		select {
		case s.loop.events <- done:
		case <-ctx.Done():
		}
	}()
}
