package hooks

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/graceinit/graceinit/internal/web"
)

func TestFormsAndTheirDescriptions(t *testing.T) {
	for value, want := range map[string]string{
		"https://u:secret@host:1/secret?secret": "GET https://host:1",
		"delete HTTP://host/secret":             "DELETE HTTP://host",
		"http://u:sec/ret@host":                 "GET request",
		"POST ${BASE}/secret":                   "POST request",
		`["/app/ctl", "secret"]`:                "program ctl",
		`[ -e /secret ] && true`:                "shell command",
		`[ "$A" = secret ]`:                     "shell command",
		"head -1 secret":                        "shell command",
		"curl http://host/secret":               "shell command",
	} {
		if hook, err := Parse("ON_STOP", value); err != nil || hook.String() != want {
			t.Errorf("%s: got %q, %v; want %q", value, hook, err, want)
		}
	}
}

func TestParseHeaders(t *testing.T) {
	for text, want := range map[string]string{
		"A: 1": "[{A 1}]", "A:1\r\n B: 2\n": "[{A 1} {B 2}]", `A: 1\nB: 2`: "[{A 1} {B 2}]", "A: 1, B: 2;C:": "[{A 1} {B 2} {C }]",
		"Content-Type: text/plain; charset=utf-8, Accept: a, b": "[{Content-Type text/plain; charset=utf-8} {Accept a, b}]",
		"Link: a, http://b": "[{Link a, http://b}]",
	} {
		if got, err := ParseHeaders(text); fmt.Sprint(got) != want || err != nil {
			t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestVariablesInTheHost(t *testing.T) {
	lookup := LookupIn([]string{"BASE=https://a/b", "V6=fd00::1", "HOST=a:80", "EVIL=a/@b"})
	for template, want := range map[string]string{
		"${BASE}/c": "https://a/b/c", "http://${V6}:80/": "http://[fd00::1]:80/", "http://${HOST}/${HOST}": "http://a:80/a%3A80", "http://${EVIL}/": "",
	} {
		if got, err := Expand(web.Request{URL: template}, lookup); err == nil && got.URL != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %s, %v; want %q", template, got.URL, err, want)
		}
	}
}

func FuzzVariableStaysText(f *testing.F) {
	for _, seed := range []string{"plain", `a&b=c#d /?"\`, "${V}", "line\r\nX-Other: 1", "%zz+é"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		lookup := LookupIn([]string{"V=" + value})
		got, err := Expand(web.Request{URL: "http://host/${V}/end?q=${V}&last=1", Body: `{"v":"${V}"}`}, lookup)
		if err != nil {
			t.Fatal(err)
		}
		var body struct{ V string }
		parsed, _ := url.Parse(got.URL)
		inURL := strings.TrimRight(value, "\r\n")
		if json.Unmarshal([]byte(got.Body), &body) != nil || utf8.ValidString(value) && body.V != value ||
			parsed.Host != "host" || parsed.Path != "/"+inURL+"/end" || parsed.Query().Get("q") != inURL || len(parsed.Query()) != 2 {
			t.Errorf("got %+v", got)
		}
		got, err = Expand(web.Request{URL: "http://host", Headers: []web.Header{{Name: "A", Value: "${V}"}}}, lookup)
		if err == nil && strings.ContainsAny(got.Headers[0].Value, "\r\n") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestShare(t *testing.T) {
	for _, test := range []struct {
		timeouts []time.Duration
		want     time.Duration
	}{{[]time.Duration{0}, 12}, {[]time.Duration{0, 0, 0}, 4}, {[]time.Duration{0, 4, 0}, 4}, {[]time.Duration{5, 0}, 5}, {[]time.Duration{20}, 12}, {[]time.Duration{0, 20}, 6}} {
		var all []Hook
		for _, timeout := range test.timeouts {
			all = append(all, Hook{Timeout: timeout})
		}
		if got := Share(all, 12); got != test.want {
			t.Errorf("%d: got %d, want %d", test.timeouts, got, test.want)
		}
	}
}
