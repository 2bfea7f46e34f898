package ready

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"

	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/web"
)

// Check is how the app shows that it is ready. The zero Check waits for the
// workload to listen on any TCP port.
type Check struct {
	None bool
	URL  string
	Port uint16
}

// Func returns the check for Follow. listeners finds the workload's own.
func (c Check) Func(listeners func() []proc.Listener) func(context.Context) bool {
	switch {
	case c.None:
		return nil
	case c.URL != "":
		return func(ctx context.Context) bool { return get(ctx, c.URL) == nil }
	case c.Port != 0: // looking, unlike connecting, leaves nothing in the app's log
		return func(context.Context) bool {
			return slices.ContainsFunc(proc.Listeners(), func(l proc.Listener) bool { return l.Port == c.Port })
		}
	}
	var known []proc.Listener
	return func(context.Context) bool {
		if len(known) == 0 || !slices.Contains(proc.Listeners(), known[0]) { // a scan only when something has changed
			known = listeners()
		}
		return len(known) > 0
	}
}

// get passes what a kubelet's probe passes.
func get(ctx context.Context, url string) error {
	status, err := web.Do(ctx, web.Request{Method: "GET", URL: url, Insecure: true})
	if err == nil && (status < 200 || status > 399) {
		return fmt.Errorf("the answer was %d", status)
	}
	return err
}

// Probe asks the graceinit that runs with the same settings whether it is ready.
func Probe(file, healthAddress string) error {
	switch {
	case web.Available && healthAddress != "":
		host, port, _ := net.SplitHostPort(healthAddress)
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host = "127.0.0.1" // Go binds both families for any wildcard
		}
		ctx, cancel := context.WithTimeout(context.Background(), checkTimeout)
		defer cancel()
		return get(ctx, "http://"+net.JoinHostPort(host, port)+"/readyz")
	case file != "":
		_, err := os.Stat(file)
		return err
	}
	return errors.New("--probe needs GRACEINIT_READY_FILE or GRACEINIT_HEALTH_ADDR")
}
