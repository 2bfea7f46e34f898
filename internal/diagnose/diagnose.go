// Package diagnose says who is still there when a stop runs out of time.
package diagnose

import (
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/sockdiag"
	"github.com/graceinit/graceinit/signals"
)

// Leftover describes a process that should have gone.
func Leftover(p *signals.Process) string {
	text := fmt.Sprintf("%s (pid %d) is still there, %s", p.Name, p.PID, p.StateName())
	switch {
	case p.Stopped() && p.Kind != signals.Program:
		text += ": graceinit holds the script until its commands end"
	case p.State == 'D':
		text += ": it waits in the kernel, as on a hung mount"
	case p.Ignored.Has(unix.SIGTERM):
		text += ": it ignores TERM"
	case p.Listens:
		text += ": it has not closed its port"
	}
	return text
}

// IsJVM reports a HotSpot JVM that answers QUIT with a thread dump and carries
// on. Catching QUIT proves nothing, as nginx, gunicorn and Go stop on it; with
// -Xrs a JVM dies of it; and OpenJ9 writes a file.
func IsJVM(p *signals.Process) bool {
	return p.Caught.Has(unix.SIGQUIT) && proc.Executable(p.PID) == "java" &&
		proc.Maps(p.PID, "libjvm.so") && !proc.Maps(p.PID, "libj9vm")
}

// Connections are those still open on one port. The kernel keeps no birth time,
// so a connection's age is the time since its client last sent anything.
type Connections struct {
	Port      uint16
	Open, Old int
	Oldest    time.Duration
}

// OpenConnections counts by port. One is old if its age is over oldAfter.
func OpenConnections(ports []uint16, oldAfter time.Duration) []Connections {
	byPort := make([]Connections, len(ports))
	_ = sockdiag.Dump(sockdiag.Established.Only(), func(socket sockdiag.Socket) { // without it, nothing to say
		if i := slices.Index(ports, socket.Port); i >= 0 {
			c := &byPort[i]
			c.Port, c.Open, c.Oldest = socket.Port, c.Open+1, max(c.Oldest, socket.SinceReceived)
			if socket.SinceReceived > oldAfter {
				c.Old++
			}
		}
	})
	return slices.DeleteFunc(byPort, func(c Connections) bool { return c.Open == 0 })
}

func (c Connections) String() string {
	text := fmt.Sprintf("connections still open on port %d: %d, the oldest %.1fs since its last request", c.Port, c.Open, c.Oldest.Seconds())
	if c.Old > 0 {
		text += fmt.Sprintf("; %d predate the signal, which points to SSE, WebSocket or long polling: have a GRACEINIT_ON_STOP hook ask the app to close them", c.Old)
	}
	return text
}
