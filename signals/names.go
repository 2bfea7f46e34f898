// Package signals names signals, subscribes to them, and chooses who gets one.
//
// A stop behind a start script runs in rounds: scan.go takes a Snapshot,
// Stop.Decide turns it into Actions without touching the system (one rule_*.go
// file for each rule), and stopper.go carries them out.
package signals

import (
	"errors"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// The real-time range as glibc and container runtimes number it.
const (
	realTimeMin syscall.Signal = 34
	realTimeMax syscall.Signal = 64
)

var errNoSuchSignal = errors.New("not a signal")

// Parse reads TERM, sigterm, 15, RTMIN+3 or RTMAX-1.
func Parse(text string) (syscall.Signal, error) {
	name := strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(text, " ", "")), "SIG")
	if sig := unix.SignalNum("SIG" + name); sig != 0 {
		return sig, nil
	}
	base, lowest := syscall.Signal(0), syscall.Signal(1)
	for prefix, start := range map[string]syscall.Signal{"RTMIN": realTimeMin, "RTMAX": realTimeMax} {
		if offset, found := strings.CutPrefix(name, prefix); found {
			if offset == "" {
				return start, nil
			}
			if !strings.ContainsAny(offset[:1], "+-") {
				return 0, errNoSuchSignal
			}
			name, base, lowest = offset, start, realTimeMin
			break
		}
	}
	offset, err := strconv.ParseInt(name, 10, 8)
	if sig := base + syscall.Signal(offset); err == nil && sig >= lowest && sig <= realTimeMax {
		return sig, nil
	}
	return 0, errNoSuchSignal
}

// Name is the inverse of Parse: TERM, RTMIN+3.
func Name(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return strings.TrimPrefix(name, "SIG")
	}
	if sig >= realTimeMin {
		return "RTMIN+" + strconv.Itoa(int(sig-realTimeMin))
	}
	return strconv.Itoa(int(sig))
}

// Receivable reports whether graceinit can take sig from outside. Go keeps PROF
// and 32 to 34, and sends itself URG; CHLD and PIPE are about graceinit itself.
func Receivable(sig syscall.Signal) bool {
	switch sig {
	case unix.SIGKILL, unix.SIGSTOP, unix.SIGPROF, 32, 33, 34, unix.SIGURG, unix.SIGCHLD, unix.SIGPIPE:
		return false
	default:
		return sig > 0 && sig <= realTimeMax
	}
}
