package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/graceinit/graceinit/internal/load"
	"github.com/graceinit/graceinit/internal/testbed"
)

// pinned measures stops under clients that stay on their connections, as
// kube-proxy leaves them, while new connections go to a replacement. A fixed
// wait signals blindly; the traffic drain, at the same limit, picks its moment.
func pinned(args []string) {
	flags := flag.NewFlagSet("pinned", flag.ExitOnError)
	stops := flags.Int("stops", 200, "stops for each figure")
	check(flags.Parse(args))
	replacement := "127.0.0.1:" + testbed.Port()
	server := container(nil, "server", "-listen", replacement)
	check(server.Start())
	defer discard(server)

	printHeader("App", "Requests/s", "Lost in "+strconv.Itoa(*stops)+" stops, fixed wait", "The same, traffic drain")
	for _, graceful := range []bool{true, false} {
		for _, rate := range []float64{20, 100} {
			cells := []string{map[bool]string{true: "Graceful", false: "Dies at once"}[graceful], fmt.Sprint(rate)}
			for _, drain := range [][]string{{"DRAIN=4s"}, {"DRAIN=traffic", "DRAIN_MIN=0", "DRAIN_MAX=4s"}} {
				var (
					lost, next atomic.Int64
					workers    sync.WaitGroup
				)
				for range 10 {
					workers.Go(func() {
						for seed := next.Add(1); seed <= int64(*stops); seed = next.Add(1) {
							lost.Add(int64(stopPinned(drain, graceful, load.Random(rate, uint64(seed)), replacement)))
						}
					})
				}
				workers.Wait()
				cells = append(cells, fmt.Sprint(lost.Load()))
			}
			printRow(cells...)
		}
	}
}

func stopPinned(settings []string, graceful bool, pace load.Pace, replacement string) (lost int) {
	address := "127.0.0.1:" + testbed.Port()
	command := container(append(settings, "GRACE_PERIOD=30"), "graceinit", "--",
		"sh", "-c", `server "$@"; true`, "sh", "-listen", address, "-graceful="+strconv.FormatBool(graceful))
	check(command.Start())
	awaitAnswer(&load.Client{URL: "http://" + address})

	var withdrawn atomic.Bool
	client := &load.Client{URL: "http://" + address, KeepAlive: true, Timeout: 5 * time.Second}
	client.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if withdrawn.Load() {
			address = replacement
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	stopped := make(chan struct{})
	time.AfterFunc(500*time.Millisecond, func() {
		withdrawn.Store(true)
		timeStop(command)
		close(stopped)
	})
	return client.Run(context.Background(), pace, stopped).Lost()
}
