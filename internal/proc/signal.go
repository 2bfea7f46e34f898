package proc

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// Signal sends sig to the process, and never to another that has taken its
// PID. A process that is gone is no error.
func (id ID) Signal(sig syscall.Signal) error {
	// The pidfd pins whoever has the PID now, and the start time then says who that is.
	pidfd, openErr := unix.PidfdOpen(id.PID, 0)
	if openErr == nil {
		defer unix.Close(pidfd)
	}
	stat, err := ReadStat(id.PID)
	switch {
	case err == nil && stat.ID != id:
		return nil
	case err == nil && openErr == nil:
		err = unix.PidfdSendSignal(pidfd, sig, nil, 0)
	case err == nil: // before Linux 5.3, or under an old seccomp profile
		err = unix.Kill(id.PID, sig)
	}
	if errors.Is(err, unix.ESRCH) || errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// ExitCode is a status as a shell reports it: 128+n for death by signal n.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
