package signals

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/disposition"
	"github.com/graceinit/graceinit/internal/proc"
)

// Inbox receives the signals sent to graceinit. Go drops a signal whose channel
// is full, so those that can begin a stop never share one with the rest.
type Inbox struct {
	Stop  chan os.Signal
	Other chan os.Signal

	stopOn, subscribed proc.SignalSet
}

// Each subscription is a round trip to a runtime thread, so only these, which
// would end graceinit or are sent routinely, are made before the app starts.
var urgent = proc.SetOf(unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTERM)

// Listen catches the usual stop signals. It must come early in main:
// until then, TERM ends the process.
func Listen() *Inbox {
	inbox := &Inbox{Stop: make(chan os.Signal, 16), Other: make(chan os.Signal, 256)}
	inbox.stopOn = proc.SetOf(unix.SIGTERM, unix.SIGINT)
	inbox.subscribe(inbox.stopOn, true)
	return inbox
}

// BeforeStart sends stopOn to the Stop channel and catches the urgent signals.
// One that graceinit inherited as ignored stays so for the app to inherit.
func (i *Inbox) BeforeStart(stopOn proc.SignalSet) {
	i.stopOn |= stopOn
	i.subscribe(i.stopOn|urgent, true)
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE) // a broken stderr must not be fatal
}

// Pending takes the signals that have arrived so far, those still in the
// runtime's own queue included.
func (i *Inbox) Pending() (pending []os.Signal) {
	flush := make(chan os.Signal, 1)
	signal.Notify(flush, unix.SIGTERM)
	signal.Stop(flush) // returns only when that queue is empty
	for _, channel := range [...]chan os.Signal{i.Stop, i.Other} {
		for range len(channel) {
			pending = append(pending, <-channel)
		}
	}
	return pending
}

// AfterStart catches every signal that is left.
func (i *Inbox) AfterStart() {
	// Go installs no handler for these, and outside PID 1 they would be fatal.
	disposition.Swap(32, disposition.Ignore)
	disposition.Swap(34, disposition.Ignore)
	i.subscribe(^proc.SignalSet(0), false)
}

func (i *Inbox) subscribe(set proc.SignalSet, keepIgnored bool) {
	for sig := realTimeMax; sig > 0; sig-- {
		if !set.Has(sig) || i.subscribed.Has(sig) || !Receivable(sig) || keepIgnored && disposition.Ignored(sig) {
			continue
		}
		channel := i.Other
		if i.stopOn.Has(sig) {
			channel = i.Stop
		}
		signal.Notify(channel, sig)
		i.subscribed |= proc.SetOf(sig)
	}
}
