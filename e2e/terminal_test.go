package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

type session struct {
	*container
	keyboard *os.File
}

// onTerminal starts the container as `docker run -it` does.
func (b box) onTerminal(t *testing.T, command ...string) session {
	t.Helper()
	master := must(os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0))
	t.Cleanup(func() { _ = master.Close() })
	check(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	slave := must(os.OpenFile(fmt.Sprint("/dev/pts/", must(unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	defer slave.Close()
	b.env = append(b.env, "TERM=dumb", "PS1=prompt>")
	b.prepare = func(command *exec.Cmd) {
		command.Stdin, command.Stdout, command.Stderr, command.SysProcAttr.Setctty = slave, slave, slave, true
	}
	c := b.start(t, command...)
	go func() { _, _ = io.Copy(&c.stdout, master) }()
	return session{c, master}
}

func (s session) press(keys string) { must(s.keyboard.WriteString(keys)) }

const ctrlC, ctrlZ = "\x03", "\x1a"

// tini and dumb-init must pass these too, which shows that graceinit can replace them.
func eachInit(t *testing.T, test func(*testing.T, box)) {
	t.Parallel()
	for _, init := range []string{"graceinit", "tini", "dumb-init"} {
		t.Run(init, func(t *testing.T) {
			t.Parallel()
			test(t, box{init: need(t, init)})
		})
	}
}

func TestCtrlCReachesTheAppOnceWithNoStrayHUP(t *testing.T) {
	eachInit(t, func(t *testing.T, b box) {
		s := b.onTerminal(t, "app", "-on", "INT,HUP,CONT")
		s.await("app started")
		s.press(ctrlC)
		s.expectExit(7)
		s.expectJournal("app got INT, app finished")
	})
}

func TestJobControlWorksInAShell(t *testing.T) {
	eachInit(t, func(t *testing.T, b box) {
		s := b.onTerminal(t, need(t, "bash"), "--norc")
		s.await("prompt>")
		s.press("job -until finish\n")
		s.await("job started")
		s.press(ctrlZ)
		s.await("Stopped")
		s.write("finish", "")
		s.press("note resuming; fg; exit 9\n")
		s.expectExit(9)
		s.expectJournal("resuming, job finished")
	})
}

func TestStopSignalEndsAnInteractiveShell(t *testing.T) {
	t.Parallel()
	for _, shell := range [][]string{{"bash", "--norc"}, {"dash"}, {"busybox", "ash"}} {
		need(t, shell[0])
		s := box{}.onTerminal(t, shell...)
		s.await("prompt>")
		s.stop(143)

		s = box{}.onTerminal(t, shell...)
		s.await("prompt>")
		s.press("app; note further line\n")
		s.await("app started")
		s.stop(7)
		s.expectJournal(appStops)
	}
}

func TestCtrlZWithNoShellAboveLeavesNothingStopped(t *testing.T) {
	t.Parallel()
	s := settings("LOG_LEVEL=debug").onTerminal(t, "sh", "-c", "note reading; read -r line; note got $line")
	s.await("reading")
	s.press(ctrlZ)
	s.await("sent CONT")
	s.press("hello\n")
	s.expectExit(0)
	s.expectJournal("reading, got hello")
}

func TestCtrlZAndFgWithAShellAbove(t *testing.T) {
	t.Parallel()
	s := box{init: need(t, "bash"), flags: []string{"--norc"}}.onTerminal(t)
	s.await("prompt>")
	s.press(`graceinit sh -c 'note read""ing; read -r line; note got $line'` + "\n")
	s.await("reading")
	s.press(ctrlZ)
	s.await("Stopped")
	s.press("fg; exit\n")
	s.until("the app running again", func() bool { return s.process("sh").Asleep() })
	s.press("hello\n")
	s.expectExit(0)
	s.expectJournal("reading, got hello")
}

func TestLogReachesATerminalThatStopsBackgroundWriters(t *testing.T) {
	t.Parallel()
	s := box{}.onTerminal(t, "sh", "-c", "stty tostop; exec listener")
	s.await("listener started")
	s.signal(syscall.SIGTERM)
	s.expectExit(7)
	s.expectJournal("listener got TERM")
	// The terminal's last bytes can be read after the exit.
	s.eventually("the report", func() bool { return strings.Contains(s.stdout.String(), "graceinit: stopped in") })
}
