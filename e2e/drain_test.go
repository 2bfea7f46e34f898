package e2e

import (
	"context"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/graceinit/graceinit/internal/load"
	"github.com/graceinit/graceinit/internal/testbed"
)

// traffic runs requests until the returned function is called.
func traffic(url string, keepAlive bool) (withdraw func() load.Tally) {
	stop, tally := make(chan struct{}), make(chan load.Tally)
	go func() {
		tally <- (&load.Client{URL: url, KeepAlive: keepAlive}).Run(context.Background(), load.Steady(40), stop)
	}()
	return func() load.Tally {
		close(stop)
		return <-tally
	}
}

func (c *container) expectDrainEnd(want string) {
	c.Helper()
	if got := c.report()["drain_end"]; got != want {
		c.Errorf("the drain ended with %v, want %s", got, want)
	}
}

// The server has no graceful shutdown, and routing outlasts the least drain.
func TestDrainOutlastsRouting(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		listen, connect, as string
		keepAlive           bool
	}{
		"IPv4":       {listen: "127.0.0.1", connect: "127.0.0.1"},
		"IPv6":       {listen: "[::1]", connect: "[::1]"},
		"dual stack": {connect: "127.0.0.1"},
		"keep-alive": {connect: "127.0.0.1", keepAlive: true},
		"other user": {connect: "127.0.0.1", as: "setpriv --reuid=1234 --regid=1234 --clear-groups "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := box{settings: []string{"DRAIN_MIN=0"}, env: []string{"KUBERNETES_SERVICE_HOST=x"}}
			if test.as != "" {
				needRoot(t)
				b.wrapper = "exec " + need(t, "setpriv") + ` --bounding-set=-sys_ptrace "$@"`
			}
			port := ":" + testbed.Port()
			c := b.script(t, test.as+"server -graceful=false -delay 0 -listen '"+test.listen+port+"'; :")
			url := "http://" + test.connect + port
			c.awaitStatus(url, 200)
			withdraw := traffic(url, test.keepAlive)
			c.signal(syscall.SIGTERM)
			time.Sleep(4 * time.Second) // routing is this late
			if tally := withdraw(); tally.Lost() > 0 {
				t.Errorf("lost: %v", tally)
			}
			c.expectExit(143)
			c.expectDrainEnd("quiet")
			if last := c.report().number("last_request_ms"); last < 3000 {
				t.Errorf("the last request is reported at %v ms", last)
			}
		})
	}
}

// No dump can catch a connection that is reset as soon as it is made.
func TestDrainCountsTheShortestConnections(t *testing.T) {
	t.Parallel()
	at := address()
	c := settings("DRAIN=traffic", "DRAIN_MIN=0").start(t, "server", "-listen", at)
	c.awaitStatus("http://"+at, 200)
	c.signal(syscall.SIGTERM)
	for range 11 {
		time.Sleep(370 * time.Millisecond)
		conn := must(net.DialTCP("tcp", nil, must(net.ResolveTCPAddr("tcp", at))))
		check(t, conn.SetLinger(0))
		check(t, conn.Close())
	}
	c.expectExit(0)
}

func TestDrainWaitsForTheRequestInFlight(t *testing.T) {
	t.Parallel()
	at := address()
	c := settings("DRAIN=fast", "DRAIN_MIN=0").start(t, "server", "-graceful=false", "-listen", at)
	c.awaitStatus("http://"+at, 200)
	answer := c.request("http://" + at + "/slow?ms=5000")
	c.stop(143)
	c.expectAnswer(answer, 200)
}

// The limit is ten minutes, so these pass only if the drain ends by itself.
func TestWhatIsNotTraffic(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		setting   string
		at        string // app, health or sidecar
		keepAlive bool
	}{
		"a sidecar's port":   {at: "sidecar"},
		"the health port":    {at: "health"},
		"an ignored peer":    {setting: "DRAIN_IGNORE=10.0.0.1, 127.0.0.0/8", at: "app"},
		"an unwatched port":  {setting: "DRAIN_PORTS=1", at: "app"},
		"pinned connections": {setting: "DRAIN_WATCH=connections", at: "app", keepAlive: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addresses := map[string]string{"app": address(), "health": address(), "sidecar": address()}
			box{}.start(t, "server", "-listen", addresses["sidecar"]).awaitStatus("http://"+addresses["sidecar"], 200)
			c := settings("DRAIN_MIN=0", "DRAIN_MAX=10m", "HEALTH_ADDR="+addresses["health"], "READY_CHECK=http://"+addresses["app"], test.setting).
				start(t, "server", "-listen", addresses["app"], "-delay", "100ms")
			c.awaitStatus("http://"+addresses["health"]+"/readyz", 200)
			defer traffic("http://"+addresses[test.at], test.keepAlive)()
			c.stop(0)
		})
	}
}

func TestOwnHookIsNotTraffic(t *testing.T) {
	t.Parallel()
	at := address()
	c := settings("DRAIN_MIN=0", "DRAIN_MAX=0.5", "ON_DRAIN=http://"+at).start(t, "server", "-listen", at, "-delay", "0")
	c.awaitStatus("http://"+at, 200)
	c.stop(0)
	if last, seen := c.report()["last_request_ms"]; seen {
		t.Errorf("a request is reported at %v ms", last)
	}
}

func TestProbesDoNotKeepTheDrainOpen(t *testing.T) {
	t.Parallel()
	at := address()
	c := settings("DRAIN=traffic", "DRAIN_MIN=0", "DRAIN_MAX=10m").start(t, "server", "-listen", at, "-delay", "0")
	c.awaitStatus("http://"+at, 200)
	go (&load.Client{URL: "http://" + at}).Run(t.Context(), load.Steady(1), nil)
	c.stop(0)
	c.expectDrainEnd("quiet")
}

func TestDrainEndsAtItsLimitAndNamesTheSetting(t *testing.T) {
	t.Parallel()
	at := address()
	c := settings("DRAIN_MAX=2").start(t, "server", "-listen", at)
	c.awaitStatus("http://"+at, 200)
	defer traffic("http://"+at, false)()
	c.stop(0)
	c.expectDrainEnd("arriving")
	if advice, _ := c.report()["drain_advice"].(string); !strings.Contains(advice, "GRACEINIT_DRAIN_MAX") {
		t.Errorf("the advice is %q", advice)
	}
}

func TestDrainEndsAtOnceIfTheAppDies(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{"exec app -until finish": "interrupted", "app -until finish & sleep 1000": "closed"} {
		c := settings("DRAIN_MIN=10m").script(t, script)
		c.await("app started")
		c.signal(syscall.SIGTERM)
		c.await(`"stopping"`)
		c.settle()
		c.write("finish", "")
		c.wait()
		c.expectDrainEnd(want)
	}
}

func TestNoDrainForDockerOrAWorker(t *testing.T) {
	t.Parallel()
	for script, env := range map[string]string{"app": "A=b", "app -worker": "KUBERNETES_SERVICE_HOST=x"} {
		c := box{env: []string{env}}.script(t, script)
		c.await("app started")
		c.stop(7)
		if end, drained := c.report()["drain_end"]; drained {
			t.Errorf("%s: drained until %v", script, end)
		}
	}
}

func TestDrainFallsBackToAFixedWaitWithoutSockDiag(t *testing.T) {
	t.Parallel()
	c := box{settings: []string{"DRAIN_MIN=1", "READY_FILE=ready"}, wrapper: `exec without-netlink "$@"`}.script(t, "app; :")
	c.await("app started")
	c.until("readiness", func() bool { return c.exists("ready") })
	c.stop(7)
	c.expectDrainEnd("fixed")
	if len(c.logged("drain_fallback")) != 1 || c.report().number("drain_ms") < 1000 {
		t.Error("there was not one warning and a wait of a second")
	}
}
