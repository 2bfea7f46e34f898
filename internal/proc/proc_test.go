package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func statLine(comm string) string {
	return "42 (" + comm + ") Z 7 8 9" + strings.Repeat(" 0", 13) + " 1 0 12345" + strings.Repeat(" 0", 29) + " 1792\n"
}

func FuzzStatWithAnyName(f *testing.F) {
	for _, comm := range []string{"sh", "", "a) S 1 (b", "((", "new\nline", ") ) )"} {
		f.Add(comm)
	}
	f.Fuzz(func(t *testing.T, comm string) {
		want := Stat{ID: ID{42, 12345}, Comm: comm, State: 'Z', Parent: 7, Group: 8, Session: 9, Threads: 1, exit: 7 << 8}
		if got, err := parseStat([]byte(statLine(comm))); got != want || err != nil {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}

const (
	statusFile = "Name:\tSigCgt:\\tffff\nUid:\t1000\t0\t0\t0\nGid:\t50\t0\t0\t0\nNSpid:\t900\t1\nShdPnd:\t0000000000004000\nSigBlk:\t0000000000000001\n" +
		"SigIgn:\t0000000000000006\nSigCgt:\t8000000000010000\nvoluntary_ctxt_switches:\t3\nnonvoluntary_ctxt_switches:\t4\n"
	tcpTable = "  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode\n" +
		"   0: 00000000:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1000        0 555 1\n" +
		"   1: 0100007F:1F90 0100007F:D000 01 00000000:00000000 00:00000000 00000000  1000        0 556 1\n"
)

func TestParsers(t *testing.T) {
	want := Status{
		UID: 1000, GID: 50, Pending: SetOf(syscall.SIGTERM), Blocked: SetOf(syscall.SIGHUP), Ignored: SetOf(syscall.SIGINT, syscall.SIGQUIT),
		Caught: SetOf(syscall.SIGCHLD, 64), Switches: 7, hasMasks: true, namespaces: 2,
	}
	if got := parseStatus([]byte(statusFile)); got != want {
		t.Errorf("status: %+v", got)
	}
	if parseStatus([]byte("Name:\tsh\nUid:\t0\t0\t0\t0\n")).hasMasks {
		t.Error("gVisor's status is taken to have masks")
	}
	if got := parseListeners(strings.NewReader(tcpTable)); !slices.Equal(got, []Listener{{Port: 8080, Inode: 555, UID: 1000}}) {
		t.Errorf("listeners: %+v", got)
	}
	if position, flags := parseFileInfo([]byte("pos:\t12\nflags:\t0102001\n")); position != 12 || flags != 0o102001 {
		t.Errorf("fdinfo: %d %o", position, flags)
	}
}

func FuzzAnyFile(f *testing.F) {
	for _, seed := range []string{statLine("sh"), statusFile, tcpTable, "pos:\nflags:", ")(", "1 ()"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		// A PID of 0 or less would signal a whole group.
		if stat, err := parseStat([]byte(data)); err == nil && stat.PID <= 0 {
			t.Errorf("accepted %+v", stat)
		}
		parseStatus([]byte(data))
		parseFileInfo([]byte(data))
		parseListeners(strings.NewReader(data))
	})
}

func TestBelowFindsOnlyDescendantsParentsFirst(t *testing.T) {
	process := func(pid, parent int, start uint64) Stat { return Stat{ID: ID{pid, start}, Parent: parent} }
	var got []int
	for _, stat := range below(10, []Stat{
		process(1, 0, 0), process(3, 30, 9), process(10, 1, 1), process(11, 1, 1), process(12, 11, 2),
		process(4, 10, 8), process(30, 10, 5), process(50, 51, 1), process(51, 50, 1),
	}) {
		got = append(got, stat.PID)
	}
	if fmt.Sprint(got) != "[30 4 3]" {
		t.Errorf("got %v", got)
	}
}

func TestReusedPIDIsNotSignalled(t *testing.T) {
	command := exec.CommandContext(t.Context(), "sleep", "1000")
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	stat, err := ReadStat(command.Process.Pid)
	if err != nil || stat.Parent != os.Getpid() {
		t.Fatal(stat, err)
	}
	predecessor := ID{stat.PID, stat.Start - 1}
	if err := errors.Join(predecessor.Signal(syscall.SIGKILL), stat.Signal(syscall.SIGTERM)); err != nil {
		t.Fatal(err)
	}
	if err := command.Wait(); !strings.Contains(fmt.Sprint(err), "terminated") {
		t.Errorf("it ended with %v", err)
	}
	if err := stat.Signal(syscall.SIGTERM); err != nil {
		t.Errorf("a process that is gone gave %v", err)
	}
}
