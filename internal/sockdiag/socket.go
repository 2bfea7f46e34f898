// Package sockdiag reads the TCP sockets of this network namespace through
// NETLINK_SOCK_DIAG, which needs no privileges. See sock_diag(7).
package sockdiag

import (
	"encoding/binary"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// State is a TCP state, numbered as in the kernel's tcp_states.h.
type State uint8

// The states that callers tell apart.
const (
	Established State = 1
	SynReceived State = 3
	TimeWait    State = 6
	CloseWait   State = 8
	Listen      State = 10
)

// States is a set of states, one bit each.
type States uint32

// AllStates selects every socket.
const AllStates States = 0xfff

// Only returns the set that holds just s.
func (s State) Only() States { return 1 << s }

// Socket is one TCP socket.
type Socket struct {
	Cookie uint64 // unique for the life of the namespace
	State  State
	Port   uint16 // local
	Local  netip.Addr
	Peer   netip.Addr
	UID    uint32
	Inode  uint32        // 0 until the connection is accepted
	Timer  time.Duration // what is left of TIME_WAIT
	Unread uint32        // bytes; for a listener, connections in the accept queue
	Unsent uint32        // bytes not yet acknowledged

	// From tcp_info, which TIME_WAIT and half-open sockets lack.
	HasInfo       bool
	SinceReceived time.Duration
	SinceSent     time.Duration
	SegmentsIn    uint32 // those that carried data
	SegmentsOut   uint32
}

// Sizes and offsets in linux/inet_diag.h and in linux/tcp.h's tcp_info.
const (
	messageSize   = 72
	attributeInfo = 2

	infoLastDataSent = 44
	infoLastDataRecv = 52
	infoDataSegsIn   = 152
	infoDataSegsOut  = 156
	infoSize         = 160
)

var native = binary.NativeEndian

// parse visits each socket in one datagram and reports whether it ended a dump.
func parse(datagram []byte, visit func(Socket)) (done bool, err error) {
	for len(datagram) >= unix.SizeofNlMsghdr {
		size := native.Uint32(datagram)
		if size < unix.SizeofNlMsghdr || uint64(size) > uint64(len(datagram)) {
			return true, unix.EBADMSG
		}
		body := datagram[unix.SizeofNlMsghdr:size]
		switch native.Uint16(datagram[4:]) {
		case unix.NLMSG_DONE, unix.NLMSG_ERROR:
			if len(body) >= 4 && native.Uint32(body) != 0 {
				return true, unix.Errno(-native.Uint32(body))
			}
			return true, nil
		case unix.SOCK_DIAG_BY_FAMILY:
			if len(body) < messageSize {
				return true, unix.EBADMSG
			}
			visit(parseSocket(body))
		}
		datagram = skipAligned(datagram, int(size))
	}
	return false, nil
}

func parseSocket(body []byte) Socket {
	socket := Socket{
		State:  State(body[1]),
		Port:   binary.BigEndian.Uint16(body[4:]),
		Local:  address(body[0], body[8:24]),
		Peer:   address(body[0], body[24:40]),
		Cookie: native.Uint64(body[44:]),
		Timer:  milliseconds(body[52:]),
		Unread: native.Uint32(body[56:]),
		Unsent: native.Uint32(body[60:]),
		UID:    native.Uint32(body[64:]),
		Inode:  native.Uint32(body[68:]),
	}
	for rest := body[messageSize:]; len(rest) >= unix.SizeofRtAttr; {
		size := int(native.Uint16(rest))
		if size < unix.SizeofRtAttr || size > len(rest) {
			break
		}
		if info := rest[unix.SizeofRtAttr:size]; native.Uint16(rest[2:]) == attributeInfo && len(info) >= infoSize {
			socket.HasInfo = true
			socket.SinceSent = milliseconds(info[infoLastDataSent:])
			socket.SinceReceived = milliseconds(info[infoLastDataRecv:])
			socket.SegmentsIn = native.Uint32(info[infoDataSegsIn:])
			socket.SegmentsOut = native.Uint32(info[infoDataSegsOut:])
		}
		rest = skipAligned(rest, size)
	}
	return socket
}

// IPv4 clients of a dual-stack listener appear as mapped IPv6 addresses.
func address(family byte, raw []byte) netip.Addr {
	if family == unix.AF_INET {
		return netip.AddrFrom4([4]byte(raw))
	}
	return netip.AddrFrom16([16]byte(raw)).Unmap()
}

func milliseconds(raw []byte) time.Duration {
	return time.Duration(native.Uint32(raw)) * time.Millisecond
}

func skipAligned(data []byte, size int) []byte {
	return data[min((size+3)&^3, len(data)):]
}
