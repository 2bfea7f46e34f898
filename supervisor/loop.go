package supervisor

import (
	"context"
	"os"
	"slices"
	"time"
)

// loop drives Step. Slow work runs elsewhere and comes back as an event, so
// nothing here can block past an alarm.
type loop struct {
	start  time.Time
	events chan Event
	// These are the loop's whole view of the world.
	launch    func(State) Event
	perform   func(context.Context, Action, State)
	entered   func(State)
	inboxes   func(Phase) (stop, other <-chan os.Signal)
	requested func(Phase, os.Signal) (Request, bool)
}

func (l *loop) run(state State, actions []Action) State {
	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	ctx, cancel := context.WithCancel(context.Background())
	for phase := Done; ; {
		if state.Phase != phase { // the work of the phase before is over
			cancel()
			ctx, cancel = context.WithCancel(context.Background())
			phase = state.Phase
			l.entered(state)
		}
		if phase == Done {
			cancel()
			return state
		}
		var event Event
		if slices.Contains(actions, Launch) {
			// Nothing may come between the fork and its result: a stop would take the app for not started.
			event = l.launch(state)
		} else {
			for _, action := range actions {
				l.perform(ctx, action, state)
			}
			if alarm.Stop(); state.Alarm > 0 {
				alarm.Reset(state.Alarm - time.Since(l.start))
			}
			event = l.next(phase, alarm.C)
		}
		state, actions = Step(state, event, time.Since(l.start))
	}
}

func (l *loop) next(phase Phase, alarm <-chan time.Time) Event {
	stop, other := l.inboxes(phase)
	for {
		var sig os.Signal
		select {
		case event := <-l.events:
			return event
		case <-alarm:
			return Event{Kind: TimeUp}
		case sig = <-stop:
		case sig = <-other:
		}
		if request, asks := l.requested(phase, sig); asks {
			return Event{Kind: StopAsked, Request: request}
		}
	}
}
