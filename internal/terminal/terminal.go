// Package terminal hands the controlling terminal to the app and takes it back.
package terminal

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Terminal is the controlling terminal, open as one of the standard streams.
type Terminal struct{ FD int }

// Controlling returns nil if no standard stream is the controlling terminal.
func Controlling() *Terminal {
	for fd := range 3 {
		if _, err := unix.IoctlGetUint32(fd, unix.TIOCGPGRP); err == nil {
			return &Terminal{fd}
		}
	}
	return nil
}

// Is reports whether a file is any terminal.
func Is(file *os.File) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil
}

// HeldBy reports whether the process group is in the foreground.
func (t *Terminal) HeldBy(group int) bool {
	if t == nil {
		return false
	}
	holder, err := unix.IoctlGetUint32(t.FD, unix.TIOCGPGRP)
	return err == nil && int(holder) == group
}

// Pass gives the foreground from one group to another, if the first has it.
func (t *Terminal) Pass(from, to int) {
	if t.HeldBy(from) {
		FromBackground(func() { _ = unix.IoctlSetPointerInt(t.FD, unix.TIOCSPGRP, to) })
	}
}

// FromBackground runs use with TTOU blocked, which the kernel would otherwise
// raise at a background process that changes the terminal or, under tostop, writes to it.
func FromBackground(use func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGTTOU - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before)
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) }()
	use()
}
