package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/load"
	"github.com/graceinit/graceinit/internal/testbed"
)

var inits = []string{"tini", "dumb-init", "catatonit", "graceinit", "graceinit-slim"}

// overhead measures what an init costs when nothing goes wrong. Its arguments
// pick figures by name.
func overhead(only []string) {
	need(inits...)
	printHeader(slices.Concat([]string{"Figure"}, inits, []string{"graceinit ÷ tini"})...)
	for _, figure := range []struct {
		name    string
		measure func()
	}{
		{"size", binarySize}, {"start", startToExit}, {"gap", deafAtStart}, {"signal", forwarding}, {"orphans", orphans},
		{"idle", idle}, {"probes", probes}, {"kill", killLateness},
	} {
		if len(only) == 0 || slices.Contains(only, figure.name) {
			figure.measure()
		}
	}
}

// compare prints the median of each init's samples, which are taken in turns.
func compare(label, format string, rounds int, sample func(init string) float64) {
	samples := map[string][]float64{}
	for range rounds {
		for _, init := range inits {
			samples[init] = append(samples[init], sample(init))
		}
	}
	cells := []string{label}
	for _, init := range inits {
		cells = append(cells, fmt.Sprintf(format, median(samples[init])))
	}
	printRow(append(cells, fmt.Sprintf("%.2f", median(samples["graceinit"])/median(samples["tini"])))...)
}

func printOwn(label, value string) { printRow(label, "", "", "", value, "", "") }

func binarySize() {
	compare("Binary, MB", "%.2f", 1, func(init string) float64 { return float64(must(os.Stat(must(exec.LookPath(init)))).Size()) / 1e6 })
}

func startToExit() {
	compare("Start to exit for `true`, ms", "%.2f", 1000, func(init string) float64 {
		command := exec.Command(init, "--", "/bin/true")
		command.Env, command.SysProcAttr = []string{}, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}
		start := time.Now()
		check(command.Run())
		return milliseconds(time.Since(start))
	})
}

// deafAtStart sends TERM at moments spread evenly over the start. The share
// that does not end in a clean 143 gives the time for which an init cannot hear it.
func deafAtStart() {
	const span, moments = 5 * time.Millisecond, 250
	compare("Time after exec in which TERM is missed, ms", "%.2f", 1, func(init string) float64 {
		missed := 0
		for moment := range time.Duration(moments) {
			command := exec.Command(init, "--", "/bin/sleep", "100")
			command.Env, command.SysProcAttr = []string{}, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}
			check(command.Start())
			pause := unix.NsecToTimespec(int64(span * moment / moments))
			_ = unix.Nanosleep(&pause, nil) // time.Sleep is no finer than a millisecond
			dropped := time.AfterFunc(200*time.Millisecond, func() { _ = command.Process.Kill() })
			if timeStop(command); !dropped.Stop() || command.ProcessState.ExitCode() != 143 {
				missed++
			}
		}
		return milliseconds(span) * float64(missed) / moments
	})
}

func forwarding() {
	commands, answers := map[string]*exec.Cmd{}, map[string]*os.File{}
	for _, init := range inits {
		commands[init] = container(nil, init, "--", "bench", "echo")
		answers[init] = startAndAwait(commands[init])
		answers[init].Fd() // makes reads block, which spares them the poller's delay
		defer discard(commands[init])
	}
	compare("Signal to the app's answer, µs", "%.0f", 2000, func(init string) float64 {
		time.Sleep(500 * time.Microsecond)
		start := time.Now()
		check(unix.Kill(commands[init].Process.Pid, unix.SIGUSR1))
		must(answers[init].Read(make([]byte, 1)))
		return time.Since(start).Seconds() * 1e6
	})
}

// echoSignals answers each USR1 with a byte. Go's handler would add as much
// delay as is being measured, so it starts over with USR1 blocked and waits for it.
func echoSignals(args []string) {
	runtime.LockOSThread()
	set := unix.Sigset_t{}
	set.Val[0] = 1 << (unix.SIGUSR1 - 1)
	if len(args) == 0 {
		check(unix.PthreadSigmask(unix.SIG_BLOCK, &set, nil))
		check(syscall.Exec("/proc/self/exe", []string{"bench", "echo", "blocked"}, nil))
	}
	for errno := syscall.Errno(0); ; {
		if errno == 0 {
			must(unix.Write(1, []byte{'.'}))
		}
		_, _, errno = unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&set)), 0, 0, 8, 0, 0)
	}
}

func orphans() {
	const script = `echo; i=0; while [ $i -lt 10000 ]; do (: &); i=$((i+1)); done; echo; exec sleep 100`
	compare("CPU to reap 10,000 orphans, ms", "%.0f", 3, func(init string) float64 {
		command := container(nil, init, "--", "sh", "-c", script)
		output := startAndAwait(command)
		defer discard(command)
		before := testbed.UsageOf(command.Process.Pid)
		must(output.Read(make([]byte, 1)))
		time.Sleep(100 * time.Millisecond)
		return milliseconds(testbed.UsageOf(command.Process.Pid).CPU - before.CPU)
	})
}

func idle() {
	commands, before := map[string]*exec.Cmd{}, map[string]testbed.Usage{}
	for _, init := range inits {
		commands[init] = container(nil, init, "--", "sleep", "100")
		check(commands[init].Start())
		defer discard(commands[init])
	}
	time.Sleep(time.Second)
	usage := func(init string) testbed.Usage { return testbed.UsageOf(commands[init].Process.Pid) }
	for _, init := range inits {
		before[init] = usage(init)
	}
	time.Sleep(10 * time.Second)
	compare("Idle wake-ups in 10 s", "%.0f", 1, func(init string) float64 { return float64(usage(init).WakeUps - before[init].WakeUps) })
	compare("Idle anonymous memory, MiB", "%.2f", 1, func(init string) float64 { return float64(usage(init).AnonymousKiB) / 1024 })
}

func probes() {
	address := "127.0.0.1:" + testbed.Port()
	command := container([]string{"HEALTH_ADDR=" + address}, "graceinit", "--", "server")
	check(command.Start())
	defer discard(command)
	client := &load.Client{URL: "http://" + address + "/readyz"}
	awaitAnswer(client)
	if tally := client.Run(context.Background(), load.Steady(10), after(time.Minute)); tally.Lost() > 0 {
		check(fmt.Errorf("probes failed: %v", tally))
	}
	printOwn("Peak RSS with a probe every 100 ms for 60 s, MiB", fmt.Sprintf("%.1f", float64(testbed.UsageOf(command.Process.Pid).PeakKiB)/1024))
}

func killLateness() {
	busy := container(nil, "sh", "-c", fmt.Sprintf(`for i in $(seq %d); do while :; do :; done & done; echo; wait`, 2*runtime.NumCPU()))
	startAndAwait(busy)
	defer discard(busy)
	var late []float64
	for range 30 {
		late = append(late, lateness(`trap "" TERM; echo; exec sleep 100`, time.Second))
	}
	printOwn("SIGKILL after its moment, all cores busy, ms", medianAndWorst(late))
}

func medianAndWorst(samples []float64) string {
	return fmt.Sprintf("%.1f (worst %.1f)", median(samples), slices.Max(samples))
}

// lateness stops a script that will not go, and returns how long after the
// computed moment its stdout closed, in milliseconds.
func lateness(script string, killAt time.Duration) float64 {
	// graceinit keeps stdout open itself, so the script reports on another descriptor.
	command := container([]string{"GRACE_PERIOD=" + (killAt + time.Second).String(), "MARGIN=1s"},
		"sh", "-c", `exec graceinit -- sh -c "exec >&3 3>&-; $0" 3>&1 >/dev/null`, script)
	output := startAndAwait(command)
	defer discard(command)
	start := time.Now()
	check(command.Process.Signal(syscall.SIGTERM))
	must(io.Copy(io.Discard, output))
	return milliseconds(time.Since(start) - killAt)
}

func after(d time.Duration) <-chan struct{} {
	passed := make(chan struct{})
	time.AfterFunc(d, func() { close(passed) })
	return passed
}

func awaitAnswer(client *load.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	for client.Fetch(ctx) != "" {
		check(ctx.Err())
		time.Sleep(20 * time.Millisecond)
	}
}
