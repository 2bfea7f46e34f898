// Command bench measures graceinit beside its peers. Run it by scripts/bench.sh.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/graceinit/graceinit/internal/testbed"
)

func main() {
	isolated := testbed.Enter()
	log.SetFlags(0)
	benchmarks := map[string]func([]string){"overhead": overhead, "stop": stopCost, "sockets": sockets, "pinned": pinned, "rollout": rollout}
	// These run under an init, or in a cluster.
	parts := map[string]func([]string){"echo": echoSignals, "hold": holdConnections, "load": loadUntilEOF}
	switch args := slices.Concat(os.Args[1:], []string{""}); {
	case parts[args[0]] != nil:
		parts[args[0]](os.Args[2:])
	case benchmarks[args[0]] == nil:
		log.Fatal("usage: scripts/bench.sh overhead|stop|sockets|pinned|rollout [flags]")
	case isolated:
		benchmarks[args[0]](os.Args[2:])
	default:
		os.Exit(must(testbed.Isolate(os.Args[1:])))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// need ends the benchmark if a peer is not installed.
func need(programs ...string) {
	for _, program := range programs {
		must(exec.LookPath(program))
	}
}

// container prepares a command as PID 1. settings lack the GRACEINIT_ prefix.
func container(settings []string, args ...string) *exec.Cmd {
	environment := []string{"PATH=" + os.Getenv("PATH")}
	for _, setting := range settings {
		if !strings.HasPrefix(setting, "KUBERNETES_") {
			setting = "GRACEINIT_" + setting
		}
		environment = append(environment, setting)
	}
	return testbed.Container(environment, args...)
}

// startAndAwait starts a command and waits for it to write a byte, as its sign of being ready.
func startAndAwait(command *exec.Cmd) (output *os.File) {
	output, input, err := os.Pipe()
	check(err)
	command.Stdout = input
	check(command.Start())
	check(input.Close())
	must(output.Read(make([]byte, 1)))
	return output
}

// timeStop sends TERM and returns the time until the exit.
func timeStop(command *exec.Cmd) time.Duration {
	start := time.Now()
	check(command.Process.Signal(syscall.SIGTERM))
	_ = command.Wait() // any status is an outcome
	return time.Since(start)
}

func discard(command *exec.Cmd) {
	_ = command.Process.Kill()
	_ = command.Wait()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

func printRow(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

func printHeader(cells ...string) {
	printRow(cells...)
	fmt.Println(strings.Repeat("|---", len(cells)) + "|")
}
