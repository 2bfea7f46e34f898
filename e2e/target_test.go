package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestTargets(t *testing.T) {
	t.Parallel()
	for target, want := range map[string][]string{"child": nil, "group": {"app"}, "all": {"app", "other"}} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			c := settings("TARGET="+target).script(t, "setsid app -name other -until finish & app -until finish; note further line")
			c.await("app started", "other started")
			c.signal(syscall.SIGTERM)
			c.until("the shell's end", func() bool { return len(c.logged("signal")) > 0 })
			for _, name := range want {
				c.await(name + " finished")
			}
			c.write("finish", "") // graceinit must wait for those that got nothing
			c.expectExit(7)
			for _, name := range []string{"app", "other"} {
				if got := slices.Contains(c.journal(), name+" got TERM"); got != slices.Contains(want, name) || !slices.Contains(c.journal(), name+" finished") {
					t.Errorf("%s got TERM: %v", name, got)
				}
			}
		})
	}
}

func TestOtherSignalsReachTheWorkloadAndSpareTheScript(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"plain":     "listener; note further line",
		"log pipe":  "listener | tee log | while read -r l; do :; done",
		"tail":      ": >log; listener >>log & tail -f log",
		"sidecar":   "job -name side & listener; :",
		"EXIT trap": "trap : EXIT; listener; :",
	} {
		for _, shell := range []string{"dash", "bash"} {
			t.Run(name+"/"+shell, func(t *testing.T) {
				t.Parallel()
				c := startScript(t, shell, script, box{})
				c.await("listener started")
				c.settle()
				before := len(c.processes())
				for sig, name := range map[syscall.Signal]string{syscall.SIGHUP: "HUP", syscall.SIGUSR1: "USR1", syscall.SIGQUIT: "QUIT"} {
					c.signal(sig)
					c.await("listener got " + name)
				}
				if c.settle(); len(c.processes()) != before || len(c.journal()) != 3 {
					t.Errorf("%d processes became %d", before, len(c.processes()))
				}
				c.stop(7)
			})
		}
	}
}

func TestQUITIsNoStopWhenNginxIsOnlyASidecar(t *testing.T) {
	t.Parallel()
	c := box{}.script(t, `ln -s "$(command -v app)" nginx; ./nginx -on QUIT & app -on TERM,QUIT -exit 3; exit`)
	c.await("nginx started", "app started")
	c.signal(syscall.SIGQUIT)
	c.expectExit(3)
	c.expectJournal("app got QUIT, app finished, nginx got QUIT, nginx finished")
	c.expectNotSaid(`"stopping"`)
}

func TestShellThatTrapsASignalGetsIt(t *testing.T) {
	t.Parallel()
	c := box{}.script(t, "trap 'note reload' HUP; listener & while :; do wait; done")
	c.await("listener started")
	c.signal(syscall.SIGHUP)
	c.await("reload")
	c.stop(7)
	c.expectJournal("reload, listener got TERM")
}

func TestWorksWithFewPrivileges(t *testing.T) {
	t.Parallel()
	const script = "app -exit 0 | sed s/zzz//; note further line"
	for name, test := range map[string]struct{ wrapper, script string }{
		"plain user":                {`exec setpriv --reuid=1234 --regid=1234 --clear-groups --no-new-privs "$@"`, script},
		"root without SYS_PTRACE":   {`exec setpriv --bounding-set=-sys_ptrace "$@"`, "setpriv --reuid=1234 --regid=1234 --clear-groups " + script},
		"root with no capabilities": {`exec setpriv --bounding-set=-all "$@"`, script},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			needRoot(t)
			need(t, "setpriv")
			c := box{wrapper: test.wrapper, settings: []string{"READY_FILE=ready", "DRAIN=off"}}.script(t, test.script)
			c.await("app started")
			c.until("readiness", func() bool { return c.exists("ready") })
			c.stop(0)
			c.expectJournal(appStops)
			c.expectSaid("app: last line")
		})
	}
}

func TestWithoutProcTheGroupIsSignalledAndAwaited(t *testing.T) {
	t.Parallel()
	for says, wrapper := range map[string]string{
		"/proc is not mounted":                   `mount -t tmpfs none /proc && exec "$@"`,
		"/proc belongs to another PID namespace": `exec unshare --pid --fork "$@"`,
	} {
		needNamespaces(t)
		need(t, "mount", "unshare")
		c := box{wrapper: wrapper, init: bin + "/static/graceinit"}.script(t, "setsid app -name other & app; note further line")
		c.await("app started", "other started")
		c.stop(7)
		c.expectJournal(appStops + ", other got TERM, other finished")
		c.expectSaid(says)
	}
}

func TestProcessNamesWithSpacesAndParentheses(t *testing.T) {
	t.Parallel()
	const name = "a) S 1 (b\x1b[2J"
	c := settings("LOG_FORMAT=console").start(t, "sh", "-c", `ln -s "$(command -v app)" "$0"; "./$0" -name app; :`, name)
	c.await("app started")
	c.stop(7)
	c.expectJournal(appStops)
	c.expectSaid("sent TERM to a) S 1 (b?[2J")
}

// This is also a process that will not die.
func TestRefusedSignalIsLoggedAndTheDeadlineKept(t *testing.T) {
	t.Parallel()
	needRoot(t)
	c := box{
		settings: []string{"GRACE_PERIOD=5", "MARGIN=4"},
		wrapper: `trap : TERM; ` + need(t, "setpriv") +
			` --reuid=1234 --inh-caps=+setuid --ambient-caps=+setuid "$@"; note exit $?`,
	}.script(t, "setpriv --reuid=4321 app -name other & app; :")
	c.await("app started", "other started")
	c.signal(syscall.SIGTERM)
	c.wait()
	c.expectJournal(appStops + ", exit 137")
	c.expectSaid("operation not permitted; it runs as another user", "some processes outlived it")
	if lines := strings.Count(c.stderr.String(), "signal_refused"); lines > 3 {
		t.Errorf("%d lines about one process", lines)
	}
}
