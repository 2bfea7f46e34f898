package main

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/testbed"
)

// sockets measures a drain that watches many connections, all of them in use.
func sockets([]string) {
	const holders, window = 10, 10 * time.Second // descriptor limits rule out one process
	printHeader("Connections", "Cores used", "Peak RSS, MB", "Signal after the window, ms")
	for _, count := range []int{500, 5000, 50000} {
		script := strings.Repeat("bench hold "+strconv.Itoa(count/holders)+" & ", holders) + "wait"
		command := container([]string{"GRACE_PERIOD=60", "APP_TIMEOUT=" + (58*time.Second - window).String(), "DRAIN=traffic"},
			"graceinit", "--", "sh", "-c", script)
		output := startAndAwait(command)
		must(io.ReadFull(output, make([]byte, holders-1)))

		before, start := testbed.UsageOf(command.Process.Pid), time.Now()
		check(command.Process.Signal(syscall.SIGTERM))
		must(output.Read(make([]byte, 1)))
		took, usage := time.Since(start), testbed.UsageOf(command.Process.Pid)
		discard(command)
		printRow(strconv.Itoa(count), fmt.Sprintf("%.2f", (usage.CPU-before.CPU).Seconds()/took.Seconds()),
			fmt.Sprintf("%.1f", float64(usage.PeakKiB)*1024/1e6), fmt.Sprintf("%.0f", milliseconds(took-window)))
	}
}

// holdConnections connects to itself many times, and keeps sending on each in turn.
func holdConnections(args []string) {
	stream := func() int { return must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)) }
	listener := stream()
	check(unix.Bind(listener, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	check(unix.Listen(listener, 16))
	address := must(unix.Getsockname(listener))
	clients := make([]int, must(strconv.Atoi(args[0])))
	for i := range clients {
		clients[i] = stream()
		check(unix.Connect(clients[i], address))
		_, _, err := unix.Accept(listener)
		check(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	must(os.Stdout.WriteString("."))
	go func() {
		<-stop
		must(os.Stdout.WriteString("!"))
	}()
	for i := range 30000 {
		must(unix.Write(clients[i%len(clients)], []byte{'.'}))
		time.Sleep(10 * time.Millisecond)
	}
}
