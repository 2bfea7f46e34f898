package logging

import (
	"bufio"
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
	log.Info("last").Msg("")
	log.Flush() // returns, though nothing has been read

	var read strings.Builder
	for lines := bufio.NewScanner(reader); !strings.Contains(read.String(), "log_dropped") && lines.Scan(); {
		read.WriteString(lines.Text() + "\n")
	}
	if lines := strings.Count(read.String(), "\n"); lines > queueLength+3 || !strings.Contains(read.String(), `"event":"last"`) {
		t.Errorf("%d lines, ending %s", lines, read.String()[read.Len()-300:])
	}
}
