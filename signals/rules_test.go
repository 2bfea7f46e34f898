package signals

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/graceinit/graceinit/internal/proc"
)

const patience = 9 * time.Second

// world is a process tree that obeys freezes and thaws, and nothing else.
type world struct {
	*testing.T
	stop  *Stop
	now   time.Duration
	all   []*Process
	ended map[int]syscall.WaitStatus
	held  map[proc.Node]int
}

// newWorld takes one "name parent traits…" for each process; the first is the child.
func newWorld(t *testing.T, processes ...string) *world {
	w := &world{T: t, stop: NewStop(1, Terms{Signal: syscall.SIGTERM, Patience: patience, Armed: true}), ended: map[int]syscall.WaitStatus{}, held: map[proc.Node]int{}}
	for _, description := range processes {
		w.spawn(description)
	}
	return w
}

func (w *world) spawn(description string) {
	words := strings.Fields(description)
	name, _, _ := strings.Cut(words[0], "#")
	p := &Process{Name: name, Kind: KindOf(name), Stat: proc.Stat{ID: proc.ID{PID: len(w.all) + 1}, Comm: words[0], State: 'S'}}
	p.Idleness = idlenessOf(name, []string{name, "-f"})
	if words[1] != "-" {
		p.Parent = w.find(words[1]).PID
	}
	for _, trait := range words[2:] {
		pipe := proc.File{Kind: proc.Pipe, Node: proc.Node{Inode: uint64(trait[len(trait)-1])}}
		switch sig, _ := Parse(trait); {
		case sig != 0:
			p.Caught |= proc.SetOf(sig)
		case trait == "listens":
			p.Listens, p.HasSocket = true, true
		case trait == "&":
			p.Ignored = proc.SetOf(syscall.SIGINT, syscall.SIGQUIT)
		case trait == ">file":
			p.Files = append(p.Files, proc.File{FD: 1, Kind: proc.Regular, Writes: true})
		case trait == "behind":
			p.Files = append(p.Files, proc.File{FD: 3, Kind: proc.Regular, Reads: true, Unread: 10})
		case trait[0] == '>':
			pipe.FD, pipe.Writes = 1, true
			p.Files = append(p.Files, pipe)
		case trait[0] == '<':
			pipe.Reads = true
			p.Files = append(p.Files, pipe)
		default:
			w.Fatal("unknown trait " + trait)
		}
	}
	w.all = append(w.all, p)
}

func (w *world) find(comm string) *Process {
	return w.all[slices.IndexFunc(w.all, func(p *Process) bool { return p.Comm == comm })]
}

func (w *world) exit(comm string, code int) {
	w.ended[w.find(comm).PID] = syscall.WaitStatus(code << 8)
}

func (w *world) snapshot() Snapshot {
	snapshot := Snapshot{Ended: w.ended, Unread: w.held}
	live := map[int]*Process{}
	for _, original := range w.all {
		if _, ended := w.ended[original.PID]; !ended {
			p := new(*original)
			if live[p.PID], p.Above = p, live[p.Parent]; p.Above == nil {
				snapshot.Roots = append(snapshot.Roots, p)
			} else {
				p.Above.Children = append(p.Above.Children, p)
			}
		}
	}
	return snapshot
}

// expect runs rounds for 20 ms and compares the signals sent and the pipes held
// and released. onThaw runs when a process is continued.
func (w *world) expect(want string, onThaw ...func()) {
	w.Helper()
	var got []string
	for range 20 {
		w.now += time.Millisecond
		for _, action := range w.stop.Decide(w.snapshot(), w.now) {
			switch action.Verb {
			case Freeze:
				w.find(action.Process.Comm).State = 'T'
			case Thaw:
				w.find(action.Process.Comm).State = 'S'
				for _, react := range onThaw {
					react()
				}
				onThaw = nil
			case Send:
				got = append(got, Name(action.Signal)+" "+action.Process.Comm)
			case HoldPipe:
				w.held[action.File.Node] = 0
				got = append(got, fmt.Sprintf("hold %c", rune(action.File.Node.Inode)))
			case ReleasePipe:
				delete(w.held, action.File.Node)
				got = append(got, fmt.Sprintf("EOF %c", rune(action.File.Node.Inode)))
			case Note:
			}
		}
	}
	if strings.Join(got, ", ") != want {
		w.Fatalf("at %s: got %q, want %q", w.now, got, want)
	}
}

func (w *world) expectFrozen(want string) {
	w.Helper()
	var got []string
	for p := range w.snapshot().All() {
		if p.Stopped() {
			got = append(got, p.Comm)
		}
	}
	if strings.Join(got, " ") != want {
		w.Fatalf("frozen: %q, want %q", got, want)
	}
}

func (w *world) expectCode(child syscall.WaitStatus, want int) {
	w.Helper()
	if w.stop.NoteEnded(w.ended); w.stop.ExitCode(child) != want {
		w.Fatalf("exit code %d, want %d", w.stop.ExitCode(child), want)
	}
}

// signals is a trap's kill, which shows only on a frozen process.
func (w *world) signals(comm string) func() {
	return func() {
		if p := w.find(comm); p.Stopped() {
			p.Pending = proc.SetOf(syscall.SIGTERM)
		}
	}
}

const diedOfTERM = syscall.WaitStatus(syscall.SIGTERM)

func TestWorkloadIsSignalledOnceAndItsChildrenNever(t *testing.T) {
	w := newWorld(t, "sh -", "su sh TERM", "bash su", "app bash TERM listens", "worker app")
	w.expect("TERM app")
	w.expectFrozen("sh su bash")
	w.exit("app", 7)
	w.expect("TERM bash, TERM worker") // now an orphan
	w.exit("bash", 143)
	w.exit("worker", 143)
	w.expect("")
	w.expectFrozen("sh")
	w.exit("su", 143)
	w.expect("TERM sh")
	w.expectFrozen("")
	w.expectCode(diedOfTERM, 7)
}

func TestNothingIsSignalledUntilTheScriptIsFrozen(t *testing.T) {
	w := newWorld(t, "sh -", "app sh TERM")
	if first, second := w.stop.Decide(w.snapshot(), 0), w.stop.Decide(w.snapshot(), freezeWait); len(first) != 1 || first[0].Verb != Freeze || len(second) != 0 {
		t.Errorf("got %v, then %v", first, second)
	}
	if late := w.stop.Decide(w.snapshot(), freezeWait+1); len(late) != 1 || late[0].Verb != Send {
		t.Errorf("a shell that cannot be frozen gives %v", late)
	}
}

func TestOrder(t *testing.T) {
	w := newWorld(t, "sh -", "tail sh & behind", "side sh & TERM", "daemon - TERM", "app sh TERM listens")
	w.expect("TERM app")
	w.exit("app", 0)
	w.expect("TERM side, TERM daemon")
	w.exit("side", 143)
	w.exit("daemon", 0)
	w.expect("")
	w.find("tail").Files = nil
	w.expect("TERM tail")
	w.exit("tail", 143)
	w.expect("TERM sh")
	w.expectCode(diedOfTERM, 0)
}

func TestSignalChoice(t *testing.T) {
	newWorld(t, "sh -", "nginx sh & TERM QUIT", "httpd sh & TERM", "haproxy sh & TERM USR1").expect("QUIT nginx, TERM httpd, USR1 haproxy")
	w := newWorld(t, "sh -", "nginx sh & TERM QUIT USR2", "app sh & TERM listens")
	w.stop.Signal, w.stop.Stated = syscall.SIGUSR2, true
	w.expect("USR2 nginx, TERM app")
}

func TestKnownServerIsSignalledAtRest(t *testing.T) {
	reloading := func(p *Process) { p.Blocked = proc.SetOf(syscall.SIGUSR1) }
	busy := func(p *Process) { p.State = 'R' }
	for limit, disturb := range map[time.Duration]func(*Process){patience: reloading, restWait: busy} {
		for _, settles := range []bool{true, false} {
			w := newWorld(t, "sh -", "side sh & TERM", "haproxy sh TERM USR1 listens")
			server := w.find("haproxy")
			disturb(server)
			w.expect("")
			if settles {
				server.Blocked, server.State = 0, 'S'
			} else {
				w.now = limit - 30*time.Millisecond
				w.expect("")
			}
			w.expect("USR1 haproxy")
		}
	}
	w := newWorld(t, "app - TERM")
	w.find("app").Blocked, w.find("app").State = proc.SetOf(syscall.SIGTERM), 'R'
	w.expect("TERM app")
}

func TestLogFilterGetsEOFAndAnUploaderDoesNot(t *testing.T) {
	w := newWorld(t, "sh -", "job sh TERM >a", "sed sh <a >b", "upload sh <b")
	w.expect("hold a, TERM job")
	w.exit("job", 0)
	w.expect("hold b, EOF a")
	w.exit("sed", 0)
	w.held[proc.Node{Inode: 'b'}] = 100
	w.expect("")
	w.held[proc.Node{Inode: 'b'}] = 0
	w.expect("TERM upload")
	w.exit("upload", 143)
	w.expect("TERM sh, EOF b")
	w.expectCode(diedOfTERM, 143)
}

func TestFilterThatHasClosedItsInputIsLeftToFinish(t *testing.T) {
	for _, filter := range []string{"tee", "perl"} {
		w := newWorld(t, "sh -", "app sh TERM listens >a", filter+" sh <a")
		w.expect("hold a, TERM app")
		w.exit("app", 0)
		w.expect("EOF a")
		w.find(filter).Files = nil
		w.expect("")
		w.exit(filter, 0)
		w.expect("TERM sh")
		w.expectCode(diedOfTERM, 0)
	}
}

func TestWriterThatClosesItsOutputFirstGivesItsChildNoEOF(t *testing.T) {
	w := newWorld(t, "sh -", "job sh TERM >a", "upload job <a")
	w.expect("hold a, TERM job")
	w.find("job").Files = nil
	w.expect("")
	w.exit("job", 0)
	w.expect("TERM sh, TERM upload")
}

func TestShellThatReadsItsChildStaysFrozenUntilTheChildHasGone(t *testing.T) {
	w := newWorld(t, "bash - <a", "app bash TERM >a")
	w.expect("hold a, TERM app")
	w.find("app").Files = nil
	w.expect("")
	w.expectFrozen("bash")
	w.exit("app", 7)
	w.expect("TERM bash, EOF a")
	w.expectCode(diedOfTERM, 7)
}

func TestWriterWaitsForAReaderCaughtInExec(t *testing.T) {
	w := newWorld(t, "sh -", "job sh >a", "upload sh <a")
	w.find("sh").State = 'T'
	files := w.find("upload").Files
	w.find("upload").Kind, w.find("upload").Files = Changing, nil
	if actions := w.stop.Decide(w.snapshot(), 0); slices.ContainsFunc(actions, func(a Action) bool { return a.Verb == Send }) {
		t.Fatal("the writer was signalled with its pipe not held")
	}
	w.find("upload").Kind, w.find("upload").Files = Program, files
	w.expect("hold a, TERM job")
}

func TestReadersInACircleAreStillStopped(t *testing.T) {
	newWorld(t, "sh -", "one sh TERM <a >b", "two sh TERM <b >a").expect("hold b, TERM one, hold a, TERM two")
}

func TestTrapIsWatchedAndTheRestSignalledWhenItExits(t *testing.T) {
	w := newWorld(t, "sh - TERM", "app sh & TERM", "other sh & TERM")
	w.expect("TERM sh", w.signals("app"))
	w.expectFrozen("sh")
	w.exit("app", 0)
	w.expect("TERM other", func() { w.exit("sh", 143) })
	w.expectFrozen("")
	w.exit("other", 0)
	w.expectCode(143<<8, 143) // graceinit, not the trap, cut the other short
}

func TestSignalFromATrapThatIsExitingIsSeen(t *testing.T) {
	w := newWorld(t, "sh - TERM", "app sh & TERM")
	w.expect("TERM sh", w.signals("app"), func() { w.find("sh").Kind = Changing })
	w.find("app").Pending = 0
	w.exit("sh", 0)
	w.expect("")
}

func TestWhatATrapLeavesRunningIsLeftAloneEvenBeforeItsExec(t *testing.T) {
	w := newWorld(t, "sh - TERM")
	w.expect("TERM sh", func() {
		w.spawn("sh#flush -")
		w.exit("sh", 0)
	})
	w.now += patience
	w.expect("TERM sh#flush")
}

func TestIdleTrapIsGivenUpAfterPatience(t *testing.T) {
	w := newWorld(t, "sh - TERM", "app sh & TERM listens")
	w.expect("TERM sh")
	w.now += patience - time.Second
	w.expect("")
	w.now += time.Second
	w.expect("TERM app")
}

func TestTrapThatRanACommandOutOfSightHasUntilTheLastCall(t *testing.T) {
	w := newWorld(t, "sh - TERM", "app sh & TERM listens")
	w.expect("TERM sh", func() { w.spawn("ctl sh") })
	w.expectFrozen("app")
	w.now += holdLimit
	w.expect("")
	w.expectFrozen("sh")
	w.exit("ctl", 0)
	w.expect("")
	w.now += patience + time.Second
	w.expect("")
	w.now += patience
	w.expect("TERM app")
}

func TestJobUnderATrap(t *testing.T) {
	for _, test := range []struct {
		job   string
		armed bool
		after time.Duration
		want  string
	}{
		{"job sh TERM", true, patience, "TERM job"},
		{"job sh TERM", false, 10 * patience, ""},
		{"job sh & TERM", true, patience, "TERM job"},
		{"job sh & TERM", false, 10 * patience, ""},
		{"job sh", true, 10 * patience, ""},
		{"job sh TERM >file", true, patience, ""},
		{"job sh TERM >file", true, 2 * patience, "TERM job"},
	} {
		w := newWorld(t, "sh - TERM", test.job)
		w.stop.Armed = test.armed
		w.expect("TERM sh")
		w.now += test.after
		if w.expect(test.want); test.want != "" {
			w.exit("job", 0)
			w.expect("KILL sh")
			w.expectCode(syscall.WaitStatus(syscall.SIGKILL), 143)
		}
	}
}

func TestTrapThatStartsAServerIsEnded(t *testing.T) {
	w := newWorld(t, "sh - TERM", "app sh TERM listens")
	w.expect("TERM sh, TERM app")
	w.exit("app", 0)
	w.expect("", func() { w.spawn("cleanup sh") })
	w.exit("cleanup", 0)
	w.spawn("app#2 sh TERM listens")
	w.expect("TERM app#2")
	w.exit("app#2", 0)
	w.expect("KILL sh")
}

func TestExitTrapOfBashComesAfterTheServer(t *testing.T) {
	w := newWorld(t, "bash - TERM VTALRM XCPU", "app bash TERM listens")
	w.expect("TERM app")
	w.exit("app", 0)
	w.expect("TERM bash")
}

func TestRecipientsOfOtherSignals(t *testing.T) {
	for want, processes := range map[string][]string{
		"app":     {"sh -", "side sh & HUP", "app sh HUP >a", "tee sh HUP <a"},
		"side":    {"sh -", "side sh & HUP", "job sh"},
		"job":     {"sh -", "side sh &", "job sh"},
		"sh":      {"sh - HUP", "app sh & HUP"},
		"one two": {"bash - HUP VTALRM XCPU", "one bash & HUP", "two bash & HUP", "tail bash"},
		"worker":  {"sh -", "tail sh >a", "worker sh HUP <a"},
		"sleep":   {"sleep -"},
		"":        {"sh -", "sleep sh"},
	} {
		var got []string
		for _, p := range Recipients(newWorld(t, processes...).snapshot(), 1, syscall.SIGHUP) {
			got = append(got, p.Comm)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, want %q", processes, got, want)
		}
	}
}
