package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/graceinit/graceinit/internal/load"
	"github.com/graceinit/graceinit/internal/testbed"
)

// setUp is one way of running the app.
type setUp struct {
	label    string
	init     string // "" for the exec form
	settings []string
	sleep    time.Duration // before the signal, as by preStop
}

var onKubernetes = []string{"KUBERNETES_SERVICE_HOST=127.0.0.1", "GRACE_PERIOD=30"}

var setUps = []setUp{
	{label: "tini", init: "tini"},
	{label: "dumb-init", init: "dumb-init"},
	{label: "sleep 5", sleep: 5 * time.Second},
	{label: "sleep 10", sleep: 10 * time.Second},
	{label: "graceinit", init: "graceinit", settings: onKubernetes},
	{label: "graceinit fast", init: "graceinit", settings: append([]string{"DRAIN=fast"}, onKubernetes...)},
}

// scenario is one row of the results.
type scenario struct {
	spring, pooled bool
	rate           float64
	lag            time.Duration // until routing is withdrawn
}

type outcome struct {
	lost int
	took time.Duration
}

var lags = []time.Duration{300 * time.Millisecond, 1500 * time.Millisecond, 12 * time.Second}

const springJar = "examples/spring-boot/target/app.jar"

// rollout replaces one instance behind HAProxy, which withdraws it late.
func rollout(args []string) {
	flags := flag.NewFlagSet("rollout", flag.ExitOnError)
	spring := flags.Bool("spring", false, "stop the Spring Boot example rather than the bundled server")
	chart := flags.String("svg", "", "draw the rows for new connections at 50 requests/s into this file")
	check(flags.Parse(args))
	need("haproxy", "tini", "dumb-init")
	if *spring {
		must(os.Stat(springJar))
	}
	replacement := "127.0.0.1:" + testbed.Port()
	server := container(nil, "server", "-listen", replacement)
	check(server.Start())
	defer discard(server)

	header := []string{"Connections", "Requests/s", "Withdrawn after"}
	for _, setUp := range setUps {
		header = append(header, setUp.label)
	}
	printHeader(header...)
	var drawn [][]outcome
	for _, pooled := range []bool{false, true} {
		for _, rate := range []float64{1, 50, 500} {
			for _, lag := range lags {
				outcomes := scenario{*spring, pooled, rate, lag}.run(replacement)
				cells := []string{map[bool]string{false: "new", true: "pooled"}[pooled], fmt.Sprint(rate), fmt.Sprint(lag.Seconds(), " s")}
				for _, o := range outcomes {
					cells = append(cells, fmt.Sprintf("%d, %.1f s", o.lost, o.took.Seconds()))
				}
				if printRow(cells...); !pooled && rate == 50 {
					drawn = append(drawn, outcomes)
				}
			}
		}
	}
	if *chart != "" {
		check(os.WriteFile(*chart, []byte(drawChart(drawn)), 0o644))
	}
}

// run tries every set-up, as many at once as two cores can serve.
func (s scenario) run(replacement string) []outcome {
	together := len(setUps)
	if s.rate > 100 {
		together = 2
	}
	outcomes := make([]outcome, len(setUps))
	for first := 0; first < len(setUps); first += together {
		var warm, done sync.WaitGroup
		warm.Add(together)
		for i := first; i < first+together; i++ {
			done.Go(func() {
				app, address := s.startApp(setUps[i])
				warm.Done()
				warm.Wait()
				outcomes[i] = s.replace(app, setUps[i], address, replacement)
			})
		}
		done.Wait()
	}
	return outcomes
}

func (s scenario) startApp(setUp setUp) (*exec.Cmd, string) {
	port := testbed.Port()
	command := []string{"server", "-listen", "127.0.0.1:" + port}
	if s.spring {
		command = []string{"java", "-XX:TieredStopAtLevel=1", "-Xmx128m", "-jar", springJar, "--server.port=" + port}
	}
	if setUp.init != "" {
		command = append([]string{setUp.init, "--", "sh", "-c", `"$@"; true`, "start.sh"}, command...)
	}
	app := container(setUp.settings, command...)
	check(app.Start())
	client := &load.Client{URL: "http://127.0.0.1:" + port}
	awaitAnswer(client)
	client.Run(context.Background(), load.Steady(s.rate), after(time.Second))
	return app, "127.0.0.1:" + port
}

func (s scenario) replace(app *exec.Cmd, setUp setUp, address, replacement string) (result outcome) {
	proxy := startProxy(s.pooled, address, replacement)
	defer proxy.close()
	var steps sync.WaitGroup
	steps.Go(func() {
		time.Sleep(time.Second + setUp.sleep)
		result.took = setUp.sleep + timeStop(app)
	})
	steps.Go(func() {
		time.Sleep(time.Second + s.lag)
		proxy.command("set server app/old state maint")
	})
	finished := make(chan struct{})
	go func() {
		steps.Wait()
		close(finished)
	}()
	client := &load.Client{URL: "http://" + proxy.address, KeepAlive: true, Timeout: 5 * time.Second}
	lost := client.Run(context.Background(), load.Random(s.rate, uint64(s.lag)), finished).Lost()
	return outcome{lost, result.took}
}

type proxy struct {
	process            *exec.Cmd
	address, directory string
}

func startProxy(pooled bool, old, replacement string) proxy {
	p := proxy{address: "127.0.0.1:" + testbed.Port(), directory: must(os.MkdirTemp("", "haproxy"))}
	reuse := "option http-server-close"
	if pooled {
		reuse = "http-reuse always"
	}
	configuration := filepath.Join(p.directory, "haproxy.cfg")
	check(os.WriteFile(configuration, fmt.Appendf(nil, `global
  nbthread 1
  maxconn 2000
  stats socket %s/admin level admin
listen app
  bind %s
  mode http
  retries 0
  %s
  timeout connect 2s
  timeout client 30s
  timeout server 30s
  server old %s
  server new %s backup
`, p.directory, p.address, reuse, old, replacement), 0o644))
	p.process = container(nil, "haproxy", "-db", "-f", configuration)
	check(p.process.Start())
	awaitAnswer(&load.Client{URL: "http://" + p.address})
	return p
}

func (p proxy) command(text string) {
	conn := must(net.Dial("unix", filepath.Join(p.directory, "admin")))
	defer conn.Close()
	must(io.WriteString(conn, text+"\n"))
	must(io.Copy(io.Discard, conn))
}

func (p proxy) close() {
	discard(p.process)
	check(os.RemoveAll(p.directory))
}
