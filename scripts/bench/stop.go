package main

import (
	"fmt"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// stopCost measures what finding the workload adds to a stop.
func stopCost([]string) {
	need("tini", "chrt")
	const app = `sh -c 'echo; exec server'`
	cases := []struct {
		label string
		args  []string
	}{
		{"tini, exec form", []string{"tini", "--", "sh", "-c", "exec " + app}},
		{"graceinit, exec form", []string{"graceinit", "--", "sh", "-c", "exec " + app}},
		{"graceinit, plain script", []string{"graceinit", "--", "sh", "-c", app + "; true"}},
		{"graceinit, script with `\\| tee`", []string{"graceinit", "--", "sh", "-c", app + " | tee /dev/null"}},
		{"graceinit, script with a trap", []string{"graceinit", "--", "sh", "-c", `trap 'kill $!; wait' TERM; ` + app + " & wait"}},
	}
	samples := make([][]float64, len(cases))
	for range 50 {
		for i, c := range cases {
			command := container(nil, c.args...)
			output := startAndAwait(command)
			time.Sleep(50 * time.Millisecond)
			samples[i] = append(samples[i], milliseconds(timeStop(command)))
			check(output.Close())
		}
	}
	printHeader("TERM to exit, ms", "Median", "Worst", "Added to tini")
	for i, c := range cases {
		printRow(c.label, fmt.Sprintf("%.1f", median(samples[i])), fmt.Sprintf("%.1f", slices.Max(samples[i])),
			fmt.Sprintf("%.1f", median(samples[i])-median(samples[0])))
	}

	fmt.Println()
	printHeader("Processes", "One scan, ms", "Per process, µs", "From the kill's moment to the app's death, ms")
	for _, count := range []int{1000, 10000} {
		spawn := `for i in $(seq ` + strconv.Itoa(count) + `); do sleep 1000 >/dev/null & done; `
		scan := scanTime(spawn)
		// The crowd runs at idle priority, but the process that reports still dies in its midst.
		var late []float64
		for range 9 {
			late = append(late, lateness(`trap "" TERM; chrt --idle 0 sh -c '`+spawn+`echo'; exec sleep 1000`, 3*time.Second))
		}
		printRow(strconv.Itoa(count), fmt.Sprintf("%.0f", scan), fmt.Sprintf("%.0f", scan*1e3/float64(count)), medianAndWorst(late))
	}
}

// scanTime forwards HUP through a script, which takes one scan, and times the answer.
func scanTime(spawn string) float64 {
	command := container(nil, "graceinit", "--", "sh", "-c", spawn+`trap echo HUP; echo; while :; do wait; done`)
	output := startAndAwait(command)
	defer discard(command)
	var samples []float64
	for range 5 {
		time.Sleep(time.Second)
		start := time.Now()
		check(command.Process.Signal(syscall.SIGHUP))
		must(output.Read(make([]byte, 1)))
		samples = append(samples, milliseconds(time.Since(start)))
	}
	return median(samples)
}
