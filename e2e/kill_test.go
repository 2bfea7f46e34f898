package e2e

import (
	"encoding/json"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAppThatIgnoresTERMIsKilledAtTheComputedMoment(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"app":             "exec job -deaf",
		"behind a script": "job -deaf; note further line",
		"loop":            "trap '' TERM; note job started; while :; do sleep 0.1; done",
		"catches QUIT":    "exec job -deaf -on QUIT",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := settings("GRACE_PERIOD=6", "MARGIN=4").script(t, script)
			c.await("job started")
			c.stop(137)
			c.expectKilledAt(2*time.Second, 6*time.Second)
			c.expectSaid("it ignores TERM")
			c.expectJournal("")
		})
	}
}

func TestAssumedGracePeriodLeavesTheKillToThePlatform(t *testing.T) {
	t.Parallel()
	c := box{settings: []string{"GRACE_PERIOD=", "ON_KILL=note kill"}, env: []string{"FLY_MACHINE_ID=1"}}.script(t, "exec job -deaf -until finish")
	c.await("job started")
	c.signal(syscall.SIGTERM)
	c.await("set GRACEINIT_GRACE_PERIOD", "job (pid")
	c.await(`"process_left"`)
	c.write("finish", "")
	c.expectExit(0)
	c.expectJournal("job finished")
}

func TestOldConnectionsAreNamedBeforeTheKill(t *testing.T) {
	t.Parallel()
	at := address()
	c := settings("GRACE_PERIOD=7", "MARGIN=2", "DRAIN=0.5").script(t, "server -listen "+at+"; :")
	c.awaitStatus("http://"+at, 200)
	answer := c.request("http://" + at + "/slow?ms=3600000")
	c.stop(137)
	c.expectAnswer(answer, 0)
	_, port, _ := net.SplitHostPort(at)
	c.expectSaid("connections still open on port "+port+": 1", "SSE, WebSocket or long polling", "server (pid")
}

func TestTerminationLog(t *testing.T) {
	t.Parallel()
	needNamespaces(t)
	need(t, "mount")
	for script, want := range map[string]string{
		"exec job -deaf": "graceinit: stopped in",
		"echo mine >/dev/termination-log; exec job -deaf": "mine\n",
		"exec job": "",
	} {
		c := box{
			settings: []string{"GRACE_PERIOD=4", "MARGIN=2"},
			files:    map[string]string{"message": ""},
			wrapper:  `mount -t tmpfs none /dev && : >/dev/termination-log && mount --bind message /dev/termination-log && exec "$@"`,
		}.script(t, script)
		c.await("job started")
		c.signal(syscall.SIGTERM)
		c.wait()
		if got := c.read("message"); got != want && (!strings.HasPrefix(want, "graceinit") || !strings.HasPrefix(got, want) || !strings.Contains(got, "it ignores TERM")) {
			t.Errorf("%s: the termination log holds %q", script, got)
		}
	}
}

func TestPlan(t *testing.T) {
	t.Parallel()
	b := box{
		settings: []string{"GRACE_PERIOD=30"}, flags: []string{"--plan", "--json"},
		env: []string{"KUBERNETES_SERVICE_HOST=x", "JAVA_TOOL_OPTIONS=-Dspring.lifecycle.timeout-per-shutdown-phase=30s"},
	}
	c := b.start(t)
	c.expectExit(1)
	var plan fields
	check(t, json.Unmarshal([]byte(c.stdout.String()), &plan))
	for name, want := range (fields{"platform": "kubernetes", "grace_s": 30.0, "drain_min_s": 5.0, "drain_max_s": 5.0,
		"kill_at_s": 28.0, "kill_armed": true, "recommended_grace_s": 40.0}) {
		if plan[name] != want {
			t.Errorf("%s is %v, want %v", name, plan[name], want)
		}
	}

	b.flags = []string{"--plan"}
	c = b.start(t, "java", "-jar", "app.jar", "--spring.lifecycle.timeout-per-shutdown-phase=20000")
	c.expectExit(0)
	c.expectSaid("=20000, from the command line", "Sum: 8s drain + 20s app + 2s margin = 30s")

	b.flags = nil
	c = b.start(t, "true")
	c.expectExit(0)
	c.expectSaid("set GRACEINIT_GRACE_PERIOD and terminationGracePeriodSeconds to 40")

	needNamespaces(t)
	c = box{settings: []string{"GRACE_PERIOD="}, flags: []string{"--plan"}}.start(t)
	c.expectExit(0)
	c.expectSaid("docker", "10s (assumed", "application.yml is not read, and GRACEINIT_APP_TIMEOUT takes its place")
}
