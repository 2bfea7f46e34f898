//go:build !slim

package rehearse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/load"
	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/web"
)

var errEndedEarly = errors.New("the app ended before it was asked to stop")

func checkURL(flag, text string) error {
	parsed, err := url.Parse(text)
	if text != "" && (err != nil || !strings.HasPrefix(text, "/") && (!web.IsURL(text) || parsed.Host == "")) {
		return errors.New(flag + " is neither a URL nor a path. Example: " + flag + " http://127.0.0.1:8080/orders")
	}
	return nil
}

// awaitApp waits until the app is ready and answers. A worker gets no clients.
func (r *rehearsal) awaitApp() (client, slow *load.Client, err error) {
	ctx, cancel := context.WithTimeout(r.running, r.StartTimeout)
	defer cancel()
	hint := time.AfterFunc(5*time.Second, func() {
		r.progress("still waiting for the app, for up to " + budget.Seconds(r.StartTimeout) + "; a worker with no port needs GRACEINIT_READY_CHECK=none")
	})
	defer hint.Stop()

	isWorker := r.config.ReadyCheck.None && r.URL+r.SlowURL == ""
	for lacks := "was not ready"; ; r.sleep(pollEvery) {
		switch {
		case r.stopBegan():
			return nil, nil, errEndedEarly
		case ctx.Err() != nil:
			return nil, nil, fmt.Errorf("the app %s after %s", lacks, budget.Seconds(r.StartTimeout))
		case !r.supervisor.Ready():
			continue
		case isWorker:
			return nil, nil, nil
		}
		base, err := url.Parse(r.baseURL())
		if lacks = "did not listen on a port"; err != nil || base.Host == "" {
			continue
		}
		resolve := func(reference string) *load.Client {
			target, _ := base.Parse(reference) // it has been checked
			return &load.Client{URL: target.String()}
		}
		client = resolve(cmp.Or(r.URL, "/"))
		failure := client.Fetch(ctx)
		if failure == "" && r.SlowURL != "" {
			slow = resolve(r.SlowURL)
			slow.Strict = true
		}
		if failure == "" {
			return client, slow, nil
		}
		if lacks = fmt.Sprintf("gave no good answer on %s (%s)", base.Host, failure); failure != load.Refused {
			r.sleep(10 * pollEvery)
		}
	}
}

// baseURL is the host of a URL that the user gave, or else the app's likeliest port.
func (r *rehearsal) baseURL() string {
	for _, given := range [...]string{r.URL, r.SlowURL} {
		if web.IsURL(given) {
			return given
		}
	}
	listeners := r.supervisor.Listeners()
	likely := slices.Concat(r.config.Scope.Ports, []uint16{r.config.ReadyCheck.Port, 8080, 80, 8000, 3000})
	order := func(listener proc.Listener) int {
		if i := slices.Index(likely, listener.Port); i >= 0 {
			return i - len(likely)
		}
		return int(listener.Port)
	}
	if len(listeners) == 0 {
		return ""
	}
	listener := slices.MinFunc(listeners, func(a, b proc.Listener) int { return order(a) - order(b) })
	address := netip.AddrPortFrom(listener.Address, listener.Port)
	if !listener.Address.IsValid() || listener.Address.IsUnspecified() {
		address = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), listener.Port)
		if conn, err := net.DialTimeout("tcp", address.String(), time.Second); err == nil {
			_ = conn.Close()
		} else { // an IPv6-only wildcard
			address = netip.AddrPortFrom(netip.IPv6Loopback(), listener.Port)
		}
	}
	return "http://" + address.String()
}
