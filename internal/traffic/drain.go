package traffic

import (
	"context"
	"errors"
	"time"

	"github.com/graceinit/graceinit/internal/sockdiag"
)

// Result is how a drain went.
type Result struct {
	Reason Reason
	History
	Took time.Duration
}

const (
	tick     = 50 * time.Millisecond
	lullTick = 5 * time.Millisecond
	// A dump of 50,000 sockets takes about 100 ms, so dumps rest in proportion.
	restPerDump = 4
)

// Drain returns once traffic has stopped, or the limits or ctx end the wait. If
// sockets cannot be watched it calls blind and waits for the least time.
func Drain(ctx context.Context, limits Limits, scope Scope, blind func(error)) Result {
	start := time.Now()
	result := Result{Reason: Waited}
	wait := limits.Least
	if limits.Mode != Fixed {
		var err error
		if result, err = watch(ctx, limits, scope, start); err == nil {
			return result
		}
		blind(err)
		result.Reason = Waited
	}
	if !sleep(ctx, wait-time.Since(start)) {
		result.Reason = Interrupted
	}
	result.Took = time.Since(start)
	return result
}

func watch(ctx context.Context, limits Limits, scope Scope, start time.Time) (Result, error) {
	if len(scope.Ports) == 0 {
		return Result{}, errNoPorts
	}
	closures, err := sockdiag.WatchClosures()
	if err != nil {
		return Result{}, err
	}
	defer closures.Close()

	var (
		result   Result
		nextDump time.Duration
	)
	observer := newObserver(scope)
	closed := func(socket sockdiag.Socket) { observer.closed(socket, time.Since(start)) }
	states := sockdiag.AllStates
	for {
		// Events carry no time, so they are read every tick, and before the dump,
		// which could otherwise bring back a socket that they have just removed.
		missed, err := closures.Read(closed)
		began := time.Since(start)
		dumps := err == nil && began >= nextDump
		if dumps {
			observer.beginDump()
			err = sockdiag.Dump(states, func(socket sockdiag.Socket) { observer.open(socket, time.Since(start)) })
			states &^= sockdiag.TimeWait.Only()
			nextDump = began + (time.Since(start)-began)*(1+restPerDump)
		}
		if err == nil && !observer.seeded { // what closed before the first dump came to it
			_, err = closures.Read(closed)
		}
		if err != nil {
			return result, err
		}
		result.Took = time.Since(start)
		seen := observer.finish(result.Took, dumps)
		seen.New = seen.New || missed
		result.History = result.Add(seen)
		// Only a fresh dump can show that nothing has come.
		if reason := limits.Ends(result.History, seen); reason != "" && (dumps || seen.At >= limits.Most) {
			result.Reason = reason
			return result, nil
		}
		pause := tick
		if limits.SeeksLull(result.History, seen.At) {
			pause = lullTick
		}
		if !sleep(ctx, min(pause, limits.Most-seen.At)) {
			result.Reason, result.Took = Interrupted, time.Since(start)
			return result, nil
		}
	}
}

func sleep(ctx context.Context, d time.Duration) (slept bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

var errNoPorts = errors.New("the workload's ports cannot be seen; set GRACEINIT_DRAIN_PORTS")
