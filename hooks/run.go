package hooks

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/graceinit/graceinit/internal/web"
	"github.com/graceinit/graceinit/reaper"
)

// The variables that hooks are given.
const (
	AppPID    = "GRACEINIT_APP_PID"
	Remaining = "GRACEINIT_REMAINING_MS"
	ExitCode  = "GRACEINIT_EXIT_CODE"
	// Marker holds the hook's name. It also gives away a daemon that a hook leaves behind.
	Marker = "GRACEINIT_HOOK"
)

var errTimedOut = errors.New("it ran out of time")

// Runner runs hooks.
type Runner struct {
	Reaper      *reaper.Reaper
	Environment []string
	Directory   string

	mutex    sync.Mutex
	sessions []int
}

// Share returns the time for the first of the hooks, given what is left for
// them all: its own timeout, or an equal share of what stated timeouts leave.
func Share(hooks []Hook, left time.Duration) time.Duration {
	if hooks[0].Timeout > 0 {
		return min(hooks[0].Timeout, left)
	}
	free, sharing := left, time.Duration(0)
	for _, hook := range hooks {
		if free -= hook.Timeout; hook.Timeout == 0 {
			sharing++
		}
	}
	if free <= 0 {
		return left / time.Duration(len(hooks))
	}
	return free / sharing
}

// Run runs one hook until it ends or ctx does. variables are NAME=value.
func (r *Runner) Run(ctx context.Context, hook Hook, variables ...string) error {
	variables = append(variables, Marker+"="+hook.Name)
	if deadline, limited := ctx.Deadline(); limited {
		variables = append(variables, Remaining+"="+strconv.FormatInt(max(time.Until(deadline).Milliseconds(), 0), 10))
	}
	// graceinit may itself run under a hook, and the first of two values wins.
	environment := slices.DeleteFunc(slices.Clone(r.Environment), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return IsGiven(name)
	})
	environment = append(environment, variables...)

	run := r.runCommand
	if hook.IsHTTP() {
		run = runRequest
	}
	err := ctx.Err()
	if err == nil {
		err = run(ctx, hook, environment)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return errTimedOut
	}
	return err
}

// IsGiven reports a variable that graceinit sets for hooks.
func IsGiven(name string) bool {
	return name == AppPID || name == Remaining || name == ExitCode || name == Marker
}

// LookupIn finds variables in a list of NAME=value.
func LookupIn(environment []string) Lookup {
	return func(name string) (string, bool) {
		for _, entry := range environment {
			if key, value, found := strings.Cut(entry, "="); found && key == name {
				return value, true
			}
		}
		return "", IsGiven(name) // empty at an event that has no value for it
	}
}

func runRequest(ctx context.Context, hook Hook, environment []string) error {
	request, err := Expand(hook.Request, LookupIn(environment))
	if err != nil {
		return err
	}
	status, err := web.Do(ctx, request)
	if err == nil && status/100 != 2 {
		return fmt.Errorf("the answer was %d", status)
	}
	return err
}

func (r *Runner) runCommand(ctx context.Context, hook Hook, environment []string) error {
	child, err := r.start(hook, environment)
	if hook.Shell && errors.Is(err, syscall.ENOENT) {
		return errors.New(`there is no /bin/sh; write the hook as ["program", "argument"]`)
	}
	if err != nil {
		return fmt.Errorf("it could not be started: %w", err)
	}
	select {
	case <-ctx.Done():
		_ = child.SignalGroup(syscall.SIGKILL) // what survives is killed at exit
		return ctx.Err()
	case status := <-child.Exited:
		if status.Signaled() {
			return fmt.Errorf("it died of signal %d", status.Signal())
		}
		if status != 0 {
			return fmt.Errorf("it exited with %d", status.ExitStatus())
		}
		return nil
	}
}

func (r *Runner) start(hook Hook, environment []string) (*reaper.Child, error) {
	path, err := reaper.LookPath(hook.Command[0])
	if err != nil {
		return nil, err
	}
	// Output goes to stderr, as stdout is the app's alone.
	attributes := &syscall.ProcAttr{Env: environment, Files: []uintptr{^uintptr(0), 2, 2}, Sys: &syscall.SysProcAttr{Setsid: true}}
	if null, err := os.Open(os.DevNull); err == nil {
		defer null.Close()
		attributes.Files[0] = null.Fd()
	}
	if _, err := os.Stat(r.Directory); err == nil {
		attributes.Dir = r.Directory
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()
	child, err := r.Reaper.Start(path, hook.Command, attributes)
	if errors.Is(err, syscall.ENOEXEC) { // a script with no shebang
		child, err = r.Reaper.Start("/bin/sh", append([]string{"/bin/sh", path}, hook.Command[1:]...), attributes)
	}
	if err == nil {
		r.sessions = append(r.sessions, child.PID)
	}
	return child, err
}

// Owns reports whether a process is a hook or was left by one. environment is
// called only for a process outside every hook's session.
func (r *Runner) Owns(pid, session int, environment func() []string) bool {
	r.mutex.Lock()
	sessions := r.sessions
	r.mutex.Unlock()
	if len(sessions) == 0 {
		return false
	}
	if slices.Contains(sessions, session) || slices.Contains(sessions, pid) {
		return true
	}
	inherited, _ := LookupIn(r.Environment)(Marker)
	marker, _ := LookupIn(environment())(Marker)
	return marker != "" && marker != inherited
}
