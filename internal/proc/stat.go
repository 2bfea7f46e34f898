// Package proc reads processes from /proc. They can vanish at any moment, so
// every reader treats a failure as "gone or hidden". See proc(5).
package proc

import (
	"bytes"
	"errors"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// ID names a process even after its PID has been reused.
type ID struct {
	PID   int
	Start uint64 // clock ticks since boot
}

// Stat is a process's /proc/PID/stat.
type Stat struct {
	ID
	Comm    string
	State   byte
	Parent  int
	Group   int
	Session int
	Threads int
	exit    syscall.WaitStatus
}

// Dead reports a zombie. A process whose main thread alone has exited shows Z too.
func (s Stat) Dead() bool { return (s.State == 'Z' || s.State == 'X') && s.Threads <= 1 }

// Stopped reports a process stopped by a signal.
func (s Stat) Stopped() bool { return s.State == 'T' }

// Asleep reports a process that waits for an event.
func (s Stat) Asleep() bool { return s.State == 'S' }

// StateName describes the state for people.
func (s Stat) StateName() string {
	switch s.State {
	case 'R':
		return "running"
	case 'S':
		return "sleeping"
	case 'D':
		return "uninterruptible"
	case 'T', 't':
		return "stopped"
	case 'Z':
		return "zombie"
	}
	return string(rune(s.State))
}

var errMalformed = errors.New("malformed /proc file")

// ReadStat reads one process.
func ReadStat(pid int) (Stat, error) {
	var buffer [1024]byte
	data, err := readInto(buffer[:], path(pid, "stat"))
	if err != nil {
		return Stat{}, err
	}
	return parseStat(data)
}

// The name may hold spaces and parentheses, so it ends at the last ")".
func parseStat(data []byte) (Stat, error) {
	const state, parent, group, session, threads, start, exit = 3, 4, 5, 6, 20, 22, 52
	left, right := bytes.IndexByte(data, '('), bytes.LastIndexByte(data, ')')
	if left < 0 || right < left {
		return Stat{}, errMalformed
	}
	stat := Stat{Comm: string(data[left+1 : right])}
	stat.PID = int(number(data[:left], 10))
	index := 2
	for field := range bytes.FieldsSeq(data[right+1:]) {
		switch index++; index {
		case state:
			stat.State = field[0]
		case parent:
			stat.Parent = int(number(field, 10))
		case group:
			stat.Group = int(number(field, 10))
		case session:
			stat.Session = int(number(field, 10))
		case threads:
			stat.Threads = int(number(field, 10))
		case start:
			stat.Start = number(field, 10)
		case exit:
			stat.exit = syscall.WaitStatus(number(field, 10))
		}
	}
	if index < start || stat.PID <= 0 {
		return Stat{}, errMalformed
	}
	return stat, nil
}

// ExitStatus returns how a zombie ended. The kernel shows 0 to a reader that
// may not trace the process, so a 0 has to be read again as its owner.
func (s Stat) ExitStatus() (status syscall.WaitStatus, known bool) {
	if s.exit != 0 {
		return s.exit, true
	}
	owner, err := ReadStatus(s.PID)
	if err != nil || owner.UID == unix.Geteuid() {
		return 0, err == nil
	}
	err = asUser(owner, func() (err error) {
		s, err = ReadStat(s.PID)
		return err
	})
	return s.exit, err == nil
}

func number(text []byte, base int) uint64 {
	value, _ := strconv.ParseUint(string(bytes.TrimSpace(text)), base, 64)
	return value
}

func path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// readInto makes one read, which for a small /proc file is all of it. Scans
// read thousands, and os.ReadFile would triple the system calls.
func readInto(buffer []byte, name string) ([]byte, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	n, err := unix.Read(fd, buffer)
	return buffer[:max(n, 0)], err
}
