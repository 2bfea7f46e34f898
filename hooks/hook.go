// Package hooks reads hooks and runs them within a deadline.
package hooks

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/graceinit/graceinit/internal/web"
)

// Event is a moment at which hooks run.
type Event uint8

// The events, in the order in which they come.
const (
	OnStart Event = iota
	OnDrain
	OnStop
	OnKill
	OnExit
	Events // how many there are
)

func (e Event) String() string {
	return [Events]string{"ON_START", "ON_DRAIN", "ON_STOP", "ON_KILL", "ON_EXIT"}[e]
}

// Hook is a command or an HTTP request.
type Hook struct {
	Name    string        // its setting, such as ON_DRAIN_2
	Timeout time.Duration // 0 if none was stated
	Command []string
	Shell   bool
	Request web.Request // with ${VAR} still in it
}

// IsHTTP tells a request from a command.
func (h Hook) IsHTTP() bool { return h.Command == nil }

// Parse reads a hook in any of its three forms. Errors never quote the value.
func Parse(name, value string) (Hook, error) {
	value = strings.TrimSpace(value)
	// An env file's quotes cannot be part of a request or a JSON array.
	bare := Unquote(value)
	hook := Hook{Name: name}
	words := strings.Fields(bare)
	switch {
	case web.IsURL(bare):
		hook.Request = web.Request{Method: "GET", URL: bare}
	case len(words) > 1 && isMethod(words[0]) && (web.IsURL(words[1]) || words[0] == strings.ToUpper(words[0])):
		hook.Request = web.Request{Method: strings.ToUpper(words[0]), URL: strings.TrimSpace(bare[len(words[0]):])}
	case strings.HasPrefix(bare, "[") && json.Unmarshal([]byte(bare), &hook.Command) == nil:
		if len(hook.Command) == 0 || hook.Command[0] == "" {
			return hook, errors.New("the array names no program")
		}
	case strings.HasPrefix(bare, `["`), strings.HasPrefix(bare, `['`), strings.HasPrefix(bare, `[\"`), strings.HasPrefix(bare, "[/"):
		return hook, errors.New("it looks like a program and its arguments, but is not a JSON array of strings")
	default:
		hook.Command, hook.Shell = []string{"/bin/sh", "-c", value}, true
	}
	return hook, nil
}

// Unquote removes one pair of quotes around a whole value, and the white space inside them.
func Unquote(value string) string {
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		return strings.TrimSpace(value[1:last])
	}
	return value
}

func isMethod(word string) bool {
	switch strings.ToUpper(word) {
	case "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS":
		return true
	}
	return false
}

// String describes the hook without what can hold a secret: arguments, headers,
// the body, and all of a URL but its host.
func (h Hook) String() string {
	switch {
	case h.Shell:
		return "shell command"
	case !h.IsHTTP():
		program, _, _ := strings.Cut(h.Command[0], " ")
		return "program " + filepath.Base(program)
	}
	scheme, rest, _ := strings.Cut(h.Request.URL, "://")
	authority := rest[:strings.IndexAny(rest+"/", "/?#")]
	// An @ further on may end a password that holds a slash.
	if !web.IsURL(h.Request.URL) || strings.Contains(rest[len(authority):], "@") {
		return h.Request.Method + " request"
	}
	return h.Request.Method + " " + scheme + "://" + authority[strings.LastIndexByte(authority, '@')+1:]
}
