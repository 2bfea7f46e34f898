package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Failure says why a command cannot run.
type Failure struct {
	Code  int // 126 or 127, as in a shell
	cause string
}

func (f *Failure) Error() string { return f.cause }

const (
	notExecutable = 126
	notFound      = 127
)

// head is the start of a file, as much as the kernel reads for a shebang.
type head string

func readHead(path string) head {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	var buffer [256]byte
	n, _ := unix.Pread(fd, buffer[:], 0)
	return head(buffer[:max(n, 0)])
}

func (h head) firstLine() string {
	line, _, _ := strings.Cut(string(h), "\n")
	return line
}

func (h head) binary() bool { return strings.Contains(h.firstLine(), "\x00") }

// shebang returns the interpreter and its arguments.
func (h head) shebang() []string {
	if line, found := strings.CutPrefix(h.firstLine(), "#!"); found {
		return strings.Fields(line)
	}
	return nil
}

func (h head) crlf() bool { return len(h.shebang()) > 0 && strings.HasSuffix(h.firstLine(), "\r") }

func (h head) envGetsCarriageReturn() bool {
	return h.crlf() && len(h.shebang()) == 2 && filepath.Base(h.shebang()[0]) == "env"
}

// explain finds the cause behind exec's error, which says "no such file" of a
// missing interpreter too.
func explain(name, path string, err error) *Failure {
	fail := func(code int, format string, args ...any) *Failure {
		return &Failure{code, fmt.Sprintf("cannot run %.200q: ", name) + fmt.Sprintf(format, args...)}
	}
	info, statErr := os.Stat(path)
	head := readHead(path)
	switch missing := errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENAMETOOLONG); {
	case missing && statErr != nil && len(strings.Fields(name)) > 1:
		// Only the first word is shown: the rest may hold secrets.
		name = strings.Fields(name)[0] + " ..."
		return fail(notFound, `not found; a whole command line was passed as one argument. Split it, as in ["java", "-jar", "app.jar"], or put it after "sh", "-c"`)
	case missing && statErr != nil && path == "":
		if _, err := os.Stat(name); err == nil {
			return fail(notFound, "not found in PATH; write ./%s for the one in the working directory", name)
		}
		return fail(notFound, "not found in PATH (%s)", os.Getenv("PATH"))
	case missing && statErr != nil:
		return fail(notFound, "not found")
	case missing && head.crlf():
		return fail(notFound, "the script has Windows (CRLF) line ends, so its first line names no interpreter; convert it to LF")
	case missing && len(head.shebang()) > 0:
		return fail(notFound, "its interpreter %s was not found in this image", head.shebang()[0])
	case missing:
		return fail(notFound, "its interpreter, the dynamic loader, was not found; it was built for another C library (glibc or musl) than this image has")
	case statErr == nil && info.IsDir():
		return fail(notExecutable, "it is a directory")
	case errors.Is(err, unix.EACCES) && statErr == nil && info.Mode()&0o111 == 0:
		return fail(notExecutable, "it is not executable (permission denied); chmod +x %s", path)
	case errors.Is(err, unix.EACCES):
		return fail(notExecutable, "permission denied; it or its interpreter is not executable by user %d, or is on a noexec mount", os.Geteuid())
	case errors.Is(err, unix.ENOEXEC) && head.binary():
		return fail(notExecutable, "it is not executable on this machine; it may be built for another architecture")
	case errors.Is(err, unix.ENOEXEC):
		return fail(notExecutable, "it has no #! line, and /bin/sh cannot be run")
	}
	return fail(notExecutable, "%v", err)
}
