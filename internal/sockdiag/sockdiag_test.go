package sockdiag

import (
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The offsets are checked against the running kernel.
func TestDumpAndClosuresOfARealConnection(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	port := netip.MustParseAddrPort(listener.Addr().String()).Port()
	closures := must(WatchClosures())
	defer closures.Close()
	client := must(net.Dial("tcp", listener.Addr().String()))
	defer client.Close()
	must(client.Write([]byte("hello")))

	await := func(what string, read func(func(Socket)) error, matches func(Socket) bool) {
		t.Helper()
		var seen []Socket
		for deadline := time.Now().Add(time.Minute); !slices.ContainsFunc(seen, matches); time.Sleep(time.Millisecond) {
			seen = nil
			err := read(func(s Socket) {
				if s.Port == port {
					seen = append(seen, s)
				}
			})
			if err != nil || time.Now().After(deadline) {
				t.Fatalf("never saw %s: %v, %+v", what, err, seen)
			}
		}
	}
	dump := func(visit func(Socket)) error { return Dump(AllStates, visit) }
	await("the accept queue", dump, func(s Socket) bool { return s.State == Listen && s.Unread == 1 && s.Inode != 0 })
	await("the request", dump, func(s Socket) bool {
		return s.State == Established && s.Unread == 5 && s.Inode == 0 && s.SegmentsIn == 1 && s.SegmentsOut == 0 && s.Peer.IsLoopback() && s.SinceReceived > 0
	})
	server := must(listener.Accept())
	must(server.Write([]byte("hi")))
	await("the answer", dump, func(s Socket) bool { return s.SegmentsOut == 1 && s.SinceSent < s.SinceReceived })
	_ = server.Close()
	await("the closure", func(visit func(Socket)) error {
		_, err := closures.Read(visit)
		return err
	}, func(s Socket) bool { return s.HasInfo && s.SegmentsIn == 1 })
}

func message(kind uint16, body []byte) []byte {
	header := native.AppendUint16(native.AppendUint32(nil, uint32(unix.SizeofNlMsghdr+len(body))), kind)
	return slices.Concat(header, make([]byte, 10), body)
}

func FuzzParse(f *testing.F) {
	attribute := slices.Concat(native.AppendUint16(native.AppendUint16(nil, 4+infoSize), attributeInfo), make([]byte, infoSize))
	f.Add(slices.Concat(message(unix.SOCK_DIAG_BY_FAMILY, append(make([]byte, messageSize), attribute...)), message(unix.NLMSG_DONE, nil)))
	f.Add(message(unix.SOCK_DIAG_BY_FAMILY, append(make([]byte, messageSize), attribute[:9]...)))
	f.Add(message(unix.NLMSG_ERROR, []byte{0xfe, 0xff, 0xff, 0xff}))
	f.Add(make([]byte, 32))
	f.Fuzz(func(t *testing.T, datagram []byte) {
		sockets := 0
		done, err := parse(datagram, func(Socket) { sockets++ })
		if err != nil && !done || sockets*(unix.SizeofNlMsghdr+messageSize) > len(datagram) {
			t.Errorf("%d sockets from %d bytes; done: %v, %v", sockets, len(datagram), done, err)
		}
	})
}
