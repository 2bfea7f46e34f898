package budget

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/platform"
	"github.com/graceinit/graceinit/internal/spring"
	"github.com/graceinit/graceinit/internal/traffic"
)

func seconds(n float64) *time.Duration { return new(time.Duration(n * float64(time.Second))) }

func hookAt(event hooks.Event, timeout float64) (all [hooks.Events][]hooks.Hook) {
	all[event] = []hooks.Hook{{Timeout: *seconds(timeout), Shell: true}}
	return all
}

func TestCases(t *testing.T) {
	k8s := platform.Kubernetes
	for name, test := range map[string]struct {
		on       platform.Platform
		settings Settings
		spring   float64
		flip     bool
		want     string // kill at, armed, window, drain, and the grace period to set if it does not fit
	}{
		"Docker":                   {on: platform.Docker, want: "9s false 4.5s 0s-0s"},
		"Docker with a flip":       {on: platform.Docker, flip: true, want: "9s false 4.5s 4.5s-4.5s"},
		"Kubernetes":               {on: k8s, want: "28s false 14s 5s-5s"},
		"Kubernetes, known":        {on: k8s, settings: Settings{Grace: seconds(30)}, want: "28s true 14s 5s-14s"},
		"a 30s phase in a 30s pod": {on: k8s, settings: Settings{Grace: seconds(30)}, spring: 30, want: "28s true 5s 5s-5s set 40s"},
		"phase and executor":       {on: k8s, settings: Settings{Grace: seconds(30)}, spring: 50, want: "28s true 5s 5s-5s set 60s"},
		"preStop":                  {on: k8s, settings: Settings{Grace: seconds(45), PreStop: seconds(10)}, spring: 25, want: "33s true 8s 0s-8s"},
		"Nomad":                    {on: platform.Nomad, want: "4.5s false 2.25s 2.25s-2.25s"},
		"no platform":              {on: platform.None, want: "28s true 14s 0s-0s"},
		"no platform, slow app":    {on: platform.None, spring: 50, want: "53s true 5s 0s-0s"},
		"Cloud Run":                {on: platform.CloudRun, want: "9s true 4.5s 0s-0s"},

		"APP_TIMEOUT beats Spring":        {on: k8s, settings: Settings{Grace: seconds(30), AppTimeout: seconds(10)}, spring: 30, want: "28s true 18s 5s-18s"},
		"stated drain on a guess":         {on: k8s, settings: Settings{Drain: traffic.Fixed, DrainFor: *seconds(60)}, want: "74s false 60s 60s-60s set 79s"},
		"DRAIN_MAX on a guess":            {on: k8s, settings: Settings{DrainMax: seconds(20)}, want: "28s false 20s 5s-20s"},
		"DRAIN_MAX never widens":          {on: k8s, settings: Settings{Grace: seconds(30), DrainMax: seconds(20)}, want: "28s true 14s 5s-14s"},
		"stated drain beats a default":    {on: k8s, settings: Settings{Grace: seconds(30), Drain: traffic.Fixed, DrainFor: *seconds(20)}, want: "28s true 20s 20s-20s"},
		"drain longer than the period":    {on: k8s, settings: Settings{Grace: seconds(30), Drain: traffic.Fixed, DrainFor: *seconds(40)}, want: "28s true 14s 14s-14s set 59s"},
		"exit hook":                       {on: k8s, settings: Settings{Grace: seconds(30), Hooks: hookAt(hooks.OnExit, 0)}, want: "25s true 12.5s 5s-12.5s"},
		"stop hook":                       {on: k8s, settings: Settings{Grace: seconds(30), Hooks: hookAt(hooks.OnStop, 4)}, want: "28s true 14s 5s-10s"},
		"long stop hook spares the drain": {on: k8s, settings: Settings{Grace: seconds(30), Hooks: hookAt(hooks.OnStop, 15)}, want: "28s true 20s 5s-5s"},
		"stated drain and a stop hook":    {on: k8s, settings: Settings{Grace: seconds(30), Drain: traffic.Fixed, DrainFor: *seconds(20), Hooks: hookAt(hooks.OnStop, 0)}, want: "28s true 23s 20s-20s"},
		"kill hook spares the app":        {on: k8s, settings: Settings{Grace: seconds(30), AppTimeout: seconds(12), Hooks: hookAt(hooks.OnKill, 10)}, want: "28s true 6s 5s-6s"},
		"exit hook longer than it all":    {on: platform.Docker, settings: Settings{Grace: seconds(10), Hooks: hookAt(hooks.OnExit, 60)}, want: "4.5s true 2.25s 0s-0s set 68s"},
		"preStop longer than is assumed":  {on: k8s, settings: Settings{PreStop: seconds(40)}, want: "30s false 15s 0s-5s"},
	} {
		p := Compute(Input{Settings: test.settings, Platform: test.on, Spring: spring.Estimate{Timeout: *seconds(test.spring)}, Listens: true, WantsDrain: test.flip})
		got := fmt.Sprintf("%s %v %s %s-%s", Seconds(p.KillAt), p.Armed, Seconds(p.Window), Seconds(p.Drain.Least), Seconds(p.Drain.Most))
		if !p.Fits {
			got += " set " + Seconds(p.Recommended)
		}
		if got != test.want || p.Fits != (len(p.Warnings) == 0) {
			t.Errorf("%s: got %q and %q, want %q", name, got, p.Warnings, test.want)
		}
	}
}

func TestHooksDoNotLingerOnAGuess(t *testing.T) {
	for event, want := range map[hooks.Event]time.Duration{hooks.OnDrain: 5 * time.Second, hooks.OnStop: 8 * time.Second} {
		if p := Compute(Input{Settings: Settings{Hooks: hookAt(event, 0)}, Platform: platform.Kubernetes, Listens: true}); p.SignalBy != want {
			t.Errorf("%s can put off the signal for %s", event, p.SignalBy)
		}
	}
}

func TestOldConnectionsStopCountingAt15Seconds(t *testing.T) {
	in := Input{Settings: Settings{Grace: seconds(120)}, Platform: platform.Kubernetes, Listens: true}
	if drain := Compute(in).Drain; drain.MostForOld != 15*time.Second || drain.Most != 59*time.Second {
		t.Errorf("limits: %+v", drain)
	}
	in.DrainMax = seconds(40)
	if drain := Compute(in).Drain; drain.MostForOld != 40*time.Second || drain.Most != 40*time.Second {
		t.Errorf("limits with DRAIN_MAX: %+v", drain)
	}
}

func TestAnyBudgetIsOrderedAndItsRecommendationFits(t *testing.T) {
	for seed := range uint64(20000) {
		random := rand.New(rand.NewPCG(seed, 1))
		span := func() time.Duration { return time.Duration(1+random.Int64N(1<<random.IntN(32))) * time.Millisecond }
		maybe := func() *time.Duration { return []*time.Duration{nil, new(span())}[random.IntN(2)] }
		in := Input{
			Platform: []platform.Platform{platform.Kubernetes, platform.Heroku, platform.Docker, platform.None}[random.IntN(4)], Listens: true,
			Settings: Settings{Grace: maybe(), PreStop: maybe(), AppTimeout: maybe(), Margin: maybe(), DrainMin: maybe(), DrainMax: maybe(),
				Drain: traffic.Mode(random.IntN(5)), DrainFor: span()},
		}
		if in.Grace != nil && in.Spent(*in.Grace) >= *in.Grace {
			continue // refused as a setting
		}
		for event := range hooks.Events {
			in.Hooks[event] = [][]hooks.Hook{nil, {{Shell: true}}, {{Shell: true, Timeout: span()}}}[random.IntN(3)]
		}
		p := Compute(in)
		moments := []time.Duration{0, p.Drain.Least, p.Drain.MostForOld, p.Drain.Most, p.DrainBy, p.SignalBy, p.Window, p.KillAt}
		for i := 1; i < len(moments); i++ {
			if moments[i] < moments[i-1] {
				t.Fatalf("seed %d: moments out of order: %v", seed, moments)
			}
		}
		if p.KillAt <= 0 || p.Armed && (p.total() != p.Grace || p.DiagnoseAt < p.Window || p.DiagnoseAt > p.KillAt) {
			t.Fatalf("seed %d: %+v", seed, p)
		}
		var text strings.Builder
		if err := p.WriteText(&text); err != nil || !strings.Contains(text.String(), "= "+Seconds(p.total())+"\n") {
			t.Fatalf("seed %d: the timeline does not add up:\n%s", seed, &text)
		}
		if in.Grace = &p.Recommended; !Compute(in).Fits {
			t.Fatalf("seed %d: the recommended %s does not fit", seed, p.Recommended)
		}
	}
}
