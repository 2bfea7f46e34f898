//go:build linux

package main

import (
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/graceinit/graceinit/internal/settings"
	"github.com/graceinit/graceinit/internal/web"
)

const usage = `graceinit is an init for containers that makes a stop lose no work.

Usage:
  graceinit [flags] [--] command [args...]   run and supervise the command
  graceinit --plan [--json] [-- command...]  show the budget; exit 1 if it does not fit
  graceinit --probe                          exit 0 if the app is ready, 1 if not
  graceinit --rehearse [--url URL] [--slow-url URL] [--start-timeout 60s] [--json] -- command...
                                             start, load and stop the app, and judge the stop
  graceinit --install PATH                   copy this binary to PATH
  graceinit --help | --version

Flags of tini and dumb-init:
  -s                     nothing: graceinit is always a subreaper
  -g                     TARGET=group
  -c, --single-child     TARGET=child
  -e CODE                adds to SUCCESS_CODES
  -r, --rewrite FROM:TO  adds to REWRITE
  -p SIGNAL              PARENT_DEATH_SIGNAL
  -w                     WARN_REAPED=on
  -v, --verbose          LOG_LEVEL=debug
  -V                     --version

Exit status: the app's; 128+n for death by signal n; 137 if graceinit had to kill
it; 125 for bad settings or a failed start hook; 126 not executable; 127 not found.

A hook is "METHOD URL", a URL, ["program", "argument"] or a shell command. More go
in ON_DRAIN_1 to _10 and so on. Each takes _TIMEOUT; HTTP ones, _HEADERS and _BODY.

Settings:
`

func writeHelp(w io.Writer) error {
	var text strings.Builder
	text.WriteString(usage)
	for _, setting := range settings.Table() {
		fmt.Fprintf(&text, "  %s%s=%s\n      %s.\n", settings.Prefix, setting.Name, setting.Example, setting.Meaning)
		if setting.Default != "none" {
			fmt.Fprintf(&text, "      Default: %s.\n", setting.Default)
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// version is stamped in by scripts/release.sh. Other builds have what Go took
// from version control.
var version string

func writeVersion(w io.Writer) error {
	name, variant := version, ""
	if info, found := debug.ReadBuildInfo(); found && name == "" {
		name = info.Main.Version
	}
	if !web.Available {
		variant = ", slim"
	}
	_, err := fmt.Fprintf(w, "graceinit version %s (%s, linux/%s%s)\n", strings.Trim(name, "()"), runtime.Version(), runtime.GOARCH, variant)
	return err
}
