package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

func TestStuckStderrDelaysNothing(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"full", "broken", "closed"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			var ends [2]int
			check(t, unix.Pipe2(ends[:], unix.O_CLOEXEC))
			reader, writer := os.NewFile(uintptr(ends[0]), "reader"), os.NewFile(uintptr(ends[1]), "writer")
			defer reader.Close()
			defer writer.Close()
			b := box{
				settings: []string{"GRACE_PERIOD=5", "MARGIN=2", "LOG_LEVEL=debug", "UNKNOWN=1", "ON_STOP=true"},
				prepare:  func(command *exec.Cmd) { command.Stderr = writer },
			}
			switch fault {
			case "full":
				must(writer.Write(make([]byte, must(unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)))))
			case "broken":
				check(t, reader.Close())
			case "closed":
				b.wrapper = `exec "$@" 2>&-`
			}
			for script, want := range map[string]int{"app; :": 7, "app -linger 1h; :": 137} {
				c := b.script(t, script)
				c.await("app started")
				c.stop(want)
			}
		})
	}
}

func TestTERMIsNotLostInAFloodOfSignals(t *testing.T) {
	t.Parallel()
	mixed := []syscall.Signal{unix.SIGHUP, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH, unix.SIGALRM, unix.SIGCHLD, unix.SIGURG, unix.SIGPIPE, unix.SIGPROF, 34, 40}
	for _, script := range []string{"exec app", "app; :"} {
		c := box{}.script(t, strings.Replace(script, "app", "env --ignore-signal=HUP,USR1,USR2,ALRM,40 sh -c 'trap \"exit 7\" TERM; note app started; while :; do sleep 1; done'", 1))
		c.await("app started")
		c.settle()
		pid, random := c.process("graceinit").PID, rand.New(rand.NewPCG(5, 6))
		for range 100_000 {
			check(t, unix.Kill(pid, mixed[random.IntN(len(mixed))]))
		}
		c.stop(7)
	}
}

func TestSignalsThatGoCannotCatchDoNotKillASubreaper(t *testing.T) {
	t.Parallel()
	c := box{init: bin + "/static/graceinit", wrapper: `trap : TERM; "$@"; exit $?`}.start(t, "listener")
	c.await("listener started")
	c.settle()
	for _, sig := range []syscall.Signal{32, 33, 34, unix.SIGPROF, unix.SIGSEGV} {
		c.signal(sig)
	}
	c.await("listener got SEGV")
	c.stop(7)
}

// With no thread or descriptor to be had, every feature is used at once.
func TestAppExhaustsALimit(t *testing.T) {
	t.Parallel()
	const forkAll = `bash -c 'trap "" TERM; while sleep 1000 & do :; done' 2>forks`
	for name, limit := range map[string]func(*testing.T) string{
		"pids cgroup": pidsCgroup,
		"RLIMIT_NPROC": func(t *testing.T) string {
			return fmt.Sprintf(`exec %s --reuid=%d --regid=1234 --clear-groups %s --nproc=60 "$@"`, need(t, "setpriv"), 100_000+rand.IntN(1_000_000), need(t, "prlimit"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			needRoot(t)
			need(t, "bash")
			health := address()
			c := box{init: bin + "/static/graceinit", wrapper: limit(t), settings: []string{
				"GRACE_PERIOD=6", "MARGIN=2", "HEALTH_ADDR=" + health, "READY_FILE=ready", "DRAIN_MAX=0.5", "ON_DRAIN=true", "ON_STOP=http://" + health + "/livez",
			}}.script(t, "(job -until fork; exec "+forkAll+") & app -confined; :")
			c.await("app started")
			c.write("fork", "")
			c.until("a failed fork", func() bool { return strings.Contains(c.read("forks"), "fork") })
			c.awaitStatus("http://"+health+"/readyz", 200)
			c.stop(137)
			c.expectSaid("app finished")
			c.expectKilledAt(4*time.Second, 6*time.Second)
		})
	}
}

// pidsCgroup returns a wrapper that joins a new cgroup with room for 60 tasks.
func pidsCgroup(t *testing.T) string {
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/cgroup")))) {
		parts := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if parts[1] != "pids" && parts[1] != "" {
			continue
		}
		group, err := os.MkdirTemp(filepath.Join("/sys/fs/cgroup", parts[1], parts[2]), "graceinit")
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = os.Remove(group) })
		if limit, err := os.OpenFile(group+"/pids.max", os.O_WRONLY, 0); err == nil {
			must(limit.WriteString("60"))
			check(t, limit.Close())
			return `echo 0 >` + group + `/cgroup.procs && exec "$@"`
		}
	}
	lacks(t, "no pids cgroup can be made")
	return ""
}

func TestNoDescriptorIsLeft(t *testing.T) {
	t.Parallel()
	c := settings("READY_FILE=ready", "DRAIN_MAX=0.2", "DRAIN_PORTS=1", "ON_STOP=true").script(t, "app; :")
	c.await("app started")
	c.until("readiness", func() bool { return c.exists("ready") })
	check(t, unix.Prlimit(c.process("graceinit").PID, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 3, Max: 3}, nil))
	c.stop(7)
	c.expectJournal(appStops)
	if c.exists("ready") {
		t.Error("still ready")
	}
}

func TestCrowdsAreKilledOnTime(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"a thousand that ignore TERM": `(trap '' TERM; for i in $(seq 1000); do sleep 1000 & done); note ready; sleep 1000`,
		"forking during the kill":     `trap '' TERM; for i in 1 2 3 4; do setsid sh -c 'while :; do sleep 100 & sleep 0.02; done' & done; note ready; wait`,
	} {
		for _, wrapper := range []string{`exec "$@"`, `trap : TERM; "$@"; note exit $?; exec job -name outer`} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				c := box{settings: []string{"GRACE_PERIOD=12", "MARGIN=10"}, wrapper: wrapper}.script(t, script)
				c.await("ready")
				c.signal(syscall.SIGTERM)
				if strings.HasPrefix(wrapper, "exec") {
					c.expectExit(137)
				} else {
					c.await("exit 137", "outer started", `"stopped"`)
					c.until("no survivor", func() bool {
						return !slices.ContainsFunc(c.processes()[1:], func(p proc.Stat) bool { return !p.Dead() })
					})
				}
				c.expectKilledAt(2*time.Second, 12*time.Second)
			})
		}
	}
}

func TestStoppedChildStillGetsToFinish(t *testing.T) {
	t.Parallel()
	for _, test := range [][2]string{{"auto", "exec app"}, {"auto", "app; :"}, {"child", "exec app"}, {"group", "app; :"}} {
		c := settings("TARGET="+test[0]).script(t, test[1])
		c.await("app started")
		check(t, c.process("app").Signal(unix.SIGSTOP))
		c.until("the app stopped", func() bool { return c.process("app").Stopped() })
		c.stop(7)
		c.expectJournal(appStops)
	}
}

func TestGoSettingsAreTheAppsAlone(t *testing.T) {
	t.Parallel()
	env := []string{"GOMAXPROCS=64", "GOGC=off", "GOMEMLIMIT=1MiB", "GODEBUG=gctrace=1,gcstoptheworld=2,madvdontneed=0"}
	health := address()
	c := box{env: env, settings: []string{"HEALTH_ADDR=" + health, "READY_CHECK=none", "ON_START=env >hook"}}.script(t, "env; echo over; exec sleep 1000")
	c.await("over")
	startUp := c.stderr.String()
	for range 300 { // enough garbage for many collections
		c.expectStatus("http://"+health+"/livez", 200)
	}
	if c.stderr.String() != startUp {
		t.Error("the app's GODEBUG traces graceinit")
	}
	for _, entry := range env {
		if !strings.Contains(c.stdout.String(), entry+"\n") || !strings.Contains(c.read("hook"), entry+"\n") {
			t.Errorf("%s did not arrive", entry)
		}
	}
	c.expectNotSaid("HELD")
	c.stop(143)
}
