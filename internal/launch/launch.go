// Package launch starts the app as if graceinit were not in between.
package launch

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/terminal"
	"github.com/graceinit/graceinit/reaper"
	"github.com/graceinit/graceinit/signals"
)

// App is a command that is about to be started.
type App struct {
	Command     []string
	Environment []string
	Stdout      int
	Terminal    *terminal.Terminal // given to the app if graceinit has the foreground

	Scripted  bool // Start found a script or a shell
	inherited []int
}

// KeepDescriptors saves the descriptors beyond stderr that graceinit inherited
// for the app, so that start hooks do not get them.
func (a *App) KeepDescriptors() {
	fds, err := proc.OwnDescriptors()
	for fd := 3; err != nil && fd < 1024; fd++ { // without /proc, try the likely ones
		fds = append(fds, fd)
	}
	for _, fd := range fds {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.CloseOnExec(fd)
			a.inherited = append(a.inherited, fd)
		}
	}
}

// Start runs the app in a process group of its own. A failure is a *Failure.
func (a *App) Start(parent *reaper.Reaper) (child *reaper.Child, err error) {
	for _, fd := range a.inherited {
		_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFD, 0)
		defer unix.Close(fd) // a copy would keep a pipe from EOF, or a port bound
	}
	// In graceinit's own session the group is never orphaned, so the kernel
	// honours Ctrl-Z and sends no HUP to frozen members.
	attributes := &syscall.ProcAttr{Env: a.Environment, Files: []uintptr{0, uintptr(a.Stdout), 2}, Sys: &syscall.SysProcAttr{Setpgid: true}}
	if a.Terminal.HeldBy(unix.Getpgrp()) {
		attributes.Sys.Foreground, attributes.Sys.Ctty = true, a.Terminal.FD
	}
	if self, err := os.Executable(); err == nil && slices.ContainsFunc(a.Environment, namesPID(os.Getpid())) {
		attributes.Env = append(slices.Clip(a.Environment), becomeVariable+"=1")
		if child, err := parent.Start(self, a.Command, attributes); err == nil {
			return child, nil
		}
		attributes.Env = a.Environment
	}
	err = run(a.Command, func(path string, args []string, script bool) (err error) {
		child, err = parent.Start(path, args, attributes)
		a.Scripted = script
		return err
	})
	return child, err
}

// systemd's LISTEN_PID and WATCHDOG_PID must be the app's own, and Go can set
// nothing between fork and exec. So the child is a second graceinit, which
// corrects them and becomes the app.
const becomeVariable = "GRACEINIT_BECOME_APP"

func namesPID(pid int) func(entry string) bool {
	text := strconv.Itoa(pid)
	return func(entry string) bool { return entry == "LISTEN_PID="+text || entry == "WATCHDOG_PID="+text }
}

// BecomeApp returns nil at once, unless this is that second graceinit. Then it
// returns only a *Failure.
func BecomeApp() error {
	if os.Getenv(becomeVariable) == "" {
		return nil
	}
	environment := slices.DeleteFunc(os.Environ(), func(entry string) bool { return entry == becomeVariable+"=1" })
	for i, entry := range environment {
		if name, _, _ := strings.Cut(entry, "="); namesPID(os.Getppid())(entry) {
			environment[i] = name + "=" + strconv.Itoa(os.Getpid())
		}
	}
	return run(os.Args, func(path string, args []string, _ bool) error { return syscall.Exec(path, args, environment) })
}

// run finds the command and starts it as execvp would.
func run(command []string, start func(path string, args []string, script bool) error) error {
	path, err := reaper.LookPath(command[0])
	if err != nil {
		return explain(command[0], path, err)
	}
	head := readHead(path)
	if head.envGetsCarriageReturn() { // env would start, and fail with a puzzling message
		return explain(command[0], path, unix.ENOENT)
	}
	err = start(path, command, !head.binary() || signals.KindOf(signals.ProgramName(command)) != signals.Program)
	if errors.Is(err, unix.ENOEXEC) && !head.binary() { // a script with no shebang
		if start("/bin/sh", append([]string{"/bin/sh", path}, command[1:]...), true) == nil {
			return nil
		}
	}
	if err != nil {
		return explain(command[0], path, err)
	}
	return nil
}
