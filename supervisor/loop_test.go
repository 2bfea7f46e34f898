package supervisor

import (
	"context"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/platform"
)

// select picks among ready channels at random, so one pass would prove little.
func TestWhatHappensDuringTheForkComesAfterIt(t *testing.T) {
	for round := range 100 {
		stop := make(chan os.Signal, 1)
		l := &loop{start: time.Now(), events: make(chan Event, 4), entered: func(State) {}}
		l.inboxes = func(Phase) (_, _ <-chan os.Signal) { return stop, nil }
		l.requested = func(Phase, os.Signal) (Request, bool) { return term.Request, true }
		l.launch = func(State) Event {
			if round%2 == 0 {
				stop <- syscall.SIGTERM
			} else {
				l.events <- Event{Kind: AppExited, Code: 7}
			}
			return Event{Kind: WorkDone, Phase: Launching}
		}
		var done []Action
		l.perform = func(_ context.Context, action Action, state State) {
			if done = append(done, action); action == StopWorkload {
				l.events <- Event{Kind: AllGone, Code: 7}
			} else {
				l.events <- Event{Kind: WorkDone, Phase: state.Phase}
			}
		}
		end := l.run(Begin(budget.Compute(budget.Input{Platform: platform.None})))
		if end.ExitCode != 7 || !slices.Equal(done, []Action{Withdraw, StopWorkload, Sweep}) {
			t.Fatalf("exit code %d after %v", end.ExitCode, done)
		}
	}
}
