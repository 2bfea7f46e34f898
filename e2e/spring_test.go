package e2e

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/graceinit/graceinit/internal/testbed"
)

type springApp struct {
	*container
	url string
}

// More JVMs than this at once only slow each other, and every other test.
var jvms = make(chan struct{}, 2)

// onSpring runs a test on the example, on Spring Boot 3.5 and 4. start takes
// settings in which $APP is the app's URL, and the app's arguments.
func onSpring(t *testing.T, test func(t *testing.T, start func(b box, args ...string) springApp)) {
	t.Parallel()
	for version, jar := range map[string]string{"3.5": "app.jar", "4": "app-boot4.jar"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			need(t, "java")
			example := source + "/examples/spring-boot/"
			if _, err := os.Stat(example + "target/" + jar); err != nil {
				lacks(t, "the example is not built; run scripts/build-spring-example.sh")
			}
			test(t, func(b box, args ...string) springApp {
				jvms <- struct{}{}
				defer func() { <-jvms }()
				port := testbed.Port()
				url := "http://127.0.0.1:" + port
				for i, setting := range b.settings {
					b.settings[i] = strings.ReplaceAll(setting, "$APP", url)
				}
				b.env = append([]string{"APP_JAR=" + example + "target/" + jar, "SERVER_PORT=" + port, "JAVA_OPTS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote -Xmx128m"}, b.env...)
				c := b.start(t, append([]string{example + "start.sh"}, args...)...)
				c.awaitStatus(url+"/actuator/health/readiness", 200)
				return springApp{c, url}
			})
		})
	}
}

func TestSpringBootStopsGracefullyBehindAScript(t *testing.T) {
	onSpring(t, func(t *testing.T, start func(box, ...string) springApp) {
		health := "http://" + address()
		app := start(settings("GRACE_PERIOD=60", "HEALTH_ADDR="+health[len("http://"):], "DRAIN=4s",
			"READY_CHECK=$APP/actuator/health/readiness", "ON_DRAIN=POST $APP/internal/prestop"))
		app.awaitStatus(health+"/readyz", 200)
		if got := status("POST", app.url+"/jobs?ms=13000"); got != 200 {
			t.Fatalf("starting the job answered %d", got)
		}
		slow := app.request(app.url + "/slow?ms=10000")
		app.await("job started", "slow request started")

		app.signal(syscall.SIGTERM)
		app.await(`"stopping"`)
		app.expectStatus(health+"/readyz", 503)
		app.expectStatus(health+"/livez", 200)
		app.await("pre-stop hook: refusing traffic")
		app.expectStatus(app.url+"/actuator/health/readiness", 503)
		app.expectStatus(app.url, 200)

		app.await("Commencing graceful shutdown")
		app.awaitStatus(app.url, 0)
		app.expectStatus(health+"/livez", 200)
		app.expectAnswer(slow, 200)
		app.expectExit(143)
		app.expectSaid("job finished", "Graceful shutdown complete")
		if report := app.report(); report["killed"] != false || report.number("exit_code") != 143 {
			t.Errorf("report: %v", report)
		}
	})
}

func TestSpringBootWithNoGracefulShutdownLosesNothing(t *testing.T) {
	onSpring(t, func(t *testing.T, start func(box, ...string) springApp) {
		app := start(box{settings: []string{"DRAIN_MIN=0", "SUCCESS_CODES=143"}, env: []string{"KUBERNETES_SERVICE_HOST=x", "SERVER_SHUTDOWN=immediate"}})
		slow := app.request(app.url + "/slow?ms=7000")
		withdraw := traffic(app.url, false)
		app.signal(syscall.SIGTERM)
		time.Sleep(time.Second) // routing is this late
		if tally := withdraw(); tally.Lost() > 0 {
			t.Errorf("lost: %v", tally)
		}
		app.expectAnswer(slow, 200)
		app.expectExit(0)
	})
}

func (a springApp) subscribe() (stream io.ReadCloser) {
	response, err := new(http.Transport).RoundTrip(must(http.NewRequestWithContext(a.Context(), http.MethodGet, a.url+"/events", nil)))
	check(a.T, err)
	a.Cleanup(func() { _ = response.Body.Close() })
	must(bufio.NewReader(response.Body).ReadString('\n'))
	return response.Body
}

// openSocket returns a WebSocket that has been greeted.
func (a springApp) openSocket() *bufio.Reader {
	conn := must(net.Dial("tcp", strings.TrimPrefix(a.url, "http://")))
	a.Cleanup(func() { _ = conn.Close() })
	must(io.WriteString(conn, "GET /socket HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"))
	frames := bufio.NewReader(conn)
	for read := ""; !strings.HasSuffix(read, "hello"); {
		read += must(frames.ReadString('o'))
	}
	return frames
}

func TestSpringBootHooksEndStreamsAndConsumers(t *testing.T) {
	onSpring(t, func(t *testing.T, start func(box, ...string) springApp) {
		app := start(settings("DRAIN_MIN=0", "ON_DRAIN=POST $APP/internal/prestop", "ON_STOP=POST $APP/internal/close-streams"),
			"--example.consumer=true", "--spring.lifecycle.timeout-per-shutdown-phase=10m")
		stream, socket := app.subscribe(), app.openSocket()
		app.stop(143)
		const closedForRestart = "\x88\x02\x03\xf4" // a close frame with code 1012
		if frame, _ := socket.Peek(4); string(frame) != closedForRestart {
			t.Errorf("the WebSocket ended with %q", frame)
		}
		if _, err := io.ReadAll(stream); err != nil {
			t.Errorf("the stream was cut: %v", err)
		}
		log := app.stdout.String()
		if taken := strings.Count(log, " taken\n"); taken == 0 || taken != strings.Count(log, " acknowledged\n") {
			t.Error("a message was taken and not acknowledged")
		}
		app.expectSaid("fetching no more messages")
		if last, seen := app.report()["last_request_ms"]; seen {
			t.Errorf("the hook or an open stream counted as a request at %v ms", last)
		}
	})
}

// The timeout is only on the JVM's own command line, behind the script.
func TestSpringBootHeldUpByAStreamIsDiagnosed(t *testing.T) {
	onSpring(t, func(_ *testing.T, start func(box, ...string) springApp) {
		app := start(box{
			settings: []string{"GRACE_PERIOD=9", "DRAIN=0.2", "ON_KILL=true", "ON_KILL_TIMEOUT=3"},
			wrapper:  `printf '#!/bin/sh\nexec %s -Dspring.lifecycle.timeout-per-shutdown-phase=PT1M "$@"' "$(command -v java)" >java; chmod +x java; PATH=$PWD:$PATH exec "$@"`,
		})
		app.subscribe()
		app.stop(137)
		app.expectSaid("the budget does not fit", "Full thread dump", "java (pid", "SSE, WebSocket or long polling")
	})
}

func TestSpringBootShutdownEndpoint(t *testing.T) {
	onSpring(t, func(_ *testing.T, start func(box, ...string) springApp) {
		app := start(settings("DRAIN=10m", "ON_DRAIN=POST $APP/actuator/shutdown"),
			"--management.endpoint.shutdown.access=unrestricted", "--management.endpoints.web.exposure.include=health,shutdown")
		slow := app.request(app.url + "/slow?ms=3000")
		app.stop(0)
		app.expectAnswer(slow, 200)
	})
}

func TestJVMThatWouldDieOfQUITGetsNone(t *testing.T) {
	t.Parallel()
	const program = `class Hang { public static void main(String[] a) throws Exception { System.out.println("up"); Thread.sleep(1000000); } }`
	c := box{settings: []string{"GRACE_PERIOD=4", "MARGIN=2"}, files: map[string]string{"Hang.java": program}}.
		script(t, "trap '' TERM; exec "+need(t, "java")+" -Xrs -XX:TieredStopAtLevel=1 Hang.java")
	c.await("up\n")
	c.stop(137)
	c.expectNotSaid("thread_dump")
}
