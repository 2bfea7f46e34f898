package supervisor

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/platform"
	"github.com/graceinit/graceinit/internal/traffic"
)

const second = time.Second

var (
	term      = Event{Kind: StopAsked, Request: Request{Received: syscall.SIGTERM, Pass: syscall.SIGTERM}}
	interrupt = Event{Kind: StopAsked, Request: Request{Received: syscall.SIGINT, Pass: syscall.SIGINT}}
)

// fullPlan has a hook at every event, so that no phase is skipped.
func fullPlan(known bool) budget.Plan {
	in := budget.Input{Platform: platform.Kubernetes, Listens: true}
	if known {
		in.Grace = new(30 * second)
	}
	for event := range hooks.Events {
		in.Hooks[event] = []hooks.Hook{{Timeout: second}}
	}
	return budget.Compute(in)
}

// onward returns the event that ends a phase in the longest stop.
func onward(s State) Event {
	switch s.Phase {
	case Running:
		return term
	case Stopping, KillHooks, Killing:
		return Event{Kind: TimeUp}
	default:
		return Event{Kind: WorkDone, Phase: s.Phase}
	}
}

// reach returns the state on entering a phase.
func reach(plan budget.Plan, phase Phase) State {
	s, _ := Begin(plan)
	for s.Phase != phase {
		event, now := onward(s), s.Since+time.Millisecond
		if event.Kind == TimeUp {
			now = s.Alarm
		}
		s, _ = Step(s, event, now)
	}
	return s
}

var workOf = map[Phase][]Action{
	Launching: {Launch}, Unready: {Withdraw}, DrainHooks: {RunDrainHooks}, Draining: {Drain}, StopHooks: {RunStopHooks},
	Stopping: {StopWorkload}, KillHooks: {RunKillHooks}, Killing: {Kill}, ExitHooks: {RunExitHooks}, Sweeping: {Sweep},
}

func TestEveryPairOfPhaseAndEvent(t *testing.T) {
	const same = Phase(255)
	table := [Done + 1][eventKinds]Phase{
		//           StopAsked AppExited AllGone WorkDone TimeUp
		StartHooks: {Sweeping, same, same, Launching, same},
		Launching:  {Sweeping, same, same, Running, same},
		Running:    {Unready, Unready, same, same, same},
		Unready:    {same, same, same, DrainHooks, DrainHooks},
		DrainHooks: {same, Stopping, same, Draining, StopHooks},
		Draining:   {same, Stopping, same, StopHooks, StopHooks},
		StopHooks:  {same, Stopping, same, Stopping, Stopping},
		Stopping:   {same, same, ExitHooks, same, KillHooks},
		KillHooks:  {same, same, ExitHooks, same, Killing},
		Killing:    {same, same, ExitHooks, same, ExitHooks},
		ExitHooks:  {same, same, same, Sweeping, Sweeping},
		Sweeping:   {same, same, same, Done, Done},
		Done:       {same, same, same, same, same},
	}
	for phase := range Done + 1 {
		for kind := range eventKinds {
			before := reach(fullPlan(true), phase)
			event, now := Event{Kind: kind, Phase: phase, Request: term.Request}, before.Since+time.Millisecond
			if kind == TimeUp {
				now = max(now, before.Alarm)
			}
			after, actions := Step(before, event, now)
			wantPhase, wantActions := table[phase][kind], workOf[table[phase][kind]]
			if wantPhase == same {
				wantPhase = phase
			}
			if after.Phase != wantPhase || !slices.Equal(actions, wantActions) {
				t.Errorf("%s and event %d: got %s and %v, want %s and %v", phase, kind, after.Phase, actions, wantPhase, wantActions)
			}
		}
	}
}

func TestMoments(t *testing.T) {
	plan := fullPlan(true)
	for phase, want := range map[Phase]time.Duration{
		DrainHooks: 12500 * time.Millisecond, Draining: 12500 * time.Millisecond, StopHooks: 13500 * time.Millisecond,
		KillHooks: 27 * second, Killing: 28 * second,
	} {
		if s := reach(plan, phase); s.Deadline-s.StopAt != want {
			t.Errorf("%s has until %s, want %s", phase, s.Deadline-s.StopAt, want)
		}
	}
	if s := reach(plan, KillHooks); s.Since-s.StopAt != 25500*time.Millisecond {
		t.Errorf("the diagnosis begins at %s", s.Since-s.StopAt)
	}
}

func TestExitCodes(t *testing.T) {
	plan := fullPlan(true)
	for name, test := range map[string]struct {
		in    Phase
		event Event
		want  int
	}{
		"stop during a start hook":    {StartHooks, interrupt, 130},
		"failed start hook":           {StartHooks, Event{Kind: WorkDone, Phase: StartHooks, Code: Refused}, 125},
		"command not found":           {Launching, Event{Kind: WorkDone, Phase: Launching, Code: 127}, 127},
		"in time":                     {KillHooks, Event{Kind: AllGone, Code: 7}, 7},
		"killed behind a trap":        {Killing, Event{Kind: AllGone, Code: 0}, 137},
		"only its leftovers killed":   {Killing, Event{Kind: AllGone, Code: 0, AppsOwn: true}, 0},
		"a process that will not die": {Killing, Event{Kind: TimeUp}, 137},
	} {
		before := reach(plan, test.in)
		if after, _ := Step(before, test.event, before.Alarm); after.ExitCode != test.want {
			t.Errorf("%s: exit code %d, want %d", name, after.ExitCode, test.want)
		}
	}
}

func TestSecondInterruptSkipsToTheSignal(t *testing.T) {
	s := reach(fullPlan(true), Draining)
	if s, _ = Step(s, interrupt, second); s.Phase != Draining {
		t.Errorf("the first INT led to %s", s.Phase)
	}
	if s, _ = Step(s, interrupt, second); s.Phase != Stopping || s.Request != term.Request {
		t.Errorf("the second INT led to %s with %v", s.Phase, s.Request)
	}
}

func TestAssumedGracePeriodReportsOnceAndNeverKills(t *testing.T) {
	s := reach(fullPlan(false), Stopping)
	s, actions := Step(s, Event{Kind: TimeUp}, s.Alarm)
	if !slices.Equal(actions, []Action{ReportOverdue}) || s.Phase != Stopping || s.Alarm != 0 {
		t.Errorf("got %v in %s with an alarm at %s", actions, s.Phase, s.Alarm)
	}
}

func randomPlan(random *rand.Rand) budget.Plan {
	maybe := func(most time.Duration) *time.Duration {
		if random.IntN(2) == 0 {
			return nil
		}
		return new(time.Duration(1 + random.Int64N(int64(most))))
	}
	in := budget.Input{
		Platform: []platform.Platform{platform.Kubernetes, platform.Nomad, platform.Docker, platform.None}[random.IntN(4)], Listens: random.IntN(4) > 0,
		Settings: budget.Settings{Grace: maybe(time.Minute), AppTimeout: maybe(time.Minute), DrainMax: maybe(time.Minute), Drain: traffic.Mode(random.IntN(5))},
	}
	in.DrainFor = time.Duration(1+random.IntN(40)) * second
	for event := range hooks.Events {
		for range random.IntN(3) {
			in.Hooks[event] = append(in.Hooks[event], hooks.Hook{Timeout: time.Duration(random.IntN(3)) * 3 * second})
		}
	}
	return budget.Compute(in)
}

// Events come in any order, stale and out of place too; only the alarm is reliable.
func TestRandomEventSequences(t *testing.T) {
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		plan := randomPlan(random)
		s, actions := Begin(plan)
		done := map[Action]int{}
		stopped := false
		for now, steps := time.Duration(0), 0; ; steps++ {
			for _, action := range actions {
				done[action]++
				switch {
				case done[action] > 1:
					t.Fatalf("seed %d: action %d twice", seed, action)
				case action == Launch && stopped:
					t.Fatalf("seed %d: the app starts after a stop", seed)
				case action == StopWorkload && now > s.StopAt+plan.SignalBy+alarmSlack:
					t.Fatalf("seed %d: the signal comes at %s, after the window of %s", seed, now-s.StopAt, plan.Window)
				case action == Kill && (now != s.StopAt+plan.KillAt || done[StopWorkload] == 0 || !plan.Armed && !s.ExitedFirst):
					t.Fatalf("seed %d: a kill at %s, planned for %s, armed: %v", seed, now-s.StopAt, plan.KillAt, plan.Armed)
				}
			}
			if s.Phase == Done {
				break
			}
			if steps > 100 {
				t.Fatalf("seed %d: stuck in %s", seed, s.Phase)
			}

			event := []Event{term, interrupt, {Kind: AppExited}, {Kind: AllGone}, {Kind: TimeUp}, {Kind: WorkDone, Phase: Phase(random.IntN(int(Done)))},
				{Kind: WorkDone, Phase: s.Phase}}[random.IntN(7)]
			now += time.Duration(random.Int64N(int64(time.Millisecond) << random.IntN(15)))
			if steps > 50 { // from here on, nothing comes that a hang could withhold
				now, event = max(now, s.Alarm), onward(s)
				if s.Phase == Stopping && !s.Armed {
					event = Event{Kind: AllGone}
				}
			}
			if s.Alarm > 0 && now >= s.Alarm {
				now, event = max(s.Alarm, s.Since), Event{Kind: TimeUp}
			}
			stopped = stopped || event.Kind == StopAsked
			s, actions = Step(s, event, now)
		}
		if done[Withdraw] != done[StopWorkload] || done[RunExitHooks] != min(done[Withdraw], len(plan.Hooks[hooks.OnExit])) {
			t.Fatalf("seed %d: actions %v", seed, done)
		}
	}
}
