package spring

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	day     = 24 * time.Hour
	longest = 30 * day
)

var errDuration = errors.New("it is not a Spring duration of up to 30 days, such as 30s, 30000 or PT30S")

// ParseDuration reads Spring's durations: one integer and a unit, where no unit
// means milliseconds, or ISO-8601. 1m30s and 1.5s are not valid.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimPrefix(text, "+"))
	if iso, found := strings.CutPrefix(text, "p"); found {
		return parseISO(iso)
	}
	digits := strings.TrimRight(text, "abcdefghijklmnopqrstuvwxyz")
	switch text[len(digits):] {
	case "ns":
		return multiply(digits, time.Nanosecond)
	case "us":
		return multiply(digits, time.Microsecond)
	case "ms", "":
		return multiply(digits, time.Millisecond)
	case "s":
		return multiply(digits, time.Second)
	case "m":
		return multiply(digits, time.Minute)
	case "h":
		return multiply(digits, time.Hour)
	case "d":
		return multiply(digits, day)
	}
	return 0, errDuration
}

func multiply(digits string, unit time.Duration) (time.Duration, error) {
	count, err := strconv.ParseUint(digits, 10, 63)
	if err != nil || count > uint64(longest/unit) {
		return 0, errDuration
	}
	return time.Duration(count) * unit, nil
}

// parseISO reads what follows the P of nDTnHnMn.nS.
func parseISO(text string) (total time.Duration, err error) {
	days, clock, hasClock := strings.Cut(text, "t")
	if digits, found := strings.CutSuffix(days, "d"); found {
		total, err = multiply(digits, day)
	} else if days != "" || !hasClock {
		err = errDuration
	}
	if err != nil || !hasClock {
		return total, err
	}
	clock = strings.Replace(clock, ",", ".", 1)
	units := strings.Map(func(c rune) rune {
		if c == '.' || '0' <= c && c <= '9' {
			return -1
		}
		return c
	}, clock)
	part, err := time.ParseDuration(clock)
	_, fraction, _ := strings.Cut(clock, ".")
	inOrder := slices.Contains([]string{"h", "m", "s", "hm", "hs", "ms", "hms"}, units) && !strings.Contains(clock, "ms")
	if err != nil || !inOrder || strings.ContainsAny(fraction, "hm") || part > longest-total {
		return 0, errDuration
	}
	return total + part, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "on", "yes", "1":
		return true, nil
	case "false", "off", "no", "0":
		return false, nil
	}
	return false, errors.New("it is neither true nor false")
}

func parseMode(text string) (graceful bool, err error) {
	if graceful = strings.EqualFold(text, "graceful"); !graceful && !strings.EqualFold(text, "immediate") {
		err = errors.New("it is neither graceful nor immediate")
	}
	return graceful, err
}
