//go:build !slim

package rehearse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/load"
	"github.com/graceinit/graceinit/internal/logging"
	"github.com/graceinit/graceinit/internal/ready"
	"github.com/graceinit/graceinit/internal/traffic"
	"github.com/graceinit/graceinit/supervisor"
)

const (
	requestsPerSecond = 50
	warmUp            = time.Second
	routingLag        = 500 * time.Millisecond
	// So that what was sent last has reached the app when routing ends.
	headStart = 100 * time.Millisecond
	pollEvery = 20 * time.Millisecond
)

// findings are what a rehearsal saw.
type findings struct {
	report  supervisor.Report
	failure error // why the app was not stopped under load

	publishes, readyBefore, unreadyAfter bool

	loaded, slowSent bool
	lag              time.Duration
	requests         load.Tally
	slow             load.Failure
	slowEndedEarly   bool
	afterwards       load.Failure
}

type rehearsal struct {
	Options
	findings
	config     supervisor.Config
	supervisor *supervisor.Supervisor
	running    context.Context // until the supervisor has returned
	began      chan struct{}   // closed when the stop is past its first step
}

// Run rehearses a stop and reports whether every verdict is a pass. An error
// means that nothing was started.
func Run(config supervisor.Config, options Options) (passed bool, err error) {
	if err := errors.Join(checkURL("--url", options.URL), checkURL("--slow-url", options.SlowURL)); err != nil {
		return false, err
	}
	r := &rehearsal{Options: options, began: make(chan struct{})}
	if config.Grace == nil { // there is no platform here to do the killing
		config.Grace = new(config.Plan().Grace)
	}
	config.App.Stdout = 2 // stdout is for the verdict
	config.Log = logging.New(os.Stderr, config.LogLevel, cmp.Or(config.LogFormat, logging.Console))
	markBegun := sync.OnceFunc(func() { close(r.began) })
	config.OnPhase = func(state supervisor.State) {
		if state.Phase > supervisor.Unready {
			markBegun()
		}
	}
	r.config = config
	if r.supervisor, err = supervisor.New(config); err != nil {
		return false, err
	}

	var ended context.CancelFunc
	r.running, ended = context.WithCancel(context.Background())
	var exercising sync.WaitGroup
	exercising.Go(func() {
		if r.failure = r.exercise(); r.failure != nil {
			r.supervisor.AskStop()
		}
	})
	r.progress("starting the app")
	r.report = r.supervisor.Run()
	ended()
	exercising.Wait()
	config.Log.Flush()

	result := judge(r.findings)
	if options.JSON {
		return result.Passed, result.writeJSON(os.Stdout)
	}
	return result.Passed, result.writeText(os.Stdout)
}

func (r *rehearsal) progress(text string) { r.config.Log.Info("rehearsal").Msg("rehearsal: " + text) }

func (r *rehearsal) exercise() error {
	client, slow, err := r.awaitApp()
	if err != nil {
		return err
	}
	r.publishes = r.config.ReadyFile != "" || r.config.HealthAddress != ""
	probe := func() bool { return ready.Probe(r.config.ReadyFile, r.config.HealthAddress) == nil }
	if err := r.warmUp(client); err != nil {
		return err
	}
	r.readyBefore = r.publishes && probe()

	// Answers that the app wrote as it ended still have to be read.
	answering, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	context.AfterFunc(r.running, func() { time.AfterFunc(time.Second, giveUp) })
	var requests sync.WaitGroup
	withdrawn := make(chan struct{})
	if r.loaded = client != nil; r.loaded {
		requests.Go(func() { r.requests = client.Run(answering, load.Steady(requestsPerSecond), withdrawn) })
	}
	if drain := r.config.Plan().Drain; r.loaded && drain.Mode != traffic.Off {
		r.lag = min(routingLag, drain.Most/2)
	}
	// The slow request is the last to be routed, which is the hardest case.
	withdraw := func() {
		if r.slowSent = slow != nil; r.slowSent {
			requests.Go(func() {
				sent := time.Now()
				r.slow = slow.Fetch(answering)
				r.slowEndedEarly = time.Since(sent) < headStart || !r.stopBegan()
			})
		}
		close(withdrawn)
	}

	r.sleep(3 * headStart)
	if r.lag == 0 {
		withdraw()
		r.sleep(headStart)
	}
	endedByItself := r.stopBegan()
	if r.lag > 0 {
		r.progress("stopping the app; requests keep coming for " + budget.Seconds(r.lag))
		requests.Go(func() {
			r.sleep(r.lag)
			withdraw()
		})
	} else {
		r.progress("stopping the app")
	}
	r.supervisor.AskStop()
	<-r.began
	r.unreadyAfter = r.publishes && !probe()
	<-r.running.Done()
	requests.Wait()
	if endedByItself {
		return errEndedEarly
	}
	if r.loaded {
		r.afterwards = (&load.Client{URL: client.URL, Timeout: time.Second}).Fetch(context.Background())
	}
	return nil
}

func (r *rehearsal) warmUp(client *load.Client) error {
	if client == nil {
		r.progress("the worker has started; it gets no requests")
		r.sleep(warmUp)
		return nil
	}
	r.progress(fmt.Sprintf("the app is ready; warming up with %d requests a second", requestsPerSecond))
	warm := make(chan struct{})
	time.AfterFunc(warmUp, func() { close(warm) })
	answering, giveUp := context.WithTimeout(r.running, warmUp+r.StartTimeout)
	defer giveUp()
	tally := client.Run(answering, load.Steady(requestsPerSecond), warm)
	switch {
	case r.stopBegan():
		return errEndedEarly
	case tally.Lost() > 0:
		return fmt.Errorf("requests fail even before the stop (%s)", describeFailures(tally))
	}
	return nil
}

func (r *rehearsal) stopBegan() bool {
	select {
	case <-r.began:
		return true
	default:
		return false
	}
}

func (r *rehearsal) sleep(d time.Duration) {
	select {
	case <-r.running.Done():
	case <-time.After(d):
	}
}
