package proc

import (
	"bytes"
	"cmp"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// FileKind is what a descriptor refers to.
type FileKind uint8

// The kinds of file.
const (
	OtherFile FileKind = iota
	Pipe               // or FIFO
	Regular
	Null
	Terminal
	Socket
)

// Node identifies a file, pipe or socket across processes.
type Node struct{ Device, Inode uint64 }

// File is one open descriptor.
type File struct {
	FD     int
	Kind   FileKind
	Node   Node
	Reads  bool
	Writes bool
	// For regular files among the first descriptors:
	Appends bool
	Unread  int64
}

// positionsBelow bounds the descriptors whose offset is read. A log follower
// has few; a JVM has hundreds of jars.
const positionsBelow = 64

// FirstFiles is how many descriptors hold, as a rule, all of a process's pipes and listeners.
const FirstFiles = 1024

// EachFile visits a process's descriptors in order until visit returns false.
func EachFile(pid int, visit func(File) bool) error {
	return asOwner(pid, func() error {
		var refused error
		first := true
		err := eachNumbered(path(pid, "fd"), func(fd int) bool {
			file, err := readFile(pid, fd)
			if first && os.IsPermission(err) { // root may list them and still not look
				refused = err
				return false
			}
			first = false
			return err != nil || visit(file)
		})
		return cmp.Or(err, refused)
	})
}

func readFile(pid, fd int) (File, error) {
	link := path(pid, "fd/"+strconv.Itoa(fd))
	var stat unix.Stat_t
	if err := unix.Stat(link, &stat); err != nil {
		return File{}, err
	}
	file := File{FD: fd, Kind: kindOf(&stat), Node: Node{stat.Dev, stat.Ino}}
	if file.Kind == Socket || file.Kind == OtherFile {
		return file, nil
	}
	size := stat.Size
	if err := unix.Lstat(link, &stat); err != nil { // the link's mode is the open mode
		return File{}, err
	}
	file.Reads, file.Writes = stat.Mode&unix.S_IRUSR != 0, stat.Mode&unix.S_IWUSR != 0
	if file.Kind == Regular && fd < positionsBelow {
		var buffer [128]byte
		info, _ := readInto(buffer[:], path(pid, "fdinfo/"+strconv.Itoa(fd)))
		position, flags := parseFileInfo(info)
		file.Unread, file.Appends = max(size-position, 0), flags&unix.O_APPEND != 0
	}
	return file, nil
}

// Device numbers are fixed by the kernel's devices.txt.
func kindOf(stat *unix.Stat_t) FileKind {
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFIFO:
		return Pipe
	case unix.S_IFREG:
		return Regular
	case unix.S_IFSOCK:
		return Socket
	case unix.S_IFCHR:
		switch major := unix.Major(stat.Rdev); {
		case stat.Rdev == unix.Mkdev(1, 3):
			return Null
		case major == 4, major == 5, major >= 136 && major <= 143:
			return Terminal
		}
	}
	return OtherFile
}

func parseFileInfo(data []byte) (position int64, flags uint64) {
	for line := range bytes.Lines(data) {
		if value, found := bytes.CutPrefix(line, []byte("pos:")); found {
			position = int64(number(value, 10))
		} else if value, found := bytes.CutPrefix(line, []byte("flags:")); found {
			flags = number(value, 8)
		}
	}
	return position, flags
}

// OwnStreams identifies this process's stdin, stdout and stderr.
func OwnStreams() (nodes [3]Node) {
	for fd := range nodes {
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil {
			nodes[fd] = Node{stat.Dev, stat.Ino}
		}
	}
	return nodes
}

// PipeEnd is a write end of another process's pipe. While it is open, the
// readers see no EOF.
type PipeEnd struct{ fd int }

// OpenPipeEnd opens the pipe that pid has as file.
func OpenPipeEnd(pid int, file File) (PipeEnd, error) {
	// Following the link takes the process's user; opening takes the pipe's.
	var handle int
	if err := asOwner(pid, func() (err error) {
		handle, err = unix.Open(path(pid, "fd/"+strconv.Itoa(file.FD)), unix.O_PATH|unix.O_CLOEXEC, 0)
		return err
	}); err != nil {
		return PipeEnd{}, err
	}
	defer unix.Close(handle)
	var stat unix.Stat_t
	if err := unix.Fstat(handle, &stat); err != nil || (Node{stat.Dev, stat.Ino}) != file.Node {
		return PipeEnd{}, os.ErrNotExist // the descriptor is another file by now
	}
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(handle), unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return PipeEnd{fd}, err
}

// Unread returns the bytes that wait in the pipe.
func (p PipeEnd) Unread() int {
	n, _ := unix.IoctlGetUint32(p.fd, unix.TIOCINQ) // FIONREAD
	return int(n)
}

// Close gives up the write end.
func (p PipeEnd) Close() { _ = unix.Close(p.fd) }
