package e2e

import (
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

func probe(t *testing.T, setting string) int {
	t.Helper()
	return box{settings: []string{setting}, flags: []string{"--probe"}}.start(t).wait()
}

func TestReadinessFollowsTheApp(t *testing.T) {
	t.Parallel()
	health := address()
	c := box{
		settings: []string{"HEALTH_ADDR=" + health, "READY_FILE=ready", "DRAIN=off",
			"ON_DRAIN=test -e ready || note unready", "ON_STOP=job -name hook -until stop", "ON_EXIT=job -name last -until exit"},
		files: map[string]string{"ready": "stale"},
	}.script(t, "job -until listen; app")
	expect := func(ready bool) {
		t.Helper()
		status, code := 503, 1
		if ready {
			status, code = 200, 0
		}
		c.expectStatus("http://"+health+"/readyz", status)
		c.expectStatus("http://"+health+"/livez", 200)
		if c.exists("ready") != ready || probe(t, "HEALTH_ADDR="+health) != code || probe(t, "READY_FILE="+c.dir+"/ready") != code {
			t.Errorf("the file or --probe disagrees with ready = %v", ready)
		}
	}
	c.await("job started")
	expect(false) // other tests' servers listen in this network namespace, as sidecars would
	c.write("listen", "")
	c.await("app started")
	c.until("readiness", func() bool { return c.exists("ready") })
	expect(true)

	for _, path := range []string{"/readyz", "/livez", "/quitquitquit", "/shutdown", "/"} {
		if got := status("POST", "http://"+health+path); got != 404 && got != 405 {
			t.Errorf("POST %s answered %d", path, got)
		}
	}
	expect(true)

	c.signal(syscall.SIGTERM)
	c.await("hook started")
	expect(false)
	c.write("stop", "")
	c.await("last started")
	expect(false)
	c.write("exit", "")
	c.expectExit(7)
	c.expectJournal("job finished, unready, hook finished, " + appStops + ", last finished")
}

func TestReadyCheckURLIsFollowedBothWays(t *testing.T) {
	t.Parallel()
	var answer, checks atomic.Int32
	answer.Store(503)
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(int(answer.Load()))
		checks.Add(1)
	}))
	defer backend.Close()
	c := settings("READY_FILE=deep/ready", "READY_CHECK="+backend.URL, "DRAIN=off").start(t, "app")
	c.until("two checks", func() bool { return checks.Load() > 1 })
	if c.exists("deep/ready") {
		t.Error("ready before the app was")
	}
	answer.Store(200)
	c.until("readiness", func() bool { return c.exists("deep/ready") })
	answer.Store(503)
	c.until("readiness to go", func() bool { return !c.exists("deep/ready") })
}

func TestReadyCheckPortAndNone(t *testing.T) {
	t.Parallel()
	at := address()
	c := settings("READY_FILE=ready", "READY_CHECK="+strings.Split(at, ":")[1]).start(t, "app")
	c.await("app started")
	if c.settle(); c.exists("ready") {
		t.Error("ready on another port")
	}
	defer must(net.Listen("tcp", at)).Close()
	c.until("readiness", func() bool { return c.exists("ready") })

	c = settings("READY_FILE=ready", "READY_CHECK=None").start(t, "job", "-until", "finish")
	c.until("readiness", func() bool { return c.exists("ready") })
	c.write("finish", "")
	if c.expectExit(0); c.exists("ready") {
		t.Error("the file outlives an app that exits by itself")
	}
}

func TestProbeNeedsSomethingToAsk(t *testing.T) {
	t.Parallel()
	c := box{flags: []string{"--probe"}}.start(t)
	c.expectExit(1)
	c.expectSaid("GRACEINIT_READY_FILE or GRACEINIT_HEALTH_ADDR")
}

func TestHealthPortAlreadyTaken(t *testing.T) {
	t.Parallel()
	taken := address()
	defer must(net.Listen("tcp", taken)).Close()
	c := settings("HEALTH_ADDR="+taken).start(t, "app")
	c.expectExit(125)
	c.expectSaid("GRACEINIT_HEALTH_ADDR", "address already in use")
	c.expectNotSaid("app started")
}

func TestProbesAreAnsweredAmidIdleSlowAndOversizedClients(t *testing.T) {
	t.Parallel()
	health := address()
	c := box{settings: []string{"HEALTH_ADDR=" + health, "DRAIN=off"}, wrapper: `ulimit -n 256; exec "$@"`}.start(t, "app")
	c.awaitStatus("http://"+health+"/readyz", 200)
	for i := range 500 {
		conn := must(net.Dial("tcp", health))
		defer conn.Close()
		opening := []string{"", "GET /readyz HTTP/1.1\r\nHost:", "GET /livez HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999\r\n\r\n",
			"GET /" + strings.Repeat("x", 30_000)}[i%4]
		_, _ = conn.Write([]byte(opening)) // it may be turned away
		if i%50 == 49 {
			c.expectStatus("http://"+health+"/readyz", 200)
		}
	}
	c.stop(7)
}

func TestHungReadyCheckDelaysNothing(t *testing.T) {
	t.Parallel()
	silent := must(net.Listen("tcp", address()))
	defer silent.Close()
	health := address()
	c := settings("HEALTH_ADDR="+health, "READY_CHECK=http://"+silent.Addr().String(), "DRAIN=off").start(t, "app")
	defer must(silent.Accept()).Close()
	c.await("app started")
	c.expectStatus("http://"+health+"/readyz", 503)
	c.stop(7)
}

func TestReadyFileOnAReadOnlyOrFullFileSystem(t *testing.T) {
	t.Parallel()
	needNamespaces(t)
	need(t, "mount")
	for options, says := range map[string]string{"ro": "read-only file system", "nr_inodes=1": "no space left"} {
		c := box{
			settings: []string{"READY_FILE=volume/ready", "DRAIN=off"},
			wrapper:  `mkdir volume && mount -t tmpfs -o ` + options + ` none volume && exec "$@"`,
		}.start(t, "app")
		c.await("app started", says)
		c.stop(7)
		if lines := len(c.logged("ready_file")); lines != 1 {
			t.Errorf("%d warnings, want 1", lines)
		}
	}
}
