package proc

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Args returns a process's command line. It is empty for a zombie, and for a
// moment during exec and exit.
func Args(pid int) []string {
	data, _ := os.ReadFile(path(pid, "cmdline"))
	return splitAtNUL(data)
}

// Environment returns the variables that a process was started with.
func Environment(pid int) []string { return splitAtNUL(readPrivate(pid, "environ")) }

// Executable returns the base name of the file that a process runs, or "".
func Executable(pid int) string {
	var target string
	if asOwner(pid, func() (err error) {
		target, err = os.Readlink(path(pid, "exe"))
		return err
	}) != nil {
		return ""
	}
	return filepath.Base(strings.TrimSuffix(target, " (deleted)"))
}

// Maps reports whether a process has loaded the named library.
func Maps(pid int, library string) bool {
	return bytes.Contains(readPrivate(pid, "maps"), []byte("/"+library))
}

func readPrivate(pid int, name string) (data []byte) {
	_ = asOwner(pid, func() (err error) {
		data, err = os.ReadFile(path(pid, name))
		return err
	})
	return data
}

func splitAtNUL(data []byte) []string {
	if len(data) == 0 {
		return nil
	}
	return strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
}

// CommandLine rereads the start of one process's command line in a single
// system call. The descriptor follows the process across exec.
type CommandLine struct{ fd int }

// OpenCommandLine opens pid's command line for as long as this process lives.
func OpenCommandLine(pid int) (CommandLine, error) {
	if err := mounted(); err != nil {
		return CommandLine{}, err
	}
	fd, err := unix.Open(path(pid, "cmdline"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return CommandLine{fd}, err
}

// Args returns the arguments in the first 128 bytes.
func (c CommandLine) Args() []string {
	var buffer [128]byte
	n, _ := unix.Pread(c.fd, buffer[:], 0)
	return splitAtNUL(buffer[:max(n, 0)])
}
