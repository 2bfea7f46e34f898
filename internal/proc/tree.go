package proc

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sort"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// mounted says why /proc cannot be trusted, if so. PIDs from another
// namespace's /proc would name the wrong processes.
var mounted = sync.OnceValue(func() error {
	self, err := os.Readlink("/proc/self")
	if err != nil {
		return errors.New("/proc is not mounted")
	}
	status, err := ReadStatus(os.Getpid())
	if err != nil || self != strconv.Itoa(os.Getpid()) || status.namespaces > 1 {
		return errors.New("/proc belongs to another PID namespace")
	}
	return nil
})

// Usable says why /proc cannot show how processes treat signals, if so.
func Usable() error {
	if err := mounted(); err != nil {
		return err
	}
	if status, err := ReadStatus(os.Getpid()); err != nil || !status.hasMasks {
		return errors.New("/proc does not show signal handlers")
	}
	return nil
}

// Descendants lists every process below this one, zombies included, with
// parents before children and siblings from oldest to youngest.
func Descendants() ([]Stat, error) {
	if err := mounted(); err != nil {
		return nil, err
	}
	pids, err := numberedEntries("/proc")
	if err != nil {
		return nil, fmt.Errorf("list /proc: %w", err)
	}
	all := make([]Stat, 0, len(pids))
	seen := make(map[int]bool, len(pids))
	for i, pid := range pids {
		stat, err := ReadStat(pid)
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
			return nil, fmt.Errorf("read /proc: %w", err) // a gap would look like an exit
		}
		if err == nil {
			all, seen[pid] = append(all, stat), !stat.Dead()
		}
		if i%64 == 63 {
			runtime.Gosched() // a long scan must not hold up a deadline
		}
	}
	for i, stat := range all {
		if stat.Parent != 0 && !seen[stat.Parent] { // the parent died during the scan
			if again, err := ReadStat(stat.PID); err == nil {
				all[i] = again
			}
		}
	}
	return below(os.Getpid(), all), nil
}

func below(root int, all []Stat) []Stat {
	// Each use of slices.SortFunc would add 25 kB to the binary; sort.Slice is there already.
	sort.Slice(all, func(i, j int) bool {
		return all[i].Start < all[j].Start || all[i].Start == all[j].Start && all[i].PID < all[j].PID
	})
	children := map[int][]int{}
	for i, stat := range all {
		if stat.PID != root {
			children[stat.Parent] = append(children[stat.Parent], i)
		}
	}
	var found []Stat
	for next, parent := 0, root; ; next++ {
		for _, i := range children[parent] {
			found = append(found, all[i])
		}
		if next == len(found) {
			return found
		}
		parent = found[next].PID
	}
}

func numberedEntries(directory string) (numbers []int, err error) {
	err = eachNumbered(directory, func(n int) bool {
		numbers = append(numbers, n)
		return true
	})
	return numbers, err
}

// eachNumbered reads no more of the directory than visit asks for: listing
// 50,000 descriptors takes the kernel a tenth of a second.
func eachNumbered(directory string, visit func(int) bool) error {
	fd, err := unix.Open(directory, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var buffer [4096]byte
	for {
		n, err := unix.ReadDirent(fd, buffer[:])
		if n <= 0 {
			return err
		}
		_, _, names := unix.ParseDirent(buffer[:n], -1, nil)
		for _, name := range names {
			if name[0] <= '9' && !visit(int(number([]byte(name), 10))) {
				return nil
			}
		}
		if len(names) > 64 {
			runtime.Gosched()
		}
	}
}

// OwnDescriptors lists this process's open descriptors.
func OwnDescriptors() ([]int, error) { return numberedEntries("/proc/self/fd") }
