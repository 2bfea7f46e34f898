package settings

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/platform"
)

func load(entries ...string) (Settings, error) {
	environment := []string{"TOKEN=abc", "BASE=http://a"}
	for _, entry := range entries {
		environment = append(environment, Prefix+entry)
	}
	return Load(environment, nil)
}

func TestValuesAsPeopleWriteThem(t *testing.T) {
	for clean, written := range map[string][]string{
		"GRACE_PERIOD=90s": {"90", "90\r", " 90 ", `"90s"`, "'90'\r", "90S", "1m30s", "1m 30s", "1.5m", "90 seconds", "90sec", "90.0", "90000ms",
			"90 # as in the pod", `"90s"	# as in the pod`},
		"STOP_SIGNAL=TERM":        {"sigterm", "15", "SigTerm\r", `"TERM"`},
		"STOP_SIGNAL=37":          {"RTMIN+3", "sigrtmin + 3", "RTMAX-27"},
		"STOP_ON=TERM,INT":        {"int term", "SIGTERM, SIGINT,", `["TERM", "INT"]`, "15;2", `"TERM","INT"`},
		"DRAIN=off":               {"OFF", "0", "0s", "false"},
		"TARGET=group":            {"Group", "'group' "},
		"HEALTH_ADDR=:8086":       {"8086", `":8086"`},
		"DRAIN_IGNORE=10.0.0.1":   {"10.0.0.1/32", "::ffff:10.0.0.1"},
		"READY_FILE=/tmp/a #1":    {`"/tmp/a #1"` + "\r"},
		"ON_STOP=POST http://a/b": {`"POST http://a/b"` + "\r", "post   http://a/b"},
		`ON_STOP=["a","b c"]`:     {`'["a", "b c"]'`},
		`ON_STOP="a" 'b' # c`:     {` "a" 'b' # c` + "\r"},
		"ON_STOP=GET ${BASE}/b":   {"${BASE}/b"},
		"GRACE_PERIOD=":           {`""`, " \r"},
	} {
		name, _, _ := strings.Cut(clean, "=")
		want, err := load(clean)
		if err != nil {
			t.Fatal(err)
		}
		for _, value := range written {
			if got, err := load(name + "=" + value); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s=%q is not read as %s: %v", name, value, clean, err)
			}
		}
	}
	if got, _ := Load([]string{"graceinit_grace_period =90"}, nil); got.Grace == nil || *got.Grace != 90*time.Second {
		t.Error("a name in lower case is not read")
	}
}

func TestBadValuesNameTheCause(t *testing.T) {
	for entries, cause := range map[string]string{
		"GRACE_PERIOD=-5": "negative", "GRACE_PERIOD=0": "more than zero", "GRACE_PERIOD=99999999999999999999": "up to 30 days",
		"GRACE_PERIOD=1,5s": "not a duration", "GRACE_PERIOD=1 30": "space inside", "GRACE_PERIOD=NaN": "not a duration",
		"GRACE_PERIOD=5|PRESTOP=5": "leaves no time", "DRAIN_MIN=9|DRAIN_MAX=3": "more than GRACEINIT_DRAIN_MAX",
		"DRAIN=9|DRAIN_MAX=3": "outside", "DRAIN=yes": "not traffic, fast or off", "DRAIN_PORTS=80,70000": `"70000" is not a port`, "DRAIN_IGNORE=kubelet": "not an IP address",
		"STOP_SIGNAL=65": "not a signal", "STOP_SIGNAL=RTMIN-1": "not a signal", "STOP_SIGNAL=STOP": "only freeze", "STOP_ON=KILL": "can receive",
		"SUCCESS_CODES=256": "exit code", "REWRITE=15": "FROM:TO", "READY_FILE=/tmp": "directory", "READY_FILE=/dev/null": "special file",
		"HEALTH_ADDR=localhost": "port", "READY_CHECK=localhost:8080/health": "http://",
		`ON_STOP="echo hi"`: "wholly in quotes", "ON_STOP=['a']": "JSON array", "ON_STOP=[]": "no program", "ON_STOP=POST localhost/x": "not a valid", "ON_STOP=http://a/${NOPE}": "NOPE is not set",
		"ON_STOP=true|ON_STOP_BODY=x": "only an HTTP hook", "ON_STOP=http://a|ON_STOP_HEADERS=token": "Name: value", "ON_STOP=true|ON_STOP_TIMEOUT=0": "more than zero",
		"TARGET=" + strings.Repeat("x", 100_000): "4 KiB", "ON_EXIT=" + strings.Repeat("x", 100_000): "64 KiB",
	} {
		_, err := load(strings.Split(entries, "|")...)
		if err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), "Example: ") || strings.Contains(err.Error(), "\n") || len(err.Error()) > 400 {
			t.Errorf("%.60s: got %.500v, want one line with %q", entries, err, cause)
		}
	}
}

func TestWarnings(t *testing.T) {
	for entry, want := range map[string]string{
		"GRACE=30": "nearest is GRACEINIT_GRACE_PERIOD", "ON_DRAIN_TIMOUT=1": "nearest is GRACEINIT_ON_DRAIN_TIMEOUT", "ON_DRAIN_11=x": "not a setting",
		"ON_STOP_2_TIMEOUT=1": "as GRACEINIT_ON_STOP_2 is not set", "APP_PID=7": "",
	} {
		got, err := load(entry)
		if text := strings.Join(got.Warnings, ""); err != nil || !strings.Contains(text, want) || want == "" && text != "" {
			t.Errorf("%s: got %q and %v, want %q", entry, text, err, want)
		}
	}
}

func TestFlagsReplaceValuesAndAddToLists(t *testing.T) {
	got, err := Load([]string{Prefix + "TARGET=all", Prefix + `SUCCESS_CODES="1"`}, []Flag{{"-c", "TARGET", "child"}, {"-e", "SUCCESS_CODES", "2"}, {"-e", "SUCCESS_CODES", "3"}})
	if want, _ := load("TARGET=child", "SUCCESS_CODES=1,2,3"); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := Load(nil, []Flag{{"-e", "SUCCESS_CODES", "x"}}); err == nil || !strings.HasPrefix(err.Error(), "-e, which sets") {
		t.Errorf("got %v", err)
	}
}

func TestExamplesAreValid(t *testing.T) {
	for _, setting := range Table() {
		if got, err := load(setting.Name + "=" + setting.Example); err != nil || len(got.Warnings) > 0 {
			t.Errorf("%s: %v %v", setting.Name, err, got.Warnings)
		}
	}
}

func TestReferencePageEqualsTheTable(t *testing.T) {
	var want strings.Builder
	want.WriteString("| Name | Meaning | Default | Example |\n|---|---|---|---|\n")
	for _, setting := range Table() {
		fmt.Fprintf(&want, "| `%s%s` | %s | %s | `%s` |\n", Prefix, setting.Name, setting.Meaning, setting.Default, setting.Example)
	}
	page, err := os.ReadFile("../../docs/settings.md")
	if err != nil || !strings.Contains(string(page), "\n\n"+want.String()+"\n") {
		t.Errorf("docs/settings.md must hold this table (%v):\n%s", err, &want)
	}
}

func FuzzLoad(f *testing.F) {
	names := []string{"ON_STOP_HEADERS", "ON_STOP_BODY", "ON_STOP_TIMEOUT"}
	for i, setting := range Table() {
		names = append(names, setting.Name)
		f.Add(uint8(len(names)-1), setting.Example, uint8(i), `"A: ${TOKEN}; b" # c`)
	}
	f.Fuzz(func(t *testing.T, first uint8, firstValue string, second uint8, secondValue string) {
		got, err := load("ON_STOP=http://localhost/", names[int(first)%len(names)]+"="+firstValue, names[int(second)%len(names)]+"="+secondValue)
		if err != nil {
			if !strings.HasPrefix(err.Error(), Prefix) {
				t.Errorf("the error names no variable: %v", err)
			}
			return
		}
		if plan := budget.Compute(budget.Input{Settings: got.Settings, Platform: platform.Kubernetes, Listens: true}); plan.KillAt <= 0 || plan.Window > plan.KillAt {
			t.Errorf("accepted settings give %+v", plan)
		}
	})
}
