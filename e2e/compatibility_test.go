package e2e

import (
	"strings"
	"syscall"
	"testing"
)

// Each case runs under the program that owns the flags, and under graceinit.
func TestFlagsDoWhatTheyDoInTiniAndDumbInit(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		peer, flags, script string
		send                []syscall.Signal
		journal             string
		exit                int
	}{
		{"tini", "-s", "exec app", []syscall.Signal{15}, appStops, 7},
		{"tini", "-vvv -w", "exec app", []syscall.Signal{15}, appStops, 7},
		{"tini", "-se7 -e 143", "exec app", []syscall.Signal{15}, appStops, 0},
		{"tini", "-e 7 -e143", "exec job -name app", []syscall.Signal{15}, "", 0},
		{"tini", "-sg", "trap : TERM; app; note cleanup", []syscall.Signal{15}, thenClean, 0},
		{"tini", "-p SIGTERM", "exec app", []syscall.Signal{15}, appStops, 7},
		{"dumb-init", "-cv", "trap 'note cleanup; kill $!; wait' TERM; app & wait; exit 0", []syscall.Signal{15}, "cleanup, " + appStops, 0},
		{"dumb-init", "--single-child --verbose", "exec app", []syscall.Signal{15}, appStops, 7},
		{"dumb-init", "-r 15:3", "exec app -on QUIT", []syscall.Signal{15}, "app got QUIT, app finished", 7},
		{"dumb-init", "--rewrite=10:15", "exec app", []syscall.Signal{10}, appStops, 7},
		{"dumb-init", "--rewrite 15:0 -r1:12", "exec app -on TERM,USR2", []syscall.Signal{15, 1}, "app got USR2, app finished", 7},
	} {
		for _, init := range []string{test.peer, "graceinit"} {
			t.Run(test.flags+"/"+init, func(t *testing.T) {
				t.Parallel()
				c := box{init: need(t, init), flags: strings.Fields(test.flags)}.script(t, test.script)
				c.await("app started")
				c.settle()
				for _, sig := range test.send {
					check(t, c.process(init).Signal(sig))
				}
				c.expectExit(test.exit)
				c.expectJournal(test.journal)
			})
		}
	}
}

func TestExitCodesAreTheSame(t *testing.T) {
	eachInit(t, func(t *testing.T, b box) {
		b.script(t, "exit 42").expectExit(42)
		b.script(t, "kill -INT $$").expectExit(130)
		b.script(t, "kill -KILL $$").expectExit(137)
	})
}

func TestInheritedMask(t *testing.T) {
	t.Parallel()
	// tini hands the mask on; dumb-init and graceinit clear it.
	for init, want := range map[string]string{"tini": "0000000000000200", "dumb-init": "0000000000000000", "graceinit": "0000000000000000"} {
		c := box{init: need(t, init), wrapper: `exec env --block-signal=USR1 "$@"`}.start(t, "grep", "SigBlk", "/proc/self/status")
		c.expectExit(0)
		c.expectSaid(want)
	}
}

func TestParentDeathSignal(t *testing.T) {
	t.Parallel()
	for _, init := range []string{"tini", "graceinit"} {
		c := box{
			init: need(t, init), flags: []string{"-s", "-p", "SIGTERM"},
			wrapper: `sh -c '"$@" & job -until finish' parent "$@"; job -name outer`,
		}.start(t, "app")
		c.await("app started")
		c.write("finish", "")
		c.await("app finished")
		c.expectJournal("job finished, " + appStops)
	}
}

func TestWarnsOfReapedOrphans(t *testing.T) {
	t.Parallel()
	c := box{flags: []string{"-w"}}.script(t, "(true &); exec app")
	c.await("reaped a zombie process", "app started")
	c.stop(7)
}
