package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestHooksRunInOrderAtEveryEvent(t *testing.T) {
	t.Parallel()
	c := settings("DRAIN=off", "GRACE_PERIOD=20",
		"ON_START=note start", "ON_DRAIN_10=note tenth", `ON_DRAIN_2=["note", "second"]`, "ON_DRAIN=note first; exit 3",
		`ON_STOP=note "$(cat /proc/$GRACEINIT_APP_PID/comm)"; test "$GRACEINIT_REMAINING_MS" -gt 0`,
		"ON_KILL=note kill", "ON_EXIT=note exit $GRACEINIT_EXIT_CODE; echo to stdout; exit 9",
	).script(t, "app; :")
	c.await("app started")
	c.stop(7)
	c.expectJournal("start, first, second, tenth, app, " + appStops + ", exit 7")
	c.expectSaid("ON_DRAIN (shell command) failed: it exited with 3", "ON_STOP (shell command) succeeded")
	if strings.Contains(c.stdout.String(), "to stdout") {
		t.Error("a hook wrote to the app's stdout")
	}
}

func TestExitHookRunsAfterACrash(t *testing.T) {
	t.Parallel()
	c := settings("ON_DRAIN=note drain", "ON_EXIT=note exit $GRACEINIT_EXIT_CODE").script(t, "kill -KILL $$")
	c.expectExit(137)
	c.expectJournal("exit 137")
}

func TestAppNeverStartsAfterAFailedOrInterruptedStartHook(t *testing.T) {
	t.Parallel()
	for _, failing := range [][]string{{"ON_START=exit 3"}, {`ON_START=["missing"]`}, {"ON_START=job", "ON_START_TIMEOUT=0.1"}} {
		c := settings(append(failing, "ON_START_1=note next")...).start(t, "app")
		c.expectExit(125)
		c.expectSaid("GRACEINIT_ON_START")
		c.expectNotSaid("app started", "next")
	}
	c := settings("ON_START=job").start(t, "app")
	c.await("job started")
	c.stop(143)
	c.expectNotSaid("app started")
}

func TestHTTPHook(t *testing.T) {
	t.Parallel()
	requests := make(chan string, 4)
	record := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		requests <- fmt.Sprint(r.Method, " ", r.RequestURI, " ", password, " ", r.Header.Get("X-Token"), " ", r.Header.Get("Content-Type"), " ", string(must(io.ReadAll(r.Body))))
	})
	plain, secure := httptest.NewServer(record), httptest.NewTLSServer(record)
	defer plain.Close()
	defer secure.Close()
	port := plain.URL[strings.LastIndex(plain.URL, ":"):]

	c := box{
		env: []string{`SECRET=hunter2 &/"`, "HTTP_PROXY=http://" + address(), "HTTPS_PROXY=http://" + address(), "SSL_CERT_FILE=" + t.TempDir() + "/ca.pem"},
		settings: []string{"DRAIN=off", "LOG_LEVEL=debug",
			"ON_DRAIN=put http://user:hunter2@0.0.0.0" + port + "/a/${SECRET}?token=${SECRET}",
			"ON_DRAIN_HEADERS=Accept: a, b; X-Token: ${SECRET}", `ON_DRAIN_BODY={"token":"${SECRET}"}`,
			"ON_STOP=" + secure.URL + "/hunter2",
			"ON_STOP_1=http://" + address() + "/?token=hunter2", `ON_STOP_2=["false", "hunter2"]`, "ON_STOP_3=false hunter2",
			"ON_EXIT=POST " + plain.URL, "ON_EXIT_BODY=code=${GRACEINIT_EXIT_CODE}&token=${SECRET}"},
	}
	check(t, os.WriteFile(strings.TrimPrefix(c.env[3], "SSL_CERT_FILE="), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))
	running := c.start(t, "app")
	running.await("app started")
	running.stop(7)
	close(requests)
	for _, want := range []string{
		`PUT /a/hunter2%20%26%2F%22?token=hunter2%20%26%2F%22 hunter2 hunter2 &/" application/json {"token":"hunter2 \u0026/\""}`,
		"GET /hunter2    ",
		"POST /   application/x-www-form-urlencoded code=7&token=hunter2+%26%2F%22",
	} {
		if got := <-requests; got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	running.expectSaid("connection refused")
	running.expectNotSaid("hunter2")
	for _, c.flags = range [][]string{{"--plan"}, {"--plan", "--json"}} {
		plan := c.start(t)
		plan.expectExit(0)
		plan.expectSaid("ON_DRAIN: PUT http://0.0.0.0")
		plan.expectNotSaid("hunter2")
	}
}

func TestMisbehavingHooksCostTheAppNothing(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/redirect":
			http.Redirect(w, r, "/followed", http.StatusFound)
		case "/endless":
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 4096))
			}
		case "/hang":
			<-r.Context().Done()
		default:
			t.Error("a redirect was followed")
		}
	}))
	t.Cleanup(server.Close)
	for hook, says := range map[string]string{
		"sleep 1000 | sleep 1000":                   "ran out of time",
		"trap '' TERM; yes | head -c 5000000; job":  "ran out of time",
		"(setsid job -name daemon -on TERM &); :":   "succeeded",
		"env -i " + bin + "/job -on TERM & sleep 0": "succeeded",
		`["/no/such/program"]`:                      "could not be started",
		server.URL + "/redirect":                    "the answer was 302",
		server.URL + "/endless":                     "succeeded",
		server.URL + "/hang":                        "ran out of time",
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			c := settings("DRAIN=off", "ON_DRAIN="+hook, "ON_DRAIN_TIMEOUT=3s", "ON_EXIT="+hook, "ON_EXIT_TIMEOUT=3s").script(t, "app; :")
			c.await("app started")
			c.stop(7)
			c.expectJournal(appStops)
			if lines := c.logged("hook"); len(lines) != 2 || !strings.Contains(fmt.Sprint(lines[0]["message"]), says) {
				t.Errorf("hook lines: %v", lines)
			}
		})
	}
}

func TestHooksWithNoTimeoutShareTheWindowAndLeaveTheAppItsTime(t *testing.T) {
	t.Parallel()
	c := settings("GRACE_PERIOD=12", "MARGIN=2", "ON_DRAIN=job", "ON_DRAIN_1=job -name second", "ON_STOP=job -name third").start(t, "app")
	c.await("app started")
	c.stop(7)
	c.expectSaid("second started", "third started")
	if report := c.report(); report["killed"] != false || report.number("total_ms") < 5000 {
		t.Errorf("report: %v", report)
	}
}

func TestHookLeftoversDieWithASubreaper(t *testing.T) {
	t.Parallel()
	c := box{settings: []string{"ON_START=setsid job &"}, wrapper: `trap : TERM; "$@"; exec job -name outer`}.start(t, "app")
	c.await("app started", "job started")
	c.signal(syscall.SIGTERM)
	c.await("outer started")
	if left := c.processes(); len(left) != 1 {
		t.Errorf("left: %v", left)
	}
}

func TestKillHookRunsBeforeTheKill(t *testing.T) {
	t.Parallel()
	c := settings("GRACE_PERIOD=8", "MARGIN=3", "ON_KILL=kill -0 $GRACEINIT_APP_PID && note alive; job", "ON_KILL_TIMEOUT=2",
		"ON_EXIT=note exit $GRACEINIT_EXIT_CODE", "ON_EXIT_TIMEOUT=2").start(t, "app", "-linger", "1h")
	c.await("app started")
	c.stop(137)
	c.expectJournal("app got TERM, alive, exit 137")
	c.expectKilledAt(3*time.Second, 8*time.Second)
}
