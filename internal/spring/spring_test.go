package spring

import (
	"strings"
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30s": 30 * time.Second, "30S": 30 * time.Second, "30": 30 * time.Millisecond, "+2m": 2 * time.Minute, "500ms": 500 * time.Millisecond,
		"1h": time.Hour, "1d": day, "7us": 7 * time.Microsecond, "0": 0,
		"PT30S": 30 * time.Second, "pt1m30.5s": 90500 * time.Millisecond, "P1DT1H": 25 * time.Hour, "PT1H1S": 3601 * time.Second, "P2D": 2 * day,
	} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "1m30s", "1.5s", "30 s", "-1s", "s", "30sec", "P", "PT", "PT5", "PT5MS", "PT1S1M", "PT1.5M", "31d", "99999999999999999999", "${X}"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was read as %s", text, got)
		}
	}
}

func TestRead(t *testing.T) {
	const (
		phase    = "spring.lifecycle.timeout-per-shutdown-phase"
		variable = "SPRING_LIFECYCLE_TIMEOUTPERSHUTDOWNPHASE"
		legacy   = "SPRING_LIFECYCLE_TIMEOUT_PER_SHUTDOWN_PHASE"
		document = `SPRING_APPLICATION_JSON={"spring":{"lifecycle.timeoutPerShutdownPhase":4000}}`
		awaits   = "SPRING_TASK_EXECUTION_SHUTDOWN_AWAITTERMINATION"
	)
	for name, test := range map[string]struct {
		env, command []string
		seconds      time.Duration
		warns        string
	}{
		"nothing":                 {},
		"graceful alone":          {env: []string{"SERVER_SHUTDOWN=Graceful"}, seconds: 30},
		"immediate alone":         {env: []string{"SERVER_SHUTDOWN=immediate"}},
		"legacy spelling":         {env: []string{legacy + "=1s\r"}, seconds: 1},
		"canonical first":         {env: []string{legacy + "=1s", variable + "=2s"}, seconds: 2},
		"-D over the environment": {env: []string{variable + "=2s", `JAVA_TOOL_OPTIONS=-Xmx1g "-D` + phase + `=3s"`}, seconds: 3},
		"JSON over -D":            {env: []string{document}, command: []string{"java", "-D" + phase + "=3s", "-jar", "a.jar"}, seconds: 4},
		"arguments over JSON":     {env: []string{document}, command: []string{"java", "-cp", "lib", "Main", "--" + phase + "=5s"}, seconds: 5},
		"JSON as an option":       {command: []string{"java", `-Dspring.application.json={"` + phase + `": "6s"}`, "Main"}, seconds: 6},
		"command over tool":       {env: []string{"JAVA_TOOL_OPTIONS=-D" + phase + "=1s"}, command: []string{"java", "-D" + phase + "=2s", "Main"}, seconds: 2},
		"_JAVA_OPTIONS last":      {env: []string{"_JAVA_OPTIONS=-D" + phase + "=1s"}, command: []string{"java", "-D" + phase + "=2s", "Main"}, seconds: 1},
		"-D after the jar":        {command: []string{"java", "-jar", "a.jar", "-D" + phase + "=2s"}},
		"JAVA_OPTS and a script":  {env: []string{"JAVA_OPTS=-D" + phase + "=7s"}, command: []string{"./start.sh"}, seconds: 7},
		"JAVA_OPTS and java":      {env: []string{"JAVA_OPTS=-D" + phase + "=7s"}, command: []string{"java", "Main"}},
		"inside sh -c":            {command: []string{"sh", "-c", "java -jar a.jar '--" + phase + "=8s'; echo"}, seconds: 8},
		"executor":                {env: []string{awaits + "=true", awaits + "PERIOD=20s"}, seconds: 50},
		"period without await":    {env: []string{awaits + "PERIOD=20s"}},
		"immediate and executor":  {env: []string{"SERVER_SHUTDOWN=immediate", awaits + "=true", awaits + "PERIOD=20s"}, seconds: 20},
		"scheduler too": {seconds: 6, command: []string{"x", "--" + phase + "=1s",
			"--spring.task.execution.shutdown.await-termination=on", "--spring.task.execution.shutdown.await-termination-period=2s",
			"--spring.task.scheduling.shutdown.awaitTermination=TRUE", "--spring.task.scheduling.shutdown.await_termination_period=PT3S"}},
		"not Spring's syntax": {env: []string{variable + "=1m30s"}, warns: `"1m30s" in ` + variable},
		"broken JSON":         {env: []string{"SPRING_APPLICATION_JSON={", variable + "=2s"}, seconds: 2, warns: "SPRING_APPLICATION_JSON"},
	} {
		got := Read(test.env, test.command)
		if warnings := strings.Join(got.Warnings, ""); got.Timeout != test.seconds*time.Second || !strings.Contains(warnings, test.warns) || test.warns == "" && warnings != "" {
			t.Errorf("%s: got %s and %q, want %d seconds", name, got.Timeout, warnings, test.seconds)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add("PT1M2.5S", `{"server":{"shutdown":"graceful"},"spring.lifecycle":{"timeout-per-shutdown-phase":1e3}}`, `-Dserver.shutdown='graceful' "`)
	f.Add("P1DT", `{"":{"":[]}}`, "-cp")
	f.Fuzz(func(t *testing.T, duration, document, options string) {
		got := Read([]string{"SPRING_LIFECYCLE_TIMEOUTPERSHUTDOWNPHASE=" + duration, "SPRING_APPLICATION_JSON=" + document, "JDK_JAVA_OPTIONS=" + options},
			append([]string{"java"}, strings.Fields(options)...))
		sum := time.Duration(0)
		for _, figure := range got.Figures {
			sum += figure.Adds
		}
		if got.Timeout != sum || sum < 0 || sum > 3*longest {
			t.Errorf("%+v", got)
		}
	})
}
