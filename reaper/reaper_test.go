package reaper

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"
)

func TestEveryStatusReachesItsOwnerAmidOrphans(t *testing.T) {
	const children = 60
	orphans := make(chan syscall.WaitStatus, children)
	r, err := New(func(_ int, status syscall.WaitStatus) { orphans <- status })
	if err != nil {
		t.Fatal(err)
	}
	go r.Run()

	var all sync.WaitGroup
	for code := range children {
		all.Go(func() {
			// The orphan waits for its parent to be gone.
			script := fmt.Sprintf("(while kill -0 $$; do sleep 0.1; done; exit 250) & exit %d", code)
			child, err := r.Start("/bin/sh", []string{"sh", "-c", script}, &syscall.ProcAttr{Env: syscall.Environ(), Sys: &syscall.SysProcAttr{Setpgid: true}})
			if err != nil {
				t.Error(err)
				return
			}
			if status := <-child.Exited; status.ExitStatus() != code {
				t.Errorf("got status %d, want %d", status.ExitStatus(), code)
			}
			if err := child.Signal(syscall.SIGKILL); !errors.Is(err, syscall.ESRCH) {
				t.Errorf("a free PID was signalled: %v", err)
			}
			if status := <-orphans; status.ExitStatus() != 250 {
				t.Errorf("an orphan has status %d", status.ExitStatus())
			}
		})
	}
	if all.Wait(); !r.Empty() {
		t.Error("a descendant is left")
	}
}
