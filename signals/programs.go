package signals

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Kind is how a process is treated on the way down to the workload.
type Kind uint8

// The kinds of process.
const (
	Program  Kind = iota
	Shell         // runs the next line when its child ends
	Relay         // waits for one child and passes on its status
	Changing      // in the middle of exec or exit
)

// KindOf classifies a program by name.
func KindOf(name string) Kind {
	switch name {
	case "sh", "dash", "bash", "rbash", "ash", "hush", "zsh", "ksh", "ksh93", "mksh", "lksh", "oksh", "yash", "posh":
		return Shell
	case "su", "runuser", "tini", "tini-static", "docker-init", "dumb-init", "catatonit":
		return Relay
	}
	return Program
}

// ProgramName names the program behind a command line. For a script that is
// its interpreter, and for busybox its applet.
func ProgramName(args []string) string {
	if len(args) == 0 {
		return ""
	}
	name := filepath.Base(args[0])
	if title, _, retitled := strings.Cut(args[0], " "); retitled && !strings.Contains(title, "/") {
		name = strings.TrimSuffix(title, ":") // "nginx: master process /usr/sbin/nginx"
	}
	name = strings.TrimPrefix(name, "-") // a login shell
	if name == "busybox" && len(args) > 1 {
		return args[1]
	}
	return name
}

const commLength = 15

// programOf also allows for a shell under another name, for the applets that
// busybox's shell runs without exec, and for scripts in other languages.
func programOf(args []string, comm, executable string) string {
	name := ProgramName(args)
	if KindOf(executable) == Shell {
		return executable
	}
	isComm := func(arg string) bool {
		base := filepath.Base(arg)
		return base[:min(len(base), commLength)] == comm
	}
	if executable == "busybox" && KindOf(name) == Shell && KindOf(comm) != Shell &&
		comm != "exe" && comm != executable && !slices.ContainsFunc(args, isComm) {
		return comm
	}
	if KindOf(name) == Program && len(args) > 1 && isComm(args[1]) && !isComm(args[0]) {
		return filepath.Base(args[1]) // gunicorn, rather than python3
	}
	return name
}

// readsCommands reports a shell that was given neither a script nor -c.
func readsCommands(args []string) bool {
	if len(args) > 0 && filepath.Base(args[0]) == "busybox" {
		args = args[1:]
	}
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case arg == "--rcfile", arg == "--init-file", arg == "-o", arg == "-O":
			i++
		case !strings.HasPrefix(arg, "-"):
			return false
		}
	}
	return true
}

// Idleness is how far a program is only there to keep a script from ending.
type Idleness uint8

// The degrees of idleness.
const (
	NotIdle Idleness = iota
	Pausing          // a short sleep, which may be one step of a batch
	Endless          // tail -f, or a sleep of an hour or more
)

func mayBeIdle(name string) bool { return name == "sleep" || name == "tail" }

func idlenessOf(name string, args []string) Idleness {
	follows := func(arg string) bool {
		return strings.HasPrefix(arg, "--f") || len(arg) > 1 && arg[0] == '-' && arg[1] != '-' && strings.ContainsAny(arg, "fF")
	}
	switch {
	case name == "tail" && slices.ContainsFunc(args, follows):
		return Endless
	case name == "tail" && !slices.ContainsFunc(args, func(arg string) bool { return filepath.Base(arg) == name }):
		return Endless // busybox ran it without exec, which hides its arguments
	case name != "sleep" || len(args) == 0:
		return NotIdle
	}
	length := args[len(args)-1]
	seconds, _ := strconv.ParseFloat(strings.TrimSuffix(length, "s"), 64) // "infinity" too
	if seconds >= 3600 || strings.HasSuffix(length, "h") || strings.HasSuffix(length, "d") {
		return Endless
	}
	return Pausing
}

// isStreamFilter reports a program that does nothing at EOF but flush.
func isStreamFilter(name string) bool {
	switch name {
	case "tee", "cat", "sed", "grep", "egrep", "fgrep", "cut", "tr", "logger", "systemd-cat",
		"rotatelogs", "cronolog", "multilog", "svlogd", "s6-log":
		return true
	}
	return false
}

// isLogFormatter reports a program that is a log filter behind a server, but
// could be the last step of a batch behind anything else.
func isLogFormatter(name string) bool {
	switch name {
	case "awk", "gawk", "mawk", "jq", "ts", "perl":
		return true
	}
	return false
}

// isLauncher reports a program that dies of the signal while the app that it
// started lives on, so that its status says nothing of the app.
func isLauncher(name string) bool {
	switch name {
	case "npm", "npx", "pnpm", "flock", "time":
		return true
	}
	return false
}

// GracefulSignal returns the signal on which the named server finishes its
// requests, for the servers that TERM cuts short, and otherwise 0.
func GracefulSignal(name string) syscall.Signal {
	switch strings.TrimRight(name, "0123456789.") {
	case "nginx", "nginx-debug", "php-fpm":
		return unix.SIGQUIT
	case "httpd", "apache":
		return unix.SIGWINCH
	case "haproxy":
		return unix.SIGUSR1
	}
	return 0
}
