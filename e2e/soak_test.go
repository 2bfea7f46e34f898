package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/testbed"
)

var soak = flag.Bool("soak", false, "run the repeated tests at full size")

func rounds(usual, soaked int) int {
	if *soak {
		return soaked
	}
	return usual
}

// TERM comes at any moment from before graceinit's first instruction to after
// the app's start. Outside PID 1 none is dropped, so one must always do.
func TestStopAtAnyMoment(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	outcomes := map[string]int{}
	for cycle := range rounds(60, 2000) {
		directory := t.TempDir()
		check(t, os.WriteFile(directory+"/journal", nil, 0o600))
		args := [][]string{{"app", "-linger", "0"}, {"sh", "-c", "app -linger 0; note further line"}}[cycle%2]
		command := exec.Command(bin+"/static/graceinit", args...)
		command.Dir, command.Env = directory, []string{"PATH=" + searchPath(), "GRACEINIT_GRACE_PERIOD=1h", "GRACEINIT_LOG_LEVEL=debug"}
		var log buffer
		command.Stderr = &log
		check(t, command.Start())
		time.Sleep(time.Duration(random.IntN(1<<(10+cycle%6))) * time.Microsecond)
		check(t, command.Process.Signal(syscall.SIGTERM))
		hang := time.AfterFunc(giveUp, func() { _ = command.Process.Kill() })
		_ = command.Wait()
		hang.Stop()

		status, _ := command.ProcessState.Sys().(syscall.WaitStatus)
		journal := strings.ReplaceAll(string(must(os.ReadFile(directory+"/journal"))), "\n", ", ")
		outcome := fmt.Sprintf("%d after %q", proc.ExitCode(status), journal)
		if strings.Contains(log.String(), `"started"`) && !strings.Contains(log.String(), `"stopping"`) {
			outcome += ", with no stop sequence for an app that had started"
		}
		if outcome != `143 after ""` && outcome != `7 after "app started, app got TERM, app finished, "` {
			t.Fatalf("cycle %d: exit code %s\n%s", cycle, outcome, &log)
		}
		outcomes[outcome]++
	}
	t.Log(outcomes)
}

func TestMemoryAndDescriptorsStayFlat(t *testing.T) {
	t.Parallel()
	count, health := rounds(1000, 100_000), address()
	orphans := func(n int) string { return fmt.Sprintf(`i=0; while [ $i -lt %d ]; do (: &); i=$((i+1)); done; `, n) }
	c := box{init: bin + "/static/graceinit", settings: []string{"HEALTH_ADDR=" + health, "READY_CHECK=none"}}.
		script(t, orphans(500)+"note warm; job -until go; "+orphans(count)+"note done; exec app")
	probe := func(n int) {
		for range n {
			c.expectStatus("http://"+health+"/livez", 200)
		}
	}
	pid := c.process("graceinit").PID
	c.await("warm")
	probe(1000)
	before := testbed.UsageOf(pid)

	c.write("go", "")
	probe(count)
	for range count / 1000 { // each may take as long as any other wait
		if !strings.Contains(c.read("journal"), "done") {
			time.Sleep(time.Second)
		}
	}
	c.await("app started")
	c.until("the zombies and descriptors to go", func() bool {
		return len(c.processes()) == 2 && testbed.UsageOf(pid).Descriptors <= before.Descriptors
	})
	after := testbed.UsageOf(pid)
	t.Logf("anonymous memory %d KiB, then %d KiB; descriptors %d, then %d", before.AnonymousKiB, after.AnonymousKiB, before.Descriptors, after.Descriptors)
	if after.AnonymousKiB > before.AnonymousKiB+1024 {
		t.Errorf("memory grew from %d KiB to %d KiB", before.AnonymousKiB, after.AnonymousKiB)
	}
	c.stop(7)
}
