// Package goruntime makes Go's runtime fit to be an init, and keeps settings
// meant for a Go app from reaching it.
package goruntime

import (
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
)

const (
	debugSetting = "GODEBUG="
	heldPrefix   = "GRACEINIT_HELD_"
	// For the log, a scan, a drain, a hook and the poller, each blocked in a system call.
	spareThreads = 4
)

// Environment returns the environment that graceinit was given. GODEBUG makes
// the runtime write to stderr with the world stopped, and is read only at
// start, so if it is set graceinit first starts over with it under another name.
func Environment() []string {
	environment := os.Environ()
	for i, entry := range environment {
		if strings.HasPrefix(entry, heldPrefix+debugSetting) {
			environment[i] = strings.TrimPrefix(entry, heldPrefix)
		} else if strings.HasPrefix(entry, debugSetting) && entry != debugSetting {
			if self, err := os.Executable(); err == nil {
				environment[i] = heldPrefix + entry
				_ = syscall.Exec(self, os.Args, environment) // on failure, carry on as we are
				environment[i] = entry
			}
		}
	}
	return environment
}

// Confine keeps memory small, and makes now all the threads that will be
// needed: the runtime dies if it cannot make one, and the app may use up the
// pids cgroup or RLIMIT_NPROC.
func Confine() {
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(25)
	if os.Getenv("GOMEMLIMIT") != "" {
		debug.SetMemoryLimit(math.MaxInt64)
	}
	var locked, done sync.WaitGroup
	locked.Add(spareThreads)
	for range spareThreads {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait() // each sits on a thread of its own, which then goes idle
		})
	}
	done.Wait()
}
