package proc

import (
	"bytes"
	"os"
	"syscall"
)

// SignalSet holds signal n in bit n-1, as the kernel prints it.
type SignalSet uint64

// SetOf builds a set.
func SetOf(members ...syscall.Signal) SignalSet {
	var set SignalSet
	for _, sig := range members {
		if sig > 0 {
			set |= 1 << (sig - 1)
		}
	}
	return set
}

// Has reports whether sig is in the set.
func (s SignalSet) Has(sig syscall.Signal) bool { return s&SetOf(sig) != 0 }

// Status is a process's /proc/PID/status.
type Status struct {
	UID, GID int
	Caught   SignalSet
	Ignored  SignalSet
	Blocked  SignalSet
	Pending  SignalSet
	Switches uint64 // context switches: equal counts mean that it has not run

	hasMasks   bool // gVisor prints none
	namespaces int  // PID namespaces from the one that mounted /proc to the process's
}

// Handles reports whether the process acts on sig itself: by a handler, or by
// blocking it for signalfd or sigwait.
func (s Status) Handles(sig syscall.Signal) bool { return (s.Caught | s.Blocked).Has(sig) }

// ReadStatus reads one process.
func ReadStatus(pid int) (Status, error) {
	var buffer [4096]byte
	data, err := readInto(buffer[:], path(pid, "status"))
	if len(data) == len(buffer) { // a long list of groups comes before the masks
		data, err = os.ReadFile(path(pid, "status"))
	}
	if err != nil {
		return Status{}, err
	}
	return parseStatus(data), nil
}

func parseStatus(data []byte) Status {
	var status Status
	for line := range bytes.Lines(data) {
		key, value, _ := bytes.Cut(line, []byte(":\t"))
		first, _, _ := bytes.Cut(value, []byte("\t"))
		switch string(key) {
		case "Uid":
			status.UID = int(number(first, 10))
		case "Gid":
			status.GID = int(number(first, 10))
		case "NSpid":
			status.namespaces = bytes.Count(value, []byte("\t")) + 1
		case "SigCgt":
			status.Caught, status.hasMasks = SignalSet(number(value, 16)), true
		case "SigIgn":
			status.Ignored = SignalSet(number(value, 16))
		case "SigBlk":
			status.Blocked = SignalSet(number(value, 16))
		case "ShdPnd":
			status.Pending = SignalSet(number(value, 16))
		case "voluntary_ctxt_switches", "nonvoluntary_ctxt_switches":
			status.Switches += number(value, 10)
		}
	}
	return status
}
