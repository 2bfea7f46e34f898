package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	neturl "net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/sockdiag"
	"github.com/graceinit/graceinit/internal/testbed"
)

// A test that is going to pass never waits this long, however busy the machine.
var giveUp = 2 * time.Minute

// box describes a container.
type box struct {
	settings []string // without GRACEINIT_; the grace period is an hour unless set
	env      []string
	files    map[string]string
	wrapper  string // a shell command that runs "$@", which is graceinit and the rest
	init     string
	flags    []string
	prepare  func(*exec.Cmd)
}

type container struct {
	*testing.T
	dir            string
	command        *exec.Cmd
	stdout, stderr buffer
	exited         chan struct{}
}

type buffer struct {
	mutex sync.Mutex
	data  bytes.Buffer
}

func (b *buffer) Write(data []byte) (int, error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.data.Write(data)
}

func (b *buffer) String() string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.data.String()
}

func settings(all ...string) box { return box{settings: all} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start runs graceinit around the command.
func (b box) start(t *testing.T, command ...string) *container {
	t.Helper()
	c := &container{T: t, dir: must(os.MkdirTemp(bin, "run")), exited: make(chan struct{})}
	check(t, os.Chmod(c.dir, 0o777))
	c.write("journal", "")
	for name, text := range b.files {
		c.write(name, strings.ReplaceAll(text, "$DIR", c.dir))
	}

	environment := append([]string{"PATH=" + searchPath(), "HOME=" + c.dir, "GORACE=exitcode=66 halt_on_error=1 atexit_sleep_ms=0", "GRACEINIT_GRACE_PERIOD=1h"}, b.env...)
	for _, setting := range b.settings {
		environment = append(environment, "GRACEINIT_"+setting)
	}
	args := slices.Concat([]string{cmp.Or(b.init, bin+"/graceinit")}, b.flags)
	if len(command) > 0 {
		args = slices.Concat(args, []string{"--"}, command)
	}
	if b.wrapper != "" {
		args = append([]string{"sh", "-c", b.wrapper, "wrapper"}, args...)
	}
	c.command = testbed.Container(environment, args...)
	if !isolated {
		c.command = exec.Command(args[0], args[1:]...)
		c.command.Env, c.command.SysProcAttr = environment, &syscall.SysProcAttr{Setsid: true}
	}
	null := must(os.OpenFile(os.DevNull, os.O_RDWR, 0)) // read-write, as container runtimes open it
	defer null.Close()
	c.command.Dir, c.command.Stdin, c.command.Stdout, c.command.Stderr = c.dir, null, &c.stdout, &c.stderr
	c.command.WaitDelay = giveUp
	if b.prepare != nil {
		b.prepare(c.command)
	}
	check(t, c.command.Start())
	go func() {
		_ = c.command.Wait()
		close(c.exited)
	}()
	t.Cleanup(func() {
		for _, p := range c.processes() {
			_ = p.Signal(syscall.SIGKILL)
		}
		<-c.exited
		if t.Failed() {
			t.Logf("journal:\n%s\nstdout:\n%.4000s\nstderr:\n%.8000s", c.read("journal"), &c.stdout, &c.stderr)
		}
		_ = os.RemoveAll(c.dir)
	})
	return c
}

// script runs graceinit around a shell script.
func (b box) script(t *testing.T, text string) *container {
	t.Helper()
	return b.start(t, "sh", "-c", text)
}

func (c *container) write(name, text string) {
	c.Helper()
	path := filepath.Join(c.dir, name)
	// A fork elsewhere would inherit the open file, and exec of it would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(c.T, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(text), 0o777), os.Chmod(path, 0o777)))
}

func (c *container) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(c.dir, name))
	return string(data)
}

func (c *container) exists(name string) bool {
	_, err := os.Stat(filepath.Join(c.dir, name))
	return err == nil
}

func (c *container) running() bool {
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

func (c *container) until(what string, holds func() bool) {
	c.Helper()
	c.eventually(what, func() bool {
		c.Helper()
		running, held := c.running(), holds()
		if !running && !held {
			c.Fatal("the container ended without " + what)
		}
		return held
	})
}

// eventually is until for what may also come after the exit.
func (c *container) eventually(what string, holds func() bool) {
	c.Helper()
	for deadline := time.Now().Add(giveUp); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatal("never saw " + what)
		}
	}
}

func (c *container) everything() string {
	return c.read("journal") + c.stdout.String() + c.stderr.String()
}

// await waits for each text to appear in the journal, on stdout or on stderr.
func (c *container) await(texts ...string) {
	c.Helper()
	for _, text := range texts {
		c.until(strconv.Quote(text), func() bool { return strings.Contains(c.everything(), text) })
	}
}

// processes lists the container's, parents first.
func (c *container) processes() (all []proc.Stat) {
	if !c.running() {
		return nil
	}
	for pids := []string{strconv.Itoa(c.command.Process.Pid)}; len(pids) > 0; pids = pids[1:] {
		if stat, err := proc.ReadStat(must(strconv.Atoi(pids[0]))); err == nil {
			all = append(all, stat)
		}
		for _, list := range must(filepath.Glob("/proc/" + pids[0] + "/task/*/children")) {
			children, _ := os.ReadFile(list)
			pids = append(pids, strings.Fields(string(children))...)
		}
	}
	return all
}

func (c *container) process(name string) (found proc.Stat) {
	c.Helper()
	c.until("a process called "+name, func() bool {
		all := c.processes()
		i := slices.IndexFunc(all, func(p proc.Stat) bool { return p.Comm == name })
		if i >= 0 {
			found = all[i]
		}
		return i >= 0
	})
	return found
}

// settle waits until a script has come as far as it will: all asleep, twice over.
func (c *container) settle() {
	c.Helper()
	var before string
	c.until("the script at rest", func() bool {
		now, asleep := "", true
		for _, p := range c.processes() {
			now, asleep = now+fmt.Sprint(p.ID, p.Comm), asleep && (p.Asleep() || p.Dead())
		}
		if !asleep {
			now = ""
		}
		same := now != "" && now == before
		before = now
		return same
	})
}

func (c *container) signal(sig syscall.Signal) {
	c.Helper()
	check(c.T, c.process("graceinit").Signal(sig))
}

func (c *container) wait() int {
	c.Helper()
	c.until("the exit", func() bool { return !c.running() })
	status, _ := c.command.ProcessState.Sys().(syscall.WaitStatus)
	return proc.ExitCode(status)
}

func (c *container) expectExit(want int) {
	c.Helper()
	if got := c.wait(); got != want {
		c.Errorf("exit code %d, want %d", got, want)
	}
}

// stop sends TERM and expects the exit code.
func (c *container) stop(want int) {
	c.Helper()
	c.signal(syscall.SIGTERM)
	c.expectExit(want)
}

// journal returns what the stand-ins recorded, apart from their starts.
func (c *container) journal() (events []string) {
	for line := range strings.Lines(c.read("journal")) {
		if !strings.HasSuffix(line, " started\n") {
			events = append(events, strings.TrimSpace(line))
		}
	}
	return events
}

func (c *container) expectJournal(want string) {
	c.Helper()
	if got := strings.Join(c.journal(), ", "); got != want {
		c.Errorf("journal is %q, want %q", got, want)
	}
}

func (c *container) expectSaid(texts ...string) {
	c.Helper()
	for _, text := range texts {
		if !strings.Contains(c.everything(), text) {
			c.Errorf("nothing says %q", text)
		}
	}
}

func (c *container) expectNotSaid(texts ...string) {
	c.Helper()
	for _, text := range texts {
		if strings.Contains(c.everything(), text) {
			c.Errorf("something says %q", text)
		}
	}
}

type fields map[string]any

func (f fields) number(name string) float64 {
	value, _ := f[name].(float64)
	return value
}

// logged returns the log lines of one event.
func (c *container) logged(event string) (lines []fields) {
	for line := range strings.Lines(c.stderr.String()) {
		var parsed fields
		if start := strings.Index(line, `{"level"`); start >= 0 && json.Unmarshal([]byte(line[start:]), &parsed) == nil && parsed["event"] == event {
			lines = append(lines, parsed)
		}
	}
	return lines
}

// report returns the last line, which must be the report.
func (c *container) report() fields {
	c.Helper()
	lines := strings.Split(strings.TrimSpace(c.stderr.String()), "\n")
	if reports := c.logged("stopped"); len(reports) == 1 && strings.Contains(lines[len(lines)-1], `"event":"stopped"`) {
		return reports[0]
	}
	c.Fatal("the log does not end in one report")
	return nil
}

// expectKilledAt checks a kill against a budget with a wide margin: never
// early, and before the platform would have done it.
func (c *container) expectKilledAt(killAt, grace time.Duration) {
	c.Helper()
	report := c.report()
	at := time.Duration(report.number("total_ms")-report.number("kill_ms")-report.number("on_exit_ms")) * time.Millisecond
	if report["killed"] != true || at < killAt-2*time.Millisecond || at >= grace {
		c.Errorf("killed: %v after %s, want a kill from %s to %s", report["killed"], at, killAt, grace)
	}
}

// status returns the status of a request, or 0 if there was no answer.
func status(method, url string) int {
	ctx, cancel := context.WithTimeout(context.Background(), giveUp)
	defer cancel()
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(must(http.NewRequestWithContext(ctx, method, url, nil)))
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return 0
	}
	return response.StatusCode
}

func (c *container) awaitStatus(url string, want int) {
	c.Helper()
	c.until(fmt.Sprint(url, " answer ", want), func() bool { return status("GET", url) == want })
}

func (c *container) expectStatus(url string, want int) {
	c.Helper()
	if got := status("GET", url); got != want {
		c.Errorf("%s answered %d, want %d", url, got, want)
	}
}

// request starts a request and returns once the server has read it.
func (c *container) request(url string) <-chan int {
	c.Helper()
	answer := make(chan int, 1)
	go func() { answer <- status("GET", url) }()
	port := must(neturl.Parse(url)).Port()
	c.until("the request being read", func() (read bool) {
		check(c.T, sockdiag.Dump(sockdiag.Established.Only(), func(s sockdiag.Socket) {
			read = read || strconv.Itoa(int(s.Port)) == port && s.SegmentsIn > 0 && s.Unread == 0 && s.Inode != 0
		}))
		return read
	})
	return answer
}

func (c *container) expectAnswer(answer <-chan int, want int) {
	c.Helper()
	if got := <-answer; got != want {
		c.Errorf("the request in flight got %d, want %d", got, want)
	}
}

func address() string { return "127.0.0.1:" + testbed.Port() }
