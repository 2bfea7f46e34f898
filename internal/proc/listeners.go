package proc

import (
	"bufio"
	"bytes"
	"io"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/graceinit/graceinit/internal/sockdiag"
)

// Listener is a listening TCP socket.
type Listener struct {
	Address netip.Addr // not valid when it came from /proc/net
	Port    uint16
	Inode   uint64
	UID     int
}

// Listeners lists the listening TCP sockets of this network namespace,
// sidecars' included.
func Listeners() []Listener {
	var all []Listener
	err := sockdiag.Dump(sockdiag.Listen.Only(), func(socket sockdiag.Socket) {
		all = append(all, Listener{socket.Local, socket.Port, uint64(socket.Inode), int(socket.UID)})
	})
	if err == nil {
		return all
	}
	all = nil
	for _, name := range [...]string{"/proc/net/tcp", "/proc/net/tcp6"} { // slower, but gVisor has no other
		if table, err := os.Open(name); err == nil {
			all = append(all, parseListeners(table)...)
			_ = table.Close()
		}
	}
	return all
}

func parseListeners(table io.Reader) []Listener {
	const local, state, uid, inode = 1, 3, 7, 9
	var all []Listener
	for rows := bufio.NewScanner(table); rows.Scan(); {
		fields := bytes.Fields(rows.Bytes())
		if len(fields) <= inode || number(fields[state], 16) != uint64(sockdiag.Listen) {
			continue
		}
		_, port, _ := bytes.Cut(fields[local], []byte(":"))
		all = append(all, Listener{Port: uint16(number(port, 16)), Inode: number(fields[inode], 10), UID: int(number(fields[uid], 10))})
	}
	return all
}

// HeldBy returns the listeners that any of the processes has open. One that
// hides its descriptors, as a binary with file capabilities does, is taken to
// hold those of its user.
func HeldBy(pids []int, all []Listener) []Listener {
	var held []Listener
	rest := slices.Clone(all)
	claim := func(matches func(Listener) bool) {
		rest = slices.DeleteFunc(rest, func(listener Listener) bool {
			found := matches(listener)
			if found {
				held = append(held, listener)
			}
			return found
		})
	}
	search := func(pid int, goOn func(File) bool) (cutShort bool) {
		err := EachFile(pid, func(file File) bool {
			if file.Kind == Socket {
				claim(func(listener Listener) bool { return listener.Inode == file.Node.Inode })
			}
			cutShort = !goOn(file)
			return len(rest) > 0 && !cutShort
		})
		if os.IsPermission(err) {
			if status, err := ReadStatus(pid); err == nil {
				claim(func(listener Listener) bool { return listener.UID == status.UID })
			}
		}
		return cutShort
	}
	var crowded []int
	for _, pid := range pids {
		if len(rest) > 0 && search(pid, func(file File) bool { return file.FD < FirstFiles }) {
			crowded = append(crowded, pid)
		}
	}
	// What is left is most likely a sidecar's, which no search would find.
	deadline := time.Now().Add(lateListenerSearch)
	for _, pid := range crowded {
		if len(rest) > 0 {
			search(pid, func(File) bool { return time.Now().Before(deadline) })
		}
	}
	return held
}

const lateListenerSearch = 200 * time.Millisecond
