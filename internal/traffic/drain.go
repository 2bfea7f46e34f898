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
	tick = 50 * time.Millisecond
	// Destroy events carry no time, and telling a probe needs it to within 30 ms.
	shortTick = 5 * time.Millisecond
	// A dump of 50,000 sockets takes about 100 ms, so dumps rest in proportion.
	restPerDump = 4
)

var errNoPorts = errors.New("the workload's ports cannot be seen; set GRACEINIT_DRAIN_PORTS")

// Drain returns once traffic has stopped, or the limits or ctx end the wait. If
// sockets cannot be watched it calls blind and waits for the least time.
func Drain(ctx context.Context, limits Limits, scope Scope, blind func(error)) Result {
	w := &watcher{observer: newObserver(scope), start: time.Now()}
	if limits.Mode != Fixed {
		if err := w.watch(ctx, limits); err != nil {
			blind(err)
		}
	}
	if w.Reason == "" {
		if w.Reason = Waited; !sleep(ctx, limits.Least-w.now()) {
			w.Reason = Interrupted
		}
	}
	w.Took = w.now()
	return w.Result
}

type watcher struct {
	Result
	observer *observer
	closures *sockdiag.Closures
	start    time.Time
	nextDump time.Duration
	missed   bool // events were lost, which only much traffic can cause
}

func (w *watcher) now() time.Duration { return time.Since(w.start) }

func (w *watcher) watch(ctx context.Context, limits Limits) (err error) {
	if len(w.observer.Ports) == 0 {
		return errNoPorts
	}
	if w.closures, err = sockdiag.WatchClosures(); err != nil {
		return err
	}
	defer w.closures.Close()

	for nextTick := time.Duration(0); ; {
		ticks := w.now() >= nextTick
		dumps := ticks && w.now() >= w.nextDump
		if dumps {
			err = w.dump()
		}
		if err := errors.Join(err, w.readClosures()); err != nil {
			return err
		}
		if now := w.now(); ticks {
			seen := w.observer.finish(now, dumps)
			if w.missed {
				seen.New, seen.Late, w.missed = true, 0, false
			}
			w.History = w.Add(seen)
			// Only a fresh dump can show that nothing has come.
			if reason := limits.Ends(w.History, seen); reason != "" && (dumps || now >= limits.Most) {
				w.Reason = reason
				return nil
			}
			if nextTick = min(now+tick, limits.Most); limits.SeeksLull(w.History, now) {
				nextTick = min(now+shortTick, limits.Most)
			}
		}
		if !sleep(ctx, min(shortTick, nextTick-w.now())) {
			w.Reason = Interrupted
			return nil
		}
	}
}

func (w *watcher) dump() error {
	states := sockdiag.AllStates
	if w.observer.seeded {
		states &^= sockdiag.TimeWait.Only()
	}
	began := w.now()
	w.observer.beginDump()
	err := sockdiag.Dump(states, func(socket sockdiag.Socket) { w.observer.open(socket, w.now()) })
	w.nextDump = w.now() + (w.now()-began)*restPerDump
	return err
}

func (w *watcher) readClosures() error {
	missed, err := w.closures.Read(func(socket sockdiag.Socket) { w.observer.closed(socket, w.now()) })
	w.missed = w.missed || missed
	return err
}

func sleep(ctx context.Context, d time.Duration) (slept bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
