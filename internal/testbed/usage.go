package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Usage is what a process has cost so far, without its children.
type Usage struct {
	CPU          time.Duration
	WakeUps      int
	AnonymousKiB int
	PeakKiB      int
	Descriptors  int
	Threads      int
}

// UsageOf reads a live process's usage.
func UsageOf(pid int) Usage {
	root := "/proc/" + strconv.Itoa(pid)
	threads, _ := filepath.Glob(root + "/task/*")
	descriptors, _ := os.ReadDir(root + "/fd")
	usage := Usage{
		AnonymousKiB: statusField(root, "RssAnon"), PeakKiB: statusField(root, "VmHWM"),
		Descriptors: len(descriptors), Threads: len(threads),
	}
	for _, thread := range threads {
		var nanoseconds int64
		schedule, _ := os.ReadFile(thread + "/schedstat")
		_, _ = fmt.Sscan(string(schedule), &nanoseconds)
		usage.CPU += time.Duration(nanoseconds)
		usage.WakeUps += statusField(thread, "voluntary_ctxt_switches")
	}
	return usage
}

func statusField(directory, name string) (value int) {
	status, _ := os.ReadFile(directory + "/status")
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	_, _ = fmt.Sscan(rest, &value)
	return value
}
