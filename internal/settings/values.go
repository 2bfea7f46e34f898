package settings

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/graceinit/graceinit/internal/traffic"
	"github.com/graceinit/graceinit/internal/web"
	"github.com/graceinit/graceinit/signals"
)

const longestDuration = 30 * 24 * time.Hour

// ParseDuration reads 30, 1.5, 30s, 1m30s, "1m 30s" and "30 seconds".
func ParseDuration(text string) (time.Duration, error) {
	words := strings.Fields(strings.ToLower(text))
	for i := 1; i < len(words); i++ {
		if !unicode.IsLetter(rune(words[i][0])) && !unicode.IsLetter(rune(words[i-1][len(words[i-1])-1])) {
			return 0, errors.New("there is a space inside the number")
		}
	}
	text = strings.NewReplacer(
		"milliseconds", "ms", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h",
	).Replace(strings.Join(words, ""))
	if !strings.ContainsFunc(text, unicode.IsLetter) {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	switch {
	case err == nil && value < 0:
		return 0, errors.New("it is negative")
	case err != nil || value > longestDuration:
		return 0, errors.New("it is not a duration of up to 30 days")
	}
	return value, nil
}

type choice[T any] struct {
	name  string
	value T
}

func choose[T any](target *T, text string, choices []choice[T]) error {
	var names []string
	for _, choice := range choices {
		if strings.EqualFold(text, choice.name) {
			*target = choice.value
			return nil
		}
		names = append(names, choice.name)
	}
	return errors.New("it is not one of " + strings.Join(names, ", "))
}

// list reads items apart by commas, semicolons or spaces, and with or without
// the brackets and quotes of YAML or JSON.
func list[T any](target *[]T, text string, parse func(string) (T, error)) error {
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	for item := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ',' || c == ';' || unicode.IsSpace(c) }) {
		value, err := parse(strings.Trim(item, `"'`))
		if err != nil {
			return fmt.Errorf("%.40q is %w", item, err)
		}
		*target = append(*target, value)
	}
	if len(*target) == 0 {
		return errors.New("the list is empty")
	}
	return nil
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(strings.TrimPrefix(text, ":"), 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("not a port from 1 to 65535")
	}
	return uint16(port), nil
}

func parseExitCode(text string) (int, error) {
	code, err := strconv.ParseUint(text, 10, 8)
	if err != nil {
		return 0, errors.New("not an exit code from 0 to 255")
	}
	return int(code), nil
}

func parsePeers(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		address = address.Unmap().WithZone("")
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, errors.New("not an IP address or CIDR")
	}
	return prefix, nil
}

func parseReceivable(text string) (syscall.Signal, error) {
	sig, err := signals.Parse(text)
	if err == nil && !signals.Receivable(sig) {
		err = errors.New("not a signal that graceinit can receive")
	}
	return sig, err
}

func parseStopSignal(s *Settings, text string) (err error) {
	if s.StopSignal, err = signals.Parse(text); s.StopSignal == syscall.SIGSTOP {
		return errors.New("STOP would only freeze the app")
	}
	return err
}

func parseRewrites(s *Settings, text string) error {
	var pairs [][2]syscall.Signal
	err := list(&pairs, text, func(item string) (pair [2]syscall.Signal, err error) {
		from, to, found := strings.Cut(item, ":")
		if !found {
			return pair, errors.New("not FROM:TO")
		}
		if pair[0], err = parseReceivable(from); err == nil && to != "0" {
			pair[1], err = signals.Parse(to)
		}
		return pair, err
	})
	s.Rewrites = map[syscall.Signal]syscall.Signal{}
	for _, pair := range pairs {
		s.Rewrites[pair[0]] = pair[1]
	}
	return err
}

func parseDrain(s *Settings, text string) (err error) {
	modes := []choice[traffic.Mode]{
		{"traffic", traffic.Traffic}, {"fast", traffic.Fast}, {"off", traffic.Off},
		{"false", traffic.Off}, // what YAML makes of off
	}
	if choose(&s.Drain, text, modes) == nil {
		return nil
	}
	if s.DrainFor, err = ParseDuration(text); err != nil {
		return fmt.Errorf("it is not traffic, fast or off, and %w", err)
	}
	if s.Drain = traffic.Fixed; s.DrainFor == 0 {
		s.Drain = traffic.Off
	}
	return nil
}

// The path is made absolute now, as graceinit leaves its working directory.
func parseReadyFile(s *Settings, text string) (err error) {
	if info, err := os.Stat(text); err == nil && !info.Mode().IsRegular() || strings.HasSuffix(text, "/") {
		return errors.New("it is a directory or a special file, and graceinit would remove it")
	}
	s.ReadyFile, err = filepath.Abs(text)
	return err
}

func parseHealthAddress(s *Settings, text string) error {
	if !web.Available {
		return web.ErrSlim
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host, port = "", text
	}
	if s.HealthPort, err = parsePort(port); err != nil {
		return errors.New("it is not [host]:port, with a port from 1 to 65535")
	}
	s.HealthAddress = net.JoinHostPort(host, strconv.Itoa(int(s.HealthPort)))
	return nil
}

func parseReadyCheck(s *Settings, text string) (err error) {
	switch {
	case strings.EqualFold(text, "none"):
		s.ReadyCheck.None = true
	case web.IsURL(text):
		if !web.Available {
			return web.ErrSlim
		}
		if parsed, err := url.Parse(text); err != nil || parsed.Host == "" {
			return errors.New("it is not a valid URL")
		}
		s.ReadyCheck.URL = text
	default:
		if s.ReadyCheck.Port, err = parsePort(text); err != nil {
			return errors.New("it is not an http:// or https:// URL, a port, or none")
		}
	}
	return nil
}
