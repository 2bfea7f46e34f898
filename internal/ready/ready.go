// Package ready tells the outside whether the app should get traffic.
package ready

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// The check repeats quickly at first, so that a start is not held up.
	firstInterval   = 10 * time.Millisecond
	unreadyInterval = 200 * time.Millisecond
	readyInterval   = time.Second
	checkTimeout    = 2 * time.Second
	// As with a kubelet's probe, one slow answer does not take the app out.
	failuresToFlip = 3
)

// Flag is readiness, in memory and as a file. Once withdrawn it never returns.
type Flag struct {
	File    string // "" for none
	OnError func(error)

	ready, withdrawn atomic.Bool
	fileMutex        sync.Mutex
	failing          bool
}

// Ready never blocks.
func (f *Flag) Ready() bool { return f.ready.Load() && !f.withdrawn.Load() }

// Withdraw ends readiness in memory, and never blocks. Publish must follow.
func (f *Flag) Withdraw() { f.withdrawn.Store(true) }

// Publish makes the file agree with Ready. It reports each run of failures once.
func (f *Flag) Publish() (published bool) {
	if f.File == "" {
		return true
	}
	f.fileMutex.Lock()
	defer f.fileMutex.Unlock()
	var err error
	if f.Ready() {
		err = create(f.File)
	} else if _, statErr := os.Lstat(f.File); statErr == nil { // on a read-only mount, unlink fails even with nothing there
		if err = os.Remove(f.File); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if err != nil && !f.failing {
		f.OnError(fmt.Errorf("GRACEINIT_READY_FILE: %w", err))
	}
	f.failing = err != nil
	return err == nil
}

// The file is empty, so it appears whole and needs no block of a full disk.
func create(name string) error {
	if _, err := os.Lstat(name); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	return file.Close()
}

// Follow keeps the flag equal to the check until it is withdrawn. A nil check always passes.
func (f *Flag) Follow(check func(context.Context) bool) {
	failures := 0
	for interval := firstInterval; !f.withdrawn.Load(); interval = min(2*interval, unreadyInterval) {
		if check == nil || passes(check) {
			failures = 0
			f.ready.Store(true)
		} else if failures++; failures >= failuresToFlip {
			f.ready.Store(false)
		}
		if f.Publish() && check == nil {
			return
		}
		if failures == 0 {
			time.Sleep(readyInterval)
		} else {
			time.Sleep(interval)
		}
	}
}

func passes(check func(context.Context) bool) bool {
	ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
	defer cancel()
	return check(ctx)
}
