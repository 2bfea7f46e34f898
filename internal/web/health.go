//go:build !slim

package web

import (
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// Beyond this many, the oldest connection makes room, so that idle clients
	// can use up neither descriptors nor memory.
	mostConnections = 128
	exchangeTimeout = 5 * time.Second
)

// ListenHealth binds address and returns the function that serves /readyz and
// /livez on it. Nothing a client sends changes any state.
func ListenHealth(address string, ready func() bool) (serve func(), err error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler:     healthHandler(ready),
		ReadTimeout: exchangeTimeout, WriteTimeout: exchangeTimeout, MaxHeaderBytes: 8 << 10,
		ErrorLog:  log.New(io.Discard, "", 0), // the default writes to stderr, which can block
		ConnState: new(connections).track,
	}
	server.SetKeepAlivesEnabled(false)
	return func() { _ = server.Serve(listener) }, nil
}

func healthHandler(ready func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		status := http.StatusOK
		switch {
		case r.URL.Path != "/readyz" && r.URL.Path != "/livez":
			status = http.StatusNotFound
		case r.Method != http.MethodGet && r.Method != http.MethodHead && r.Method != http.MethodOptions: // HAProxy's default
			status = http.StatusMethodNotAllowed
			w.Header().Set("Allow", "GET, HEAD, OPTIONS")
		case r.URL.Path == "/readyz" && !ready():
			status = http.StatusServiceUnavailable
		}
		http.Error(w, http.StatusText(status), status)
	}
}

type connections struct {
	mutex sync.Mutex
	open  []net.Conn // oldest first
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if state == http.StateClosed {
		c.open = slices.DeleteFunc(c.open, func(other net.Conn) bool { return other == conn })
	}
	if state == http.StateNew {
		if c.open = append(c.open, conn); len(c.open) > mostConnections {
			_ = c.open[0].Close()
			c.open = slices.Delete(c.open, 0, 1)
		}
	}
}
