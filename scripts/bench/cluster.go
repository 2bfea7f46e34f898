package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/graceinit/graceinit/internal/load"
)

// loadUntilEOF is the client of scripts/bench-kubernetes.sh. It sends 100
// requests a second on new connections and 100 on kept-alive ones until stdin
// closes, for five minutes at most, and prints how many of each were lost.
func loadUntilEOF(args []string) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	stop := make(chan struct{})
	run := func(keepAlive bool) <-chan load.Tally {
		tally := make(chan load.Tally, 1)
		client := &load.Client{URL: args[0], KeepAlive: keepAlive, Timeout: 2 * time.Second}
		go func() { tally <- client.Run(ctx, load.Steady(100), stop) }()
		return tally
	}
	onNew, onOld := run(false), run(true)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(stop)
	}()
	fmt.Println((<-onNew).Lost(), (<-onOld).Lost())
}
