package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/graceinit/graceinit/signals"
)

func TestExitCodeIsTheAppsAndNothingIsSaid(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]int{"exit 0": 0, "exit 42": 42, "kill -KILL $$": 137, "kill -USR1 $$": 138} {
		c := box{}.script(t, "echo out; "+script)
		c.expectExit(want)
		if c.stdout.String() != "out\n" || c.stderr.String() != "" {
			t.Errorf("%s: stdout %q, stderr %q", script, &c.stdout, &c.stderr)
		}
	}
}

func TestSuccessCodes(t *testing.T) {
	t.Parallel()
	c := settings("SUCCESS_CODES=7, 143").start(t, "job")
	c.await("job started")
	c.stop(0)
	settings("SUCCESS_CODES=7, 143").script(t, "exit 8").expectExit(8)
	settings("SUCCESS_CODES=127").start(t, "missing").expectExit(127)
}

func TestRunsAsPID1AndReapsOrphans(t *testing.T) {
	t.Parallel()
	needNamespaces(t)
	c := box{}.script(t, `echo parent $PPID; for i in $(seq 200); do (true &); done; exec app`)
	c.await("parent 1\n", "app started")
	c.until("no zombie", func() bool { return len(c.processes()) == 2 })
	c.stop(7)
}

func TestSubreaperTouchesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"auto", "group", "all"} {
		c := box{
			settings: []string{"TARGET=" + target, "GRACE_PERIOD=3", "MARGIN=2"},
			wrapper:  `trap : TERM; app -name neighbour -until finish & "$@"; note exit $?; : >finish; wait`,
		}.script(t, `(setsid job -deaf &); app; :`)
		c.await("app started", "job started", "neighbour started")
		c.signal(syscall.SIGTERM)
		c.wait()
		c.expectJournal("app got TERM, app finished, exit 137, neighbour finished")
	}
}

func TestForwardsEverySignalItCanCatch(t *testing.T) {
	t.Parallel()
	c := settings("STOP_ON=TERM").start(t, "listener")
	c.await("listener started")
	c.settle()
	var want []string
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		switch {
		case sig == syscall.SIGTERM, sig == syscall.SIGKILL, sig == syscall.SIGSTOP:
		case signals.Receivable(sig):
			c.signal(sig)
			want = append(want, "listener got "+signals.Name(sig))
			c.await(want[len(want)-1] + "\n")
		default:
			c.signal(sig) // neither forwarded nor fatal
		}
	}
	c.stop(7)
	c.expectJournal(strings.Join(append(want, "listener got TERM"), ", "))
}

func TestStopSignalIsPassedOnAsReceivedOrAsStated(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		setting string
		send    syscall.Signal
		want    string
	}{
		{"STOP_SIGNAL=", syscall.SIGINT, "INT"},
		{"STOP_SIGNAL=sigusr2", syscall.SIGTERM, "USR2"},
		{"STOP_SIGNAL=RTMIN+3", 37, "RTMIN+3"},
		{"STOP_ON=usr2", syscall.SIGUSR2, "USR2"},
	} {
		c := settings(test.setting).script(t, "app -on TERM,INT,USR2,RTMIN+3; note further line")
		c.await("app started")
		c.signal(test.send)
		c.expectExit(7)
		c.expectJournal("app got " + test.want + ", app finished")
	}
}

func TestRepeatedTERMChangesNothingAndSecondINTSkipsTheDrain(t *testing.T) {
	t.Parallel()
	c := settings("DRAIN=10m").start(t, "listener")
	c.await("listener started")
	c.signal(syscall.SIGINT)
	c.await(`"stopping"`)
	c.signal(syscall.SIGTERM)
	c.signal(syscall.SIGHUP)
	c.await("listener got HUP") // other signals pass through in every phase
	c.signal(syscall.SIGINT)
	c.await("listener got INT")
	c.signal(syscall.SIGTERM)
	check(t, c.process("listener").Signal(syscall.SIGKILL))
	c.expectExit(137)
	c.expectJournal("listener got HUP, listener got INT")
}

func TestChildInheritsAsIfGraceinitWereNotThere(t *testing.T) {
	t.Parallel()
	const prepare = `trap '' HUP INT TTOU; ulimit -Sn 321; umask 027; exec 7</dev/null 9>extra; echo input | `
	const look = `cat; ulimit -Sn; ulimit -Hn; umask; ls /proc/self/fd; grep -E '^Sig(Ign|Blk)' /proc/self/status; echo "$0" "$@"; env | grep -v ^_ | sort`
	// The stand-in for graceinit drops "--" and runs the rest.
	run := func(init string) string {
		c := box{wrapper: prepare + `"$@" 2>/dev/null`, init: init, env: []string{"HOME=/", "ODD=a=b c"}}.start(t, "sh", "-c", "cd /; cd /; "+look, "zero", "", "two words")
		c.expectExit(0)
		return c.stdout.String()
	}
	if got, want := run(""), run("env"); got != want || !strings.Contains(got, "input\n321\n") || !strings.Contains(got, "\n9\n") {
		t.Errorf("under graceinit:\n%s\nwithout:\n%s", got, want)
	}
}

func TestLetsGoOfDescriptorsAndDirectory(t *testing.T) {
	t.Parallel()
	reader, writer, err := os.Pipe()
	check(t, err)
	defer reader.Close()
	c := box{
		settings: []string{"ON_START=(sleep 1000 &)", "ON_STOP=note $(basename $PWD | cut -c1-3)"},
		prepare:  func(command *exec.Cmd) { command.ExtraFiles = []*os.File{writer} },
	}.script(t, "echo hello >&3; exec app 3>&-")
	check(t, writer.Close())
	if got := string(must(io.ReadAll(reader))); got != "hello\n" { // EOF needs every copy closed
		t.Errorf("read %q", got)
	}
	c.await("app started")
	c.until("graceinit in /", func() bool {
		return must(os.Readlink(fmt.Sprintf("/proc/%d/cwd", c.process("graceinit").PID))) == "/"
	})
	c.stop(7)
	c.expectJournal("run, " + appStops) // hooks still run where graceinit was started
}

func TestListenPIDIsTheApps(t *testing.T) {
	t.Parallel()
	activated := box{wrapper: `LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3</dev/null`}
	c := activated.script(t, `test "$LISTEN_PID" = $$ && test -e /proc/self/fd/3 && ! env | grep BECOME`)
	c.expectExit(0)
	activated.start(t, "missing").expectExit(127)
	box{env: []string{"LISTEN_PID=99999"}}.script(t, `test "$LISTEN_PID" = 99999`).expectExit(0)
}

func TestWhatTheAppLeavesBehindIsStopped(t *testing.T) {
	t.Parallel()
	c := box{}.script(t, "app & job -until finish; exit 3")
	c.await("app started")
	c.write("finish", "")
	c.expectExit(3)
	c.expectJournal("job finished, " + appStops)

	// Nobody else would ever kill it, so an assumed grace period is no bar.
	c = box{settings: []string{"GRACE_PERIOD="}, env: []string{"NOMAD_ALLOC_ID=1"}}.script(t, "trap '' TERM; sleep 1000 & exit 3")
	c.expectExit(3)
	if c.report()["killed"] != true {
		t.Error("the report does not tell of the kill")
	}
}

func TestCommandThatCannotRunGetsItsCause(t *testing.T) {
	t.Parallel()
	foreign := "\x7fELF\x02\x01\x01" + strings.Repeat("\x00", 9) + "\x02\x00\xff\x7f" + strings.Repeat("\x00", 200)
	for _, test := range []struct {
		command, file, says string
		exit                int
	}{
		{"missing", "", "not found in PATH", 127},
		{"./missing", "", "not found", 127},
		{"start.sh", "#!/bin/sh\n", "write ./start.sh", 127},
		{"java -jar app.jar --token=hunter2", "", "whole command line was passed as one argument", 127},
		{"./start.sh", "#!/no/such/bash\n", "interpreter /no/such/bash was not found", 127},
		{"./start.sh", "#!/bin/sh\r\necho\r\n", "CRLF", 127},
		{"./start.sh", "#!/usr/bin/env bash\r\necho\r\n", "CRLF", 127},
		{"./start.sh", foreign, "another architecture", 126},
		{"/etc/passwd", "", "not executable", 126},
		{"/etc", "", "is a directory", 126},
		{"./start.sh", "echo no shebang $0 >&2; exit 5\n", "no shebang ./start.sh", 5},
	} {
		c := box{files: map[string]string{"start.sh": test.file}}.start(t, test.command)
		c.expectExit(test.exit)
		c.expectSaid(test.says)
		c.expectNotSaid("hunter2")
	}
}

func TestBadSettingsAreAllReportedBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	c := settings("GRACE_PERIOD=soon", "TARGET=everyone", "DRAIN=-5", "STOP_SIGNAL="+strings.Repeat("x", 100_000),
		"ON_START=note hook", "ON_DRAIN=POST http://user:hunter2@/x", "LOG_LEVEL=off").start(t, "app")
	c.expectExit(125)
	c.expectJournal("")
	c.expectSaid(`GRACEINIT_GRACE_PERIOD="soon"`, "Example: GRACEINIT_GRACE_PERIOD=30s", `GRACEINIT_TARGET="everyone"`,
		"negative", "longer than 4 KiB", "GRACEINIT_ON_DRAIN")
	c.expectNotSaid("hunter2", "app started")
	if size := len(c.stderr.String()); size > 2000 {
		t.Errorf("the message is %d bytes long", size)
	}
}

func TestUnknownSettingIsOnlyAWarning(t *testing.T) {
	t.Parallel()
	c := settings("GRACE_PERIDO=30", "PORT=tcp://10.0.0.1:80").script(t, "exit 4")
	c.expectExit(4)
	c.expectSaid("GRACEINIT_GRACE_PERIDO is not a setting and is ignored; the nearest is GRACEINIT_GRACE_PERIOD")
}

func TestShellFormEntrypointGetsAWarning(t *testing.T) {
	t.Parallel()
	needNamespaces(t)
	for wrapper, warned := range map[string]bool{`"$@"; :`: true, `exec "$@"`: false, `trap 'kill $!' TERM; "$@" & wait`: false} {
		c := box{wrapper: wrapper}.start(t, "true")
		c.expectExit(0)
		if got := len(c.logged("shell_entrypoint")) == 1; got != warned {
			t.Errorf("%s: warned: %v", wrapper, got)
		}
	}
}

func TestLogFormatsAndLevels(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{
		"LOG_FORMAT=Console": "INF graceinit: stopped in", "LOG_FORMAT=": `"event":"stopped"`, "LOG_LEVEL=off": "", "LOG_LEVEL=warn": "",
	} {
		c := settings(setting).start(t, "app")
		c.await("app started")
		c.stop(7)
		if got := c.stderr.String(); !strings.Contains(got, want) || want == "" && got != "" || c.stdout.String() != "app: first line\napp: last line\n" {
			t.Errorf("%s: stdout %q, stderr %q", setting, &c.stdout, got)
		}
	}
}
