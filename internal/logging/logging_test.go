package logging

import (
	"io"
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

func TestStuckOutputDropsTheOldestLinesAndSaysSo(t *testing.T) {
	reader, writer := io.Pipe()
	log := New(writer, zerolog.InfoLevel, JSON)
	for range 10 * queueLength {
		log.Info("filler").Msg("")
	}
	log.Last(zerolog.InfoLevel, "last").Msg("")
	log.Info("late").Msg("")
	log.Flush() // returns, though nothing has been read

	log.mutex.Lock()
	written := log.idle
	log.mutex.Unlock()
	go func() {
		<-written
		_ = writer.Close()
	}()
	text, _ := io.ReadAll(reader)
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	if len(lines) > queueLength+3 || !strings.Contains(string(text), "log_dropped") || !strings.Contains(lines[len(lines)-1], `"event":"last"`) {
		t.Errorf("%d lines, ending in %s", len(lines), lines[len(lines)-1])
	}
}
