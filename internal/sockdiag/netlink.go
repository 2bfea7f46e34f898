package sockdiag

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"
)

const (
	requestSize = unix.SizeofNlMsghdr + 56
	// The kernel fills a dump's datagrams up to the size of the reader's buffer.
	datagramSize = 16 << 10

	destroyGroups = 1<<(unix.SKNLGRP_INET_TCP_DESTROY-1) | 1<<(unix.SKNLGRP_INET6_TCP_DESTROY-1)
	// The default buffer holds 166 events. The kernel caps this at rmem_max.
	eventBufferSize = 4 << 20
	eventsPerRead   = 20000
)

func open() (int, error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return 0, fmt.Errorf("sock_diag: %w", err)
	}
	return fd, nil
}

// Dump visits every IPv4 and IPv6 socket that is in one of the states.
func Dump(states States, visit func(Socket)) error {
	fd, err := open()
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var buffer [datagramSize]byte
	for _, family := range [...]byte{unix.AF_INET, unix.AF_INET6} {
		if err := dumpFamily(fd, family, states, buffer[:], visit); err != nil {
			if family == unix.AF_INET6 && errors.Is(err, unix.ENOENT) {
				break // a kernel without IPv6
			}
			return fmt.Errorf("sock_diag dump: %w", err)
		}
	}
	return nil
}

func dumpFamily(fd int, family byte, states States, buffer []byte, visit func(Socket)) error {
	var request [requestSize]byte
	native.PutUint32(request[0:], requestSize)
	native.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	native.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	request[16], request[17], request[18] = family, unix.IPPROTO_TCP, 1<<(attributeInfo-1)
	native.PutUint32(request[20:], uint32(states))
	if _, err := unix.Write(fd, request[:]); err != nil {
		return err
	}
	for {
		n, err := unix.Read(fd, buffer)
		if err != nil {
			return err
		}
		if done, err := parse(buffer[:n], visit); done {
			return err
		}
		runtime.Gosched() // a long dump must not hold up a deadline
	}
}

// Closures reports sockets as the kernel destroys them. A dump misses a
// connection that opened and closed since the one before.
type Closures struct{ fd int }

// WatchClosures subscribes to the kernel's destroy events.
func WatchClosures() (*Closures, error) {
	fd, err := open()
	if err != nil {
		return nil, err
	}
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, eventBufferSize) // Read reports an overflow
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: destroyGroups}); err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("sock_diag events: %w", err)
	}
	return &Closures{fd}, nil
}

// Read visits the sockets destroyed since the last call, without blocking, and
// reports whether some were missed.
func (c *Closures) Read(visit func(Socket)) (missed bool, err error) {
	var buffer [2048]byte
	for range eventsPerRead {
		n, _, err := unix.Recvfrom(c.fd, buffer[:], unix.MSG_DONTWAIT)
		switch {
		case errors.Is(err, unix.EAGAIN):
			return missed, nil
		case errors.Is(err, unix.ENOBUFS):
			missed = true
			continue
		case err == nil:
			_, err = parse(buffer[:n], visit)
		}
		if err != nil {
			return missed, fmt.Errorf("sock_diag events: %w", err)
		}
	}
	return true, nil
}

// Close ends the subscription.
func (c *Closures) Close() { _ = unix.Close(c.fd) }
