package settings

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/graceinit/graceinit/hooks"
	"github.com/graceinit/graceinit/internal/web"
)

const hooksPerEvent = 10

var errHookTooLong = errors.New("it is longer than 64 KiB")

// loadHooks reads ON_DRAIN, then ON_DRAIN_1 to ON_DRAIN_10, and the other events alike.
func (l *loader) loadHooks() {
	for event := range hooks.Events {
		for number := range hooksPerEvent + 1 {
			name := event.String()
			if number > 0 {
				name += "_" + strconv.Itoa(number)
			}
			if value, set := l.take(name); set {
				l.Hooks[event] = append(l.Hooks[event], l.loadHook(name, value))
				continue
			}
			for _, part := range [...]string{"_TIMEOUT", "_HEADERS", "_BODY"} {
				if _, set := l.take(name + part); set {
					l.Warnings = append(l.Warnings, fmt.Sprintf("%s%s%s is ignored, as %[1]s%[2]s is not set", Prefix, name, part))
				}
			}
		}
	}
}

func (l *loader) loadHook(name, value string) hooks.Hook {
	const example = "POST http://127.0.0.1:8080/internal/prestop"
	problemsBefore := len(l.problems)
	// The shell would take such a URL for a command, and print it.
	if variable, found := strings.CutPrefix(hooks.Unquote(value), "${"); found {
		variable, _, _ = strings.Cut(variable, "}")
		if base, _ := hooks.LookupIn(l.environment)(variable); web.IsURL(base) {
			value = "GET " + hooks.Unquote(value)
		}
	}
	hook, err := hooks.Parse(name, value)
	switch {
	case len(value) > longestHook:
		l.refuse(name, "", true, errHookTooLong, example)
	case err != nil:
		l.refuse(name, "", true, err, `["/app/ctl", "drain"]`)
	case hook.IsHTTP() && !web.Available:
		l.refuse(name, "", true, web.ErrSlim, `["/app/ctl", "drain"]`)
	case hook.Shell && isOneQuotedPhrase(value):
		l.refuse(name, "", true, errors.New("it is wholly in quotes, so the shell would take it for one program's name; an env file needs no quotes"), "/app/ctl drain")
	}

	if text, set := l.take(name + "_TIMEOUT"); set {
		if hook.Timeout, err = ParseDuration(clean(text, false)); err == nil && hook.Timeout == 0 {
			err = errors.New("it must be more than zero")
		}
		if err != nil {
			l.refuse(name+"_TIMEOUT", text, false, err, "5s")
		}
	}
	l.loadRequestPart(hook, "_HEADERS", "Authorization: Bearer ${TOKEN}", func(text string) (err error) {
		hook.Request.Headers, err = hooks.ParseHeaders(text)
		return err
	})
	l.loadRequestPart(hook, "_BODY", `{"status":"DOWN"}`, func(text string) error {
		hook.Request.Body = text
		return nil
	})
	if hook.IsHTTP() && len(l.problems) == problemsBefore {
		if _, err := hooks.Expand(hook.Request, hooks.LookupIn(l.environment)); err != nil {
			l.refuse(name, "", true, err, example)
		}
	}
	return hook
}

func (l *loader) loadRequestPart(hook hooks.Hook, part, example string, parse func(string) error) {
	text, set := l.take(hook.Name + part)
	var err error
	switch {
	case !set:
	case !hook.IsHTTP():
		err = fmt.Errorf("%s%s is a command, and only an HTTP hook takes this", Prefix, hook.Name)
	case !web.Available: // the hook itself has been refused
	case len(text) > longestHook:
		err = errHookTooLong
	default:
		err = parse(hooks.Unquote(text))
	}
	if err != nil {
		l.refuse(hook.Name+part, "", true, err, example)
	}
}

func isOneQuotedPhrase(value string) bool {
	inner := hooks.Unquote(value)
	if inner == value || !strings.Contains(inner, " ") || strings.Contains(inner, value[:1]) {
		return false
	}
	_, err := os.Stat(inner) // a path with a space needs its quotes
	return err != nil
}
