// Package logging writes graceinit's log without ever making a caller wait.
package logging

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/rs/zerolog"

	"github.com/graceinit/graceinit/internal/terminal"
)

// Format is how lines look.
type Format uint8

// The formats.
const (
	ByTerminal Format = iota
	JSON
	Console
)

const (
	queueLength = 512
	flushWait   = 100 * time.Millisecond
)

// Log is a zerolog logger behind a bounded queue. When stderr is stuck the
// oldest lines are dropped, so the last ones have the best chance.
type Log struct {
	logger zerolog.Logger
	format Format
	output io.Writer

	mutex   sync.Mutex
	queue   []line
	dropped int
	sealed  bool          // the last line is in
	idle    chan struct{} // closed when the writer has emptied the queue; nil if there is none
}

type line struct {
	text        []byte
	plain, last bool
}

// New returns a log on output. It starts no goroutine until there is a line.
func New(output io.Writer, level zerolog.Level, format Format) *Log {
	l := &Log{format: format, output: output}
	l.logger = zerolog.New(queueWriter{log: l}).Level(level)
	return l
}

// At begins a line about the named event.
func (l *Log) At(level zerolog.Level, event string) *zerolog.Event {
	return begin(l.logger, level, event)
}

// Last is At for the line that ends the log. Work that was cut short may still
// have something to say, which is dropped.
func (l *Log) Last(level zerolog.Level, event string) *zerolog.Event {
	return begin(l.logger.Output(queueWriter{l, true}), level, event)
}

func begin(logger zerolog.Logger, level zerolog.Level, event string) *zerolog.Event {
	entry := logger.WithLevel(level)
	if !entry.Enabled() {
		return entry
	}
	return entry.Str("time", time.Now().UTC().Format("2006-01-02T15:04:05.000Z")).Str("logger", "graceinit").Str("event", event)
}

// Debug begins a line about routine work.
func (l *Log) Debug(event string) *zerolog.Event { return l.At(zerolog.DebugLevel, event) }

// Info begins a line about a step of a stop.
func (l *Log) Info(event string) *zerolog.Event { return l.At(zerolog.InfoLevel, event) }

// Warn begins a line about something that the user should put right.
func (l *Log) Warn(event string) *zerolog.Event { return l.At(zerolog.WarnLevel, event) }

// Error begins a line about lost work or a fault.
func (l *Log) Error(event string) *zerolog.Event { return l.At(zerolog.ErrorLevel, event) }

// Refuse says, at any level and in plain text, why the app was not started.
func (l *Log) Refuse(cause error) {
	var text bytes.Buffer
	for problem := range strings.SplitSeq(cause.Error(), "\n") {
		fmt.Fprintf(&text, "graceinit: %s\n", Printable(problem))
	}
	l.enqueue(line{text: text.Bytes(), plain: true})
}

type queueWriter struct {
	log  *Log
	last bool
}

func (w queueWriter) Write(text []byte) (int, error) {
	w.log.enqueue(line{text: bytes.Clone(text), last: w.last})
	return len(text), nil
}

func (l *Log) enqueue(next line) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.sealed {
		return
	}
	l.sealed = next.last
	if l.queue = append(l.queue, next); len(l.queue) > queueLength {
		l.queue = l.queue[1:]
		l.dropped++
	}
	if l.idle == nil {
		l.idle = make(chan struct{})
		go l.drain()
	}
}

// Flush waits briefly for the queue to empty.
func (l *Log) Flush() {
	l.mutex.Lock()
	idle := l.idle
	l.mutex.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(flushWait):
		}
	}
}

func (l *Log) drain() {
	if file, isFile := l.output.(*os.File); isFile && terminal.Is(file) {
		terminal.FromBackground(func() { l.writeQueue(true) }) // the app has the terminal
	} else {
		l.writeQueue(false)
	}
}

func (l *Log) writeQueue(onTerminal bool) {
	formatted := l.output
	if l.format == Console || l.format == ByTerminal && onTerminal {
		formatted = console(l.output, onTerminal)
	}
	for {
		next, dropped, more := l.next()
		if !more {
			return
		}
		if dropped > 0 {
			var notice bytes.Buffer
			begin(l.logger.Output(&notice), zerolog.WarnLevel, "log_dropped").Int("lines", dropped).Msg("stderr did not keep up, so lines were dropped")
			write(formatted, notice.Bytes())
		}
		if next.plain {
			write(l.output, next.text)
		} else {
			write(formatted, next.text)
		}
	}
}

func (l *Log) next() (next line, dropped int, more bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.queue) == 0 {
		close(l.idle)
		l.queue, l.idle = nil, nil
		return line{}, 0, false
	}
	next, dropped = l.queue[0], l.dropped
	l.queue, l.dropped = l.queue[1:], 0
	return next, dropped, true
}

// write gives up on a line, even on a panic: there is nowhere left to say so.
func write(output io.Writer, text []byte) {
	defer func() { _ = recover() }()
	_, _ = output.Write(text)
}

// The message says it all, so people are spared the fields.
func console(output io.Writer, onTerminal bool) io.Writer {
	return zerolog.ConsoleWriter{
		Out: output, NoColor: !onTerminal || os.Getenv("NO_COLOR") != "", TimeFormat: "15:04:05.000",
		FormatPrepare: func(fields map[string]any) error {
			fields["message"] = "graceinit: " + Printable(fmt.Sprint(fields["message"]))
			for name := range fields {
				if name != "time" && name != "level" && name != "message" {
					delete(fields, name)
				}
			}
			return nil
		},
	}
}

// Printable keeps text, such as a process's name, from steering a terminal or forging a line.
func Printable(text string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) {
			return '?'
		}
		return c
	}, text)
}
