package e2e

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestRehearsalVerdicts(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		settings, flags, script string
		fails, says             string
	}{
		"graceful":          {settings: "READY_FILE=ready DRAIN_MIN=0", flags: "--slow-url /slow?ms=1500", script: "server"},
		"worker":            {settings: "READY_CHECK=none", script: "app -worker"},
		"saved by drain":    {settings: "DRAIN_MIN=0", flags: "--slow-url /slow?ms=1500", script: "server -graceful=false"},
		"dies at once":      {flags: "--slow-url /slow?ms=60000", script: "server -graceful=false -delay 900ms", fails: "slow_request requests", says: "reset"},
		"signal is lost":    {settings: "TARGET=child GRACE_PERIOD=3", script: "server", fails: "signal time kill", says: "GRACEINIT_TARGET"},
		"closes too soon":   {settings: "DRAIN=3 ON_DRAIN=./quit", script: "server & sleep 1000", fails: "signal requests", says: "refused"},
		"slow URL is wrong": {flags: "--slow-url /missing", script: "server", fails: "slow_request", says: "4xx"},
		"app never reached": {settings: "READY_CHECK=none", script: "sleep 1000; app", fails: "signal"},
		"hook fails":        {settings: "ON_STOP=false", script: "server", fails: "hooks"},
		"file unwritable":   {settings: "READY_FILE=/proc/ready DRAIN=off", script: "server", fails: "readiness"},
		"crashes":           {script: "exit 3", fails: "start", says: "exit code 3"},
		"never ready":       {flags: "--start-timeout 1", script: "job", fails: "start", says: "READY_CHECK=none"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := box{
				settings: strings.Fields(test.settings), flags: strings.Fields("--rehearse --json " + test.flags),
				files: map[string]string{"quit": "#!/bin/sh\nkill $GRACEINIT_APP_PID"},
			}.script(t, "echo noise; "+test.script+"; :")
			code := c.wait()
			var result struct {
				Passed   bool
				Verdicts []struct{ Check, Result, Fix string }
			}
			check(t, json.Unmarshal([]byte(c.stdout.String()), &result))
			var failed []string
			for _, verdict := range result.Verdicts {
				if verdict.Result == "fail" && verdict.Fix != "" {
					failed = append(failed, verdict.Check)
				}
			}
			if !slices.Equal(failed, strings.Fields(test.fails)) || result.Passed != (test.fails == "") || code != min(len(failed), 1) {
				t.Errorf("failed %q with exit code %d, want %q", failed, code, test.fails)
			}
			c.expectSaid(test.says)
		})
	}
}

func TestInterruptedRehearsalLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	c := box{flags: []string{"--rehearse"}, wrapper: `trap : TERM; "$@"; note exit $?; exec job -name outer`}.script(t, "setsid job & app -worker; :")
	c.await("app started", "job started")
	c.signal(syscall.SIGINT)
	c.await("outer started")
	c.expectJournal("app got INT, app finished, exit 1")
	if left := c.processes(); len(left) != 1 {
		t.Errorf("left: %v", left)
	}
}

func TestDemo(t *testing.T) {
	t.Parallel()
	output, err := exec.CommandContext(t.Context(), source+"/scripts/demo.sh").CombinedOutput()
	if err != nil || !strings.Contains(string(output), "PASS  the slow request completed") || !strings.Contains(string(output), "█") {
		t.Errorf("%v\n%s", err, output)
	}
}
