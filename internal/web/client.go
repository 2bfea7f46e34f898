//go:build !slim

package web

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Available reports whether this build has HTTP.
const Available = true

// Do returns the status of one request. It follows no redirect, which would
// take the headers elsewhere, and reads no body, which could be endless. Its
// errors never hold the URL, which may hold secrets.
func Do(ctx context.Context, request Request) (status int, err error) {
	outgoing, err := http.NewRequestWithContext(ctx, request.Method, request.URL, strings.NewReader(request.Body))
	if err != nil {
		return 0, errors.New("the URL is not valid")
	}
	outgoing.Header.Set("User-Agent", "graceinit")
	for _, header := range request.Headers {
		outgoing.Header.Set(header.Name, header.Value)
	}
	if host := outgoing.Header.Get("Host"); host != "" {
		outgoing.Host = host
	}
	client := http.Client{
		Transport: &http.Transport{
			Proxy: proxyFor, DisableKeepAlives: true, MaxResponseHeaderBytes: 64 << 10,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: request.Insecure},
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(outgoing)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	if err != nil {
		return 0, err
	}
	_ = response.Body.Close()
	return response.StatusCode, nil
}

// net/http exempts only "localhost" and loopback addresses spelled just so.
func proxyFor(request *http.Request) (*url.URL, error) {
	host := strings.ToLower(strings.TrimSuffix(request.URL.Hostname(), "."))
	address, _ := netip.ParseAddr(host)
	if host == "" || host == "localhost" || strings.HasSuffix(host, ".localhost") || address.IsLoopback() || address.IsUnspecified() {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}
