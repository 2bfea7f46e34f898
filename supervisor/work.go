package supervisor

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/launch"
	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/traffic"
	"github.com/graceinit/graceinit/signals"
)

const killAgainAfter = 10 * time.Millisecond

// perform starts an action. ctx ends with the phase.
func (s *Supervisor) perform(ctx context.Context, action Action, state State) {
	background := func(work func(done *Event)) { s.inBackground(ctx, state.Phase, work) }
	runHooks := func(event hooks.Event) { background(func(*Event) { s.runHooks(ctx, event, state) }) }
	switch action {
	case RunStartHooks:
		background(func(done *Event) {
			if !s.runHooks(ctx, hooks.OnStart, state) {
				done.Code = Refused
			}
		})
	case Launch: // the loop does it itself
	case Withdraw:
		s.ready.Withdraw()
		background(func(done *Event) {
			s.ready.Publish()
			if !state.ExitedFirst {
				done.Plan = s.survey(state.Plan)
				s.sayStopBegan(state, *done.Plan)
			}
		})
	case RunDrainHooks:
		runHooks(hooks.OnDrain)
	case Drain:
		background(func(*Event) { s.drain(ctx, state) })
	case RunStopHooks:
		runHooks(hooks.OnStop)
	case StopWorkload:
		go s.stopWorkload(state)
	case ReportOverdue:
		background(func(*Event) { s.diagnose(state) })
	case RunKillHooks:
		background(func(*Event) { s.diagnose(state) })
		runHooks(hooks.OnKill)
	case Kill:
		background(func(*Event) {
			s.tree.Load().Kill(ctx)
			s.sayKilled()
			if os.Getpid() != 1 { // where one stroke does it, a late second could hit an exit hook
				s.killAll(ctx)
			}
		})
	case RunExitHooks:
		runHooks(hooks.OnExit)
	case Sweep:
		background(func(*Event) { s.killAll(ctx) })
	}
}

// launch runs in the loop, so that no stop can come between its check and the fork.
func (s *Supervisor) launch(state State) Event {
	for _, sig := range s.Inbox.Pending() {
		if request, asks := s.requested(Launching, sig); asks {
			return Event{Kind: StopAsked, Request: request}
		}
	}
	child, err := s.App.Start(s.reaper)
	if failure, failed := errors.AsType[*launch.Failure](err); failed {
		s.Log.Refuse(failure)
		return Event{Kind: WorkDone, Phase: Launching, Code: failure.Code}
	}
	tree := s.newTree()
	tree.PID, tree.SignalChild, tree.SignalGroup = child.PID, child.Signal, child.SignalGroup
	s.tree.Store(tree)
	_ = unix.Chdir("/") // leave the app's directory free to be unmounted
	s.Log.Debug("started").Int("pid", child.PID).Msg("started the app")

	s.keepRunning("child watcher", func() { s.watchChild(child, tree) })
	s.keepRunning("signal forwarder", func() { s.forward(tree) })
	s.keepRunning("signal subscriber", s.Inbox.AfterStart)
	if s.flipsReadiness() || s.OnPhase != nil {
		s.keepRunning("readiness check", func() { s.ready.Follow(s.ReadyCheck.Func(s.Listeners)) })
	}
	if s.App.Scripted {
		time.AfterFunc(scriptSettles, func() { s.survive("survey", func() { s.survey(state.Plan) }) })
	}
	return Event{Kind: WorkDone, Phase: Launching}
}

func (s *Supervisor) newTree() *signals.Tree {
	return &signals.Tree{
		Command: s.App.Command, Target: s.Target, Empty: s.reaper.Empty,
		Foreign: func(stat proc.Stat) bool {
			return s.hooks.Owns(stat.PID, stat.Session, func() []string { return proc.Environment(stat.PID) })
		},
		Report: s.sayDelivered, Degraded: s.sayDegraded,
	}
}

// runHooks reports whether all of an event's hooks succeeded. Only a start
// hook's failure keeps the rest from running.
func (s *Supervisor) runHooks(ctx context.Context, event hooks.Event, state State) bool {
	var variables []string
	if pid := s.workloadPID(); pid != 0 {
		variables = append(variables, hooks.AppPID+"="+strconv.Itoa(pid))
	}
	if event == hooks.OnExit {
		variables = append(variables, hooks.ExitCode+"="+strconv.Itoa(s.exitCode(state)))
	}
	all := s.Hooks[event]
	for i, hook := range all {
		began := time.Now()
		limited, cancel := ctx, func() {}
		if event != hooks.OnStart {
			limited, cancel = context.WithTimeout(ctx, hooks.Share(all[i:], s.until(state.Deadline)))
		} else if hook.Timeout > 0 {
			limited, cancel = context.WithTimeout(ctx, hook.Timeout)
		}
		err := s.hooks.Run(limited, hook, variables...)
		cancel()
		s.sayHookEnded(event, hook, time.Since(began), err)
		if ctx.Err() != nil || err != nil && event == hooks.OnStart {
			return false
		}
	}
	return true
}

func (s *Supervisor) until(moment time.Duration) time.Duration {
	return max(moment-time.Since(s.loop.start), 0)
}

func (s *Supervisor) drain(ctx context.Context, state State) {
	limits := state.Plan.Drain.Within(s.until(state.Deadline))
	scope := s.Scope
	scope.Ports = s.watchedPorts()
	// If the phase is cut short, the report may be written before Drain has returned.
	s.note(func(account *Account) { account.Drain = &traffic.Result{Reason: traffic.Interrupted} })
	result := traffic.Drain(ctx, limits, scope, func(cause error) { s.sayDrainIsBlind(cause, limits) })
	s.sayDrained(state, result)
}

func (s *Supervisor) stopWorkload(state State) {
	terms := signals.Terms{
		Signal: state.Request.Pass, Stated: state.Request.Stated,
		Patience: s.until(state.Deadline) / 3, Armed: state.Armed,
	}
	if terms.Signal == 0 {
		terms.Signal = unix.SIGTERM
	}
	tree := s.tree.Load()
	var outcome signals.Outcome
	if !s.survive("stop step", func() { outcome = tree.Stop(terms) }) {
		outcome = tree.StopUnseen(terms, errors.New("the stop step failed"))
	}
	s.loop.events <- Event{Kind: AllGone, Code: outcome.ExitCode, AppsOwn: outcome.AppsOwn}
}

// killAll kills until no descendant is left.
func (s *Supervisor) killAll(ctx context.Context) {
	tree := s.tree.Load()
	if tree == nil { // only start hooks have run
		tree = s.newTree()
	}
	for ctx.Err() == nil && !s.reaper.Empty() {
		tree.Kill(ctx)
		select {
		case <-ctx.Done():
		case <-time.After(killAgainAfter):
		}
	}
}
