// Package load sends requests, never retries one, and counts how they fail.
package load

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Failure is how a request failed, or "" if it did not.
type Failure string

// The failures.
const (
	Refused     Failure = "refused"
	Reset       Failure = "reset"
	Truncated   Failure = "truncated"
	ServerError Failure = "5xx"
	ClientError Failure = "4xx"
	TimedOut    Failure = "timeout"
	Other       Failure = "other"
)

// Client sends requests straight to their host, through no proxy.
type Client struct {
	URL       string
	KeepAlive bool
	Strict    bool          // a 4xx is a failure, not just a sign of life
	Timeout   time.Duration // 0 for none
	Dial      func(ctx context.Context, network, address string) (net.Conn, error)

	prepare   sync.Once
	transport *http.Transport
}

// Fetch makes one request and reads the answer to its end.
func (c *Client) Fetch(ctx context.Context) Failure {
	c.prepare.Do(func() {
		c.transport = &http.Transport{
			DisableKeepAlives: !c.KeepAlive, MaxIdleConnsPerHost: 256, DialContext: c.Dial,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, // the app under test is on trial, not its certificate
		}
	})
	if c.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.Timeout)
		defer cancel()
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.URL, nil)
	if err != nil {
		return Other
	}
	if password, given := request.URL.User.Password(); given {
		request.SetBasicAuth(request.URL.User.Username(), password)
	}
	if c.KeepAlive { // net/http retries on a reused connection, unless the body cannot be rewound
		request.Method, request.Body, request.ContentLength = http.MethodPost, io.NopCloser(strings.NewReader("x")), 1
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return classify(err, Reset)
	}
	defer response.Body.Close()
	if _, err := io.Copy(io.Discard, response.Body); err != nil {
		return classify(err, Truncated)
	}
	if response.StatusCode >= 500 {
		return ServerError
	}
	if response.StatusCode >= 400 && c.Strict {
		return ClientError
	}
	return ""
}

func classify(err error, cutOff Failure) Failure {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return Refused
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return TimedOut
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE), errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return cutOff
	}
	return Other
}

// Tally counts requests.
type Tally struct {
	Sent   int             `json:"sent"`
	Failed map[Failure]int `json:"failed"`
}

// Lost is the number that failed in any way.
func (t Tally) Lost() (lost int) {
	for _, count := range t.Failed {
		lost += count
	}
	return lost
}

// Pace returns the wait before the next request.
type Pace func() time.Duration

// Steady spaces requests evenly.
func Steady(perSecond float64) Pace {
	return func() time.Duration { return time.Duration(float64(time.Second) / perSecond) }
}

// Random spaces requests as independent users do, the same way for the same seed.
func Random(perSecond float64, seed uint64) Pace {
	random := rand.New(rand.NewPCG(seed, 0))
	return func() time.Duration { return time.Duration(random.ExpFloat64() * float64(time.Second) / perSecond) }
}

// Run sends requests, however earlier ones fare, until stop is closed. It
// returns once each has been answered or ctx has ended.
func (c *Client) Run(ctx context.Context, pace Pace, stop <-chan struct{}) Tally {
	var (
		mutex    sync.Mutex
		requests sync.WaitGroup
	)
	tally := Tally{Failed: map[Failure]int{}}
	for next := time.Now(); ; {
		next = next.Add(pace())
		select {
		case <-stop:
		case <-ctx.Done():
		case <-time.After(time.Until(next)):
			tally.Sent++
			requests.Go(func() {
				if failure := c.Fetch(ctx); failure != "" {
					mutex.Lock()
					defer mutex.Unlock()
					tally.Failed[failure]++
				}
			})
			continue
		}
		requests.Wait()
		if c.transport != nil {
			c.transport.CloseIdleConnections()
		}
		return tally
	}
}
