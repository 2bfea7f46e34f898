// Package disposition reads and sets what the kernel does with a signal, where
// os/signal has no way to.
package disposition

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Action is the kernel's struct sigaction, whose first word is the handler.
type Action [8]uintptr

// SIG_DFL and SIG_IGN.
var (
	Default = Action{0}
	Ignore  = Action{1}
)

// Ignored reports whether sig is ignored.
func Ignored(sig syscall.Signal) bool { return swap(sig, nil)[0] == Ignore[0] }

// Swap sets sig's action and returns the one before.
func Swap(sig syscall.Signal, action Action) Action { return swap(sig, &action) }

func swap(sig syscall.Signal, action *Action) (before Action) {
	const maskBytes = 8
	// It fails only for KILL and STOP.
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(&before)), maskBytes, 0, 0)
	return before
}
