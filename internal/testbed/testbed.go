// Package testbed gives tests and benchmarks a real PID 1 without root, inside
// namespaces from which neither a signal nor a packet can escape.
package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	stageVariable = "TESTBED_STAGE"
	userVariable  = "TESTBED_ONE_USER"
)

// Enter must come first in main. It reports whether this is the copy of the
// program that Isolate started, and does not return in one that Container did.
func Enter() (isolated bool) {
	stage := os.Getenv(stageVariable)
	if stage == "" {
		return false
	}
	check(os.Unsetenv(stageVariable))
	check(unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	check(unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""))
	if stage == "container" {
		path, err := exec.LookPath(os.Args[1])
		check(err)
		check(syscall.Exec(path, os.Args[1:], os.Environ()))
	}
	check(bringUpLoopback())
	return true
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "testbed:", err)
		os.Exit(refused)
	}
}

const refused = 99

func bringUpLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// ErrRefused means that this machine allows no namespaces.
var ErrRefused = errors.New("this machine refuses user, PID, mount or network namespaces")

// Isolate runs this program again in namespaces of its own, and returns its exit code.
func Isolate(args []string, environment ...string) (code int, err error) {
	command := exec.Command("/proc/self/exe", args...)
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	command.Env = append(append(os.Environ(), environment...), stageVariable+"=isolated")
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL}
	if os.Geteuid() != 0 {
		command.Env = append(command.Env, userVariable+"=1")
		command.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		command.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		command.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	err = command.Run()
	if command.ProcessState == nil || command.ProcessState.ExitCode() == refused {
		return 0, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return command.ProcessState.ExitCode(), nil
}

// RealRoot reports whether programs can change to other users.
func RealRoot() bool { return os.Geteuid() == 0 && os.Getenv(userVariable) == "" }

// Container returns a command that runs args as PID 1, with a /proc of its own
// and only the given environment.
func Container(environment []string, args ...string) *exec.Cmd {
	command := exec.Command("/proc/self/exe", args...)
	command.Env = slices.Concat(environment, []string{stageVariable + "=container"})
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS, Setsid: true}
	return command
}

var lastPort atomic.Int32

// Port returns a port that no other caller gets, below the ephemeral range.
func Port() string { return strconv.Itoa(20000 + int(lastPort.Add(1))) }

// Root returns the top of the source tree, which the working directory is in.
func Root() (string, error) {
	module, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(module))), err
}

// Build compiles a package of this module, with cgo only for -race.
func Build(output, pkg string, flags ...string) error {
	command := exec.Command("go", append(append([]string{"build", "-buildvcs=false", "-o", output}, flags...), "github.com/graceinit/graceinit/"+pkg)...)
	if len(flags) == 0 || flags[0] != "-race" {
		command.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if text, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, text)
	}
	return nil
}
