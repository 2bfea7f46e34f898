// Command standin plays the programs in the end-to-end tests. The name that it
// is called by picks the part. Each part appends what happens to it to ./journal.
package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/disposition"
	"github.com/graceinit/graceinit/internal/goruntime"
	"github.com/graceinit/graceinit/signals"
)

var (
	name     = flag.String("name", filepath.Base(os.Args[0]), "name in the journal")
	exitCode = flag.Int("exit", 7, "exit code after a stop signal")
	stopOn   = flag.String("on", "", "stop signals to catch; an app's default is TERM,INT")
	confined = flag.Bool("confined", false, "make all threads at start, as Go dies if it cannot make one later")
	deaf     = flag.Bool("deaf", false, "ignore TERM, which Go would not inherit")
	until    = flag.String("until", "1000h", "a file whose appearance, or a duration whose end, finishes the work")

	worker   = flag.Bool("worker", false, "app: listen on no port")
	daemon   = flag.Bool("daemon", false, "app: detach, write ./pid and log to ./log")
	children = flag.Int("children", 0, "app: workers to fork, which must outlive the signal")
	linger   = flag.Duration("linger", 100*time.Millisecond, "app: time that its shutdown takes")
	lastLong = flag.Bool("verbose", false, "app: write more than a pipe holds while shutting down")
)

func main() {
	flag.Parse()
	// Go catches everything, and graceinit tells processes apart by what they catch.
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if !disposition.Ignored(sig) && sig != unix.SIGURG {
			defaults[sig] = disposition.Swap(sig, disposition.Default)
		}
	}
	if *deaf {
		disposition.Swap(unix.SIGTERM, disposition.Ignore)
	}
	switch filepath.Base(os.Args[0]) {
	case "job":
		job()
	case "upload":
		rows, _ := io.ReadAll(os.Stdin)
		record("committed " + map[bool]string{true: "all", false: "part"}[strings.HasSuffix(string(rows), "end\n")])
	case "note":
		*name = strings.Join(flag.Args(), " ")
		record("")
	case "listener":
		listen()
	case "without-netlink":
		denyNetlink()
		check(syscall.Exec(flag.Arg(0), flag.Args(), os.Environ()))
	default:
		app()
	}
}

var defaults = map[syscall.Signal]disposition.Action{}

func catch(names string) chan os.Signal {
	caught := make(chan os.Signal, 128)
	for name := range strings.FieldsFuncSeq(names, func(c rune) bool { return c == ',' }) {
		sig, err := signals.Parse(name)
		check(err)
		if action, saved := defaults[sig]; saved {
			disposition.Swap(sig, action)
		}
		signal.Notify(caught, sig)
	}
	return caught
}

func record(event string) {
	journal, err := os.OpenFile("journal", os.O_WRONLY|os.O_APPEND, 0)
	check(err)
	_, err = journal.WriteString(strings.TrimSpace(*name+" "+event) + "\n")
	check(err)
	check(journal.Close())
}

func recordSignal(sig os.Signal) {
	number, _ := sig.(syscall.Signal)
	record("got " + signals.Name(number))
}

func check(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "standin:", err)
		os.Exit(90)
	}
}

func workDone() <-chan struct{} {
	done := make(chan struct{})
	if d, err := time.ParseDuration(*until); err == nil {
		time.AfterFunc(d, func() { close(done) })
	} else {
		go func() {
			for unix.Access(*until, unix.F_OK) != nil {
				time.Sleep(10 * time.Millisecond)
			}
			close(done)
		}()
	}
	return done
}

// job prints rows until its work is done. It catches no signal unless told to.
func job() {
	caught := catch(*stopOn)
	fmt.Println("row")
	record("started")
	select {
	case sig := <-caught:
		recordSignal(sig)
		os.Exit(*exitCode)
	case <-workDone():
		fmt.Println("end")
		record("finished")
	}
}

// listen records every signal that it can, and ends on TERM.
func listen() {
	var all []string
	for sig := syscall.Signal(1); sig <= 64; sig++ {
		if signals.Receivable(sig) || sig == unix.SIGPIPE {
			all = append(all, signals.Name(sig))
		}
	}
	caught := catch(strings.Join(all, ","))
	record("started")
	for sig := range caught {
		if recordSignal(sig); sig == unix.SIGTERM {
			os.Exit(*exitCode)
		}
	}
}

// app is a server with a graceful shutdown.
func app() {
	if *daemon {
		detach()
	}
	if *stopOn == "" {
		*stopOn = "TERM,INT"
	}
	if !*worker {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		check(err)
		check(unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
		check(unix.Listen(fd, 1))
	}
	var workers []*exec.Cmd
	for range *children {
		child := exec.Command("sleep", "1000")
		child.Stdin = os.Stdin
		check(child.Start())
		workers = append(workers, child)
	}
	caught := catch(*stopOn)
	if *confined {
		goruntime.Confine()
	}
	fmt.Println(*name + ": first line")
	record("started")
	select {
	case sig := <-caught:
		recordSignal(sig)
	case <-workDone():
	}

	time.Sleep(*linger)
	for len(caught) > 0 {
		recordSignal(<-caught)
	}
	for _, child := range workers {
		if _ = child.Process.Signal(unix.SIGUSR2); !strings.Contains(fmt.Sprint(child.Wait()), "user defined") {
			record("lost a worker")
		}
	}
	if *lastLong {
		fmt.Print(strings.Repeat(strings.Repeat("x", 1023)+"\n", 100))
	}
	fmt.Println(*name + ": last line") // fatal if the reader has gone
	record("finished")
	os.Exit(*exitCode)
}

func detach() {
	log, err := os.OpenFile("log", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	check(err)
	command := exec.Command(os.Args[0], append(os.Args[1:], "-daemon=false")...)
	command.Stdout, command.SysProcAttr = log, &syscall.SysProcAttr{Setsid: true}
	check(command.Start())
	check(os.WriteFile("pid", fmt.Appendln(nil, command.Process.Pid), 0o666))
	os.Exit(0)
}

// denyNetlink makes socket(AF_NETLINK, …) fail as it does under gVisor.
func denyNetlink() {
	const load, jumpIfEqual, answer = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ, unix.BPF_RET
	filter := []unix.SockFilter{
		{Code: load, K: 0}, // the call's number
		{Code: jumpIfEqual, K: unix.SYS_SOCKET, Jf: 3},
		{Code: load, K: 16}, // its first argument
		{Code: jumpIfEqual, K: unix.AF_NETLINK, Jf: 1},
		{Code: answer, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)},
		{Code: answer, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER, uintptr(unsafe.Pointer(&program))); errno != 0 {
		check(errno)
	}
}
