//go:build linux

package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestCommandLine(t *testing.T) {
	for args, want := range map[string]string{
		"app --plan -v":             "[] [app --plan -v]",
		"-- -app":                   "[] [-app]",
		"-s -- app -- x":            "[] [app -- x]",
		"-sgw -e1 -e 2 app":         "[{-g TARGET group} {-w WARN_REAPED on} {-e SUCCESS_CODES 1} {-e SUCCESS_CODES 2}] [app]",
		"-cr15:3 --rewrite=2:0 app": "[{-c TARGET child} {-r REWRITE 15:3} {--rewrite REWRITE 2:0}] [app]",
		"--json --plan":             "[] []",
		"--plan --help":             "[] []",

		"":                                 "no command was given",
		"--rehearse":                       "no command was given",
		"-x app":                           `unknown flag "-x"`,
		"--plan=1":                         "unknown flag",
		"-e":                               "-e needs a value",
		"--plan --probe":                   "cannot be combined",
		"--probe app":                      "takes no command",
		"--json app":                       "--json goes with",
		"--url / app":                      "go with --rehearse",
		"--rehearse --start-timeout x app": "not a duration",
	} {
		line, err := parseCommandLine(strings.Fields(args))
		if got := fmt.Sprint(line.settings, line.command); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s, %v; want %s", args, got, err, want)
		}
	}
}
