package supervisor

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/graceinit/graceinit/internal/launch"
	"github.com/graceinit/graceinit/internal/logging"
	"github.com/graceinit/graceinit/internal/platform"
	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/settings"
	"github.com/graceinit/graceinit/signals"
)

// A supervisor owns its process's children, so each case gets a process.
func TestPanicInAWorkerCostsTheAppNothing(t *testing.T) {
	if faulty, isCase := os.LookupEnv("FAULTY_ACTION"); isCase {
		os.Exit(superviseWithFault(faulty))
	}
	for _, action := range []Action{Withdraw, RunDrainHooks, Drain, RunStopHooks, StopWorkload, RunExitHooks, Sweep} {
		command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		command.Env = append(os.Environ(), "FAULTY_ACTION="+strconv.Itoa(int(action)), "GORACE=atexit_sleep_ms=0")
		log, _ := command.CombinedOutput()
		if code := command.ProcessState.ExitCode(); code != 143 || !strings.Contains(string(log), "on purpose") || !strings.Contains(string(log), `"killed":false`) {
			t.Errorf("action %d: exit code %d\n%s", action, code, log)
		}
	}
}

func superviseWithFault(faulty string) int {
	loaded, _ := settings.Load([]string{"GRACEINIT_GRACE_PERIOD=1h", "GRACEINIT_DRAIN=1ms", "GRACEINIT_ON_DRAIN=true", "GRACEINIT_ON_STOP=true", "GRACEINIT_ON_EXIT=true"}, nil)
	log := logging.New(os.Stderr, zerolog.InfoLevel, logging.JSON)
	defer log.Flush()
	s, _ := New(Config{
		Settings: loaded, Platform: platform.None, Inbox: signals.Listen(), Log: log,
		App: launch.App{Command: []string{"sleep", "1000"}, Stdout: 1},
	})
	s.OnPhase = func(state State) {
		if state.Phase == Running {
			s.AskStop()
		}
	}
	s.ReadyCheck.None = true
	s.loop.perform = func(ctx context.Context, action Action, state State) {
		switch {
		case strconv.Itoa(int(action)) != faulty:
			s.perform(ctx, action, state)
		case action == StopWorkload:
			s.tree.Load().Foreign = func(proc.Stat) bool { panic("on purpose") }
			s.perform(ctx, action, state)
		default:
			s.inBackground(ctx, state.Phase, func(*Event) { panic("on purpose") })
		}
	}
	return s.Run().ExitCode
}

func TestLongLivedWorkerIsRestartedAfterAPanic(t *testing.T) {
	var log strings.Builder
	s := &Supervisor{Config: Config{Log: logging.New(&log, zerolog.Disabled, logging.JSON)}}
	runs, finished := 0, make(chan int)
	s.keepRunning("worker", func() {
		if runs++; runs < 3 {
			panic("on purpose")
		}
		finished <- runs
	})
	if got := <-finished; got != 3 {
		t.Errorf("it ran %d times", got)
	}
}
