package e2e

import (
	"cmp"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// shape is a start script and what a stop must make of it. app, job, upload and
// note are in standin/main.go; an app exits 7 unless told otherwise.
type shape struct {
	name, script string
	journal      string // in order; the parts of a step joined by " & " may interleave
	exit         int

	started string // the stand-ins that must have started, once each; by default, app
	shells  string // by default, dash bash ash
	needs   []string
	files   map[string]string
	grace   string // by default an hour, so that waiting out the patience fails the test
	finish  bool   // let jobs finish once graceinit has chosen to wait for them
	root    bool
	busy    bool           // it never comes to rest
	signal  syscall.Signal // by default TERM
}

const (
	appStops   = "app got TERM, app finished"
	thenClean  = appStops + ", cleanup"
	bothStop   = appStops + " & other got TERM, other finished"
	sideLast   = appStops + ", side got TERM, side finished"
	jobAborted = "job got TERM"
	patient    = "9s"
)

var plainShapes = []shape{
	{name: "exec", script: "exec app", journal: appStops, exit: 7},
	{name: "no exec", script: "echo hello\napp\nnote further line", journal: appStops, exit: 7},
	{name: "cd and", script: "cd . && app", journal: appStops, exit: 7},
	{name: "set -e", script: "set -e\napp\nnote further line", journal: appStops, exit: 7},
	{name: "server exits 0", script: "app -exit 0\nnote further line", journal: appStops, exit: 0},
	{name: "worker exits 0", script: "app -worker -exit 0\nnote further line", journal: appStops, exit: 143},
	{name: "server into a file", script: "app -exit 0 >/dev/null >result\nnote commit", journal: appStops, exit: 143},
	{name: "restart loop", script: "while :; do app; done", journal: appStops, exit: 7},
	{name: "until loop", script: "until app; do sleep 1; done", journal: appStops, exit: 7},
	{name: "function and subshell", script: "run() { (app; note inner); note outer; }\nrun", journal: appStops, exit: 7},
	{name: "nested", script: "$SH a.sh\nnote outer", journal: appStops, exit: 7,
		files: map[string]string{"a.sh": "./b.sh\nnote middle", "b.sh": "#!/bin/sh\napp\nnote inner"}},
	{name: "master and workers", script: "app -children 2\nnote further line", journal: appStops, exit: 7},
	{name: "exec master and workers", script: "exec app -children 2", journal: appStops, exit: 7},
	{name: "background and wait", script: "app &\nwait $!", journal: appStops, exit: 7},
	{name: "wait -n", script: "app &\napp -name other &\nwait -n", shells: "bash ash", started: "app other", journal: bothStop, exit: 7},
	{name: "failures first", script: "app -exit 0 &\napp -name other -exit 3 &\nwait", started: "app other", journal: bothStop, exit: 3},
	{name: "nohup and tail", script: ": >log\nnohup app >>log 2>&1 &\ntail -f log", journal: appStops, exit: 7},
	{name: "exec tail", script: ": >log\napp >>log &\nexec tail -f log", journal: appStops, exit: 7},
	{name: "tail into sed", script: ": >log\napp >>log &\ntail -f log | sed s/zzz//", journal: appStops, exit: 7},
	{name: "daemon and tail", script: "app -daemon\ntail -f log", journal: appStops, exit: 7},
	{name: "sleep for ever", script: "app -exit 0 &\nsleep 100000", journal: appStops, exit: 0},
	{name: "restart loop behind sleep", script: "(while :; do app; done) &\nsleep 100000", journal: appStops, exit: 7},
	{name: "sidecar", script: "app -name side -exit 0 &\napp\nnote further line", started: "app side", journal: sideLast, exit: 7},
	{name: "sidecar and exec", script: "app -name side -exit 0 &\nexec app", started: "app side", journal: sideLast, exit: 7},
	{name: "sidecar keeps stdin", script: "exec 3<&0\napp -name side <&3 &\napp\nnote further line", started: "app side", journal: sideLast, exit: 7},
	{name: "migration", script: "job\nexec app", started: "job", exit: 143},
	{name: "migration exits 0", script: "job -on TERM -exit 0\nexec app", started: "job", journal: jobAborted, exit: 143},
	{name: "waiting for a database", script: "note wait started\nuntil [ -e db ]; do sleep 1000; : >db; done\nexec app", started: "wait", exit: 143},
	{name: "batch into a file", script: "job -on TERM -exit 1 >f\nnote commit", started: "job", journal: jobAborted, exit: 1},
	{name: "batch beside a server", script: "app -exit 0 &\njob\nnote commit", started: "app job", journal: appStops, exit: 143},
	{name: "batch pausing beside a server", script: "app -exit 0 &\nsleep 600\nnote commit", journal: appStops, exit: 143},
	{name: "flock", script: "flock lock app\nnote further line", needs: []string{"flock"}, shells: "dash", journal: appStops, exit: 7},
	{name: "flock and a sidecar", script: "app -name side -exit 0 &\nflock lock app -exit 0\n:", needs: []string{"flock"}, shells: "dash",
		started: "app side", journal: sideLast, exit: 0},
	{name: "timeout", script: "timeout --foreground 1000 app\nnote further line", needs: []string{"timeout"}, shells: "dash", journal: appStops, exit: 7},
	{name: "npm start", script: "npm start\nnote further line", needs: []string{"npm"}, shells: "bash", journal: appStops, exit: 7,
		files: map[string]string{"package.json": `{"scripts": {"start": "app"}}`}},
	{name: "another init below", script: "exec dumb-init sh -c 'app; note further line'", needs: []string{"dumb-init"}, shells: "dash", journal: appStops, exit: 7},
	{name: "su", script: `su -s /bin/sh nobody -c "$(command -v app); note further line"`, needs: []string{"su"}, root: true, journal: appStops, exit: 7},
	{name: "runuser", script: `exec runuser -u nobody -- "$(command -v app)" -linger 2500ms`, needs: []string{"runuser"}, root: true, shells: "dash",
		journal: appStops, exit: 7},
	{name: "gosu", script: "gosu nobody app\nnote further line", needs: []string{"gosu"}, root: true, journal: appStops, exit: 7},
	{name: "zsh", script: "app | tee log\nnote further line", shells: "zsh", journal: appStops, exit: 7},
}

var pipeShapes = []shape{
	{name: "tee", script: "app -verbose | tee log\nnote further line", journal: appStops, exit: 7},
	{name: "tee exits 0", script: "app -exit 0 2>&1 | tee log", journal: appStops, exit: 0},
	{name: "buffering filters", script: "app | sed s/zzz// | grep . | tee log", journal: appStops, exit: 7},
	{name: "awk", script: "app | awk '{print}'", journal: appStops, exit: 7},
	{name: "filter that closes its input before it flushes", script: `app -exit 0 | perl -e '@all = <STDIN>; close STDIN; select undef, undef, undef, 0.3; print @all'`,
		needs: []string{"perl"}, journal: appStops, exit: 0},
	{name: "worker into sed", script: "app -worker -exit 143 | sed s/zzz//", journal: appStops, exit: 143},
	{name: "shell loop", script: `app 2>&1 | while read -r l; do echo "$(date +%T) $l"; done`, journal: appStops, exit: 7},
	{name: "worker into a slow loop", script: `app -worker | { while read -r l; do sleep 0.1; echo "$l"; done; note commit; }`, journal: appStops, exit: 7},
	{name: "logger that ignores TERM", script: "app | (trap '' TERM; exec cat)", journal: appStops, exit: 7},
	{name: "process substitution", script: "exec app -verbose > >(tee log) 2>&1", shells: "bash ash", journal: appStops, exit: 7},
	{name: "all output redirected", script: "exec > >(tee log) 2>&1\napp\nnote further line", shells: "bash ash", journal: appStops, exit: 7},
	{name: "named pipe", script: "mkfifo p\nsed s/zzz// <p &\napp >p\nnote further line", journal: appStops, exit: 7},
	{name: "shell reads its child", script: `while read -r l; do echo "$l"; done < <(app)` + "\nnote further line", shells: "bash", journal: appStops, exit: 7},
	{name: "secret on stdin", script: "echo secret | app -worker", journal: appStops, exit: 7},
	{name: "here-document", script: "app -worker <<END\nsecret\nEND\nnote further line", journal: appStops, exit: 7},
	{name: "stdin kept open", script: "tail -f /dev/null | app", journal: appStops, exit: 7},
	{name: "stdin flooded", script: "yes | app -worker", journal: appStops, exit: 7},
	{name: "other user", script: `exec gosu nobody $SH -c "app | sed s/zzz//"`, needs: []string{"gosu"}, root: true, journal: appStops, exit: 7},

	{name: "batch into gzip", script: "job -on TERM -exit 1 | gzip >f\nnote commit", started: "job", journal: jobAborted, exit: 1},
	{name: "batch into an upload", script: "job -on TERM -exit 0 | gzip | upload", started: "job", journal: jobAborted, exit: 143},
	{name: "batch with no handler", script: "job | upload", started: "job", exit: 143},
	{name: "filter before an upload", script: "job -on TERM -exit 0 | tee log | upload", started: "job", journal: jobAborted, exit: 143},
	{name: "upload beside tee", script: "job -on TERM -exit 0 | tee >(upload)", shells: "bash", started: "job", journal: jobAborted, exit: 143},
	{name: "upload by substitution", script: "job -on TERM -exit 0 > >(upload)\nnote commit", shells: "bash ash", started: "job", journal: jobAborted, exit: 143},
	{name: "upload that ignores TERM", script: "job | (trap '' TERM; upload; note commit)", started: "job", exit: 143},
	{name: "commit in the reader", script: "job -on TERM -exit 0 | (cat >f; note commit)", started: "job", journal: jobAborted, exit: 143},
	{name: "command substitution", script: "rows=$(job -on TERM -exit 0)\nnote commit", started: "job", journal: jobAborted, exit: 143},
	{name: "script on stdin", script: "$SH <<END\nnote wait started\nwhile [ ! -e finish ]; do sleep 0.01; done\napp\nEND", started: "wait", busy: true, exit: 143},
	{name: "upload as another user", script: "job | gosu nobody upload", needs: []string{"gosu"}, root: true, started: "job", exit: 143},
	{name: "server into an upload", script: "app -exit 0 | tee /dev/stderr | upload", journal: appStops, exit: 143},
}

var trapShapes = []shape{
	{name: "one wait", script: "trap 'kill $p' TERM\napp & p=$!\nwait $p", journal: appStops, exit: 7},
	{name: "two waits", script: "trap 'kill $p' TERM\napp & p=$!\nwait $p\nwait $p; rc=$?\nnote cleanup\nexit $rc", journal: thenClean, exit: 7},
	{name: "waits inside", script: "trap 'kill $p; wait $p' TERM\napp -worker -exit 0 -linger 0 & p=$!\nwait $p", journal: appStops, exit: 0},
	{name: "forwards nothing", script: "trap 'exit 0' TERM\napp &\nwait", journal: appStops, exit: 0},
	{name: "translates", script: "trap 'kill -QUIT $p; wait $p; exit $?' TERM\napp -on QUIT & p=$!\nwait $p", journal: "app got QUIT, app finished", exit: 7},
	{name: "keeps stdin", script: "trap 'kill -QUIT $p; wait $p; exit $?' TERM\nexec 3<&0\napp -on QUIT,INT <&3 & p=$!\nwait $p",
		journal: "app got QUIT, app finished", exit: 7},
	{name: "sleep loop", script: "trap 'kill $p; wait $p; exit $?' TERM\napp & p=$!\nwhile :; do sleep 1000; done", journal: appStops, exit: 7},
	{name: "tail in front", script: ": >log\ntrap 'kill $p; wait $p; exit $?' TERM\napp >>log & p=$!\ntail -f log", journal: appStops, exit: 7},
	{name: "pid file", script: "trap 'kill $(cat pid); exit 0' TERM\napp -daemon\ntail -f log &\nwait", journal: appStops, exit: 0},
	{name: "whole group", script: `trap 'trap "" TERM; kill 0; wait; exit 0' TERM` + "\napp &\napp -name other &\nwait", started: "app other", journal: bothStop, exit: 0},
	{name: "forwards late", script: "trap 'sleep 0.5; kill $p' TERM\napp & p=$!\nwait $p", journal: appStops, exit: 7},
	{name: "one after the other", script: "trap 'kill $p; wait $p; kill $s; exit 0' TERM\napp -name side & s=$!\napp & p=$!\nwait",
		started: "app side", journal: sideLast, exit: 0},
	{name: "stops its sidecar", script: "trap 'kill $s' TERM\napp -name side & s=$!\napp", started: "app side", journal: sideLast, exit: 7},
	{name: "forwards to a script", script: "trap 'kill $p; wait $p; note cleanup' TERM\n$SH inner.sh & p=$!\nwait $p", journal: thenClean, exit: 7,
		files: map[string]string{"inner.sh": "app\nnote further line"}},
	{name: "script with a sidecar in front", script: "trap 'note cleanup' TERM\n$SH inner.sh\nexit 0", started: "app side", journal: sideLast + ", cleanup",
		files: map[string]string{"inner.sh": ": >log\ntail -f log &\napp -name side >>log &\napp\nnote further line"}},
	{name: "fails below a plain script", script: "$SH inner.sh\nnote further line", journal: appStops, exit: 3,
		files: map[string]string{"inner.sh": "trap 'kill $p; wait $p; exit 3' TERM\napp -exit 0 & p=$!\nwait $p"}},
	{name: "forwards to a trap", script: "trap 'kill $p; wait $p' TERM\n$SH inner.sh & p=$!\nwait $p", journal: thenClean, exit: 7,
		files: map[string]string{"inner.sh": "trap 'kill $p; wait $p; note cleanup' TERM\napp & p=$!\nwait $p"}},
	{name: "forwards to su", script: "trap 'wait $p' TERM\nsu -s /bin/sh nobody -c \"$(command -v app)\" & p=$!\nwait $p", needs: []string{"su"}, root: true,
		shells: "bash", grace: patient, journal: appStops, exit: 7},
	{name: "watchdog", script: "trap '(sleep 1000; kill -9 $p) & kill $p; wait $p; exit $?' TERM\napp & p=$!\nwait $p", journal: appStops, exit: 7},
	{name: "only waits", script: "trap : TERM\napp & p=$!\nwait $p\nwait $p; rc=$?\nnote cleanup\nexit $rc", grace: patient, journal: thenClean, exit: 7},
	{name: "server in front", script: "trap : TERM\napp; rc=$?\nnote cleanup\nexit $rc", journal: thenClean, exit: 7},
	{name: "server and tee in front", script: "trap 'note cleanup; exit 0' TERM\napp | tee log", journal: thenClean, exit: 0},
	{name: "ignored", script: "trap '' TERM\napp; rc=$?\nnote cleanup\nexit $rc", journal: thenClean, exit: 7},
	{name: "EXIT", script: "trap 'note cleanup' EXIT\napp\nnote further line", shells: "bash", journal: thenClean, exit: 7},
	{name: "EXIT kills the jobs", script: "trap 'kill $(jobs -p)' EXIT\napp &\nwait", shells: "bash", journal: appStops, exit: 7},
	{name: "cron loop", script: "trap 'exit 0' TERM\nnote wait started\nwhile :; do sleep 1000; job; done", started: "wait", exit: 0},
	{name: "leaves a flush running", script: "trap 'job -name flush -until 300ms & exit 0' TERM\nnote wait started\nsleep 1000 &\nwait",
		started: "wait", journal: "flush finished", exit: 0},
	{name: "worker loop", script: "trap 'stop=1' TERM\nwhile [ -z \"$stop\" ]; do job -on TERM -until finish </dev/null >f; note commit; done",
		started: "job", finish: true, journal: "job finished, commit", exit: 0},
	{name: "worker loop with an upload", script: "trap 'stop=1' TERM\nwhile [ -z \"$stop\" ]; do job -until finish | upload; done",
		started: "job", finish: true, journal: "job finished, upload committed all", exit: 0},
	{name: "job overruns", script: "trap 'stop=1' TERM\nwhile [ -z \"$stop\" ]; do job -on TERM -exit 0; note commit; done",
		started: "job", grace: patient, journal: jobAborted, exit: 143},
	{name: "piped job overruns", script: "trap : TERM\njob -on TERM -exit 0 | upload\nnote commit", started: "job", grace: patient, journal: jobAborted, exit: 143},
	{name: "job that looks like background", script: "trap : TERM\njob -on TERM,INT -until finish </dev/null | tee f\nnote commit",
		started: "job", finish: true, journal: "job finished, commit", exit: 0},
	{name: "background job overruns", script: "trap 'wait' TERM\njob -on TERM -exit 0 &\nwait\nnote commit", started: "job", grace: patient, journal: jobAborted, exit: 143},
	{name: "tail as a job", script: "trap : TERM\nmkfifo p\njob -until finish >p &\ntail -n +1 p | upload", shells: "dash bash", started: "job", finish: true,
		journal: "job finished, upload committed all", exit: 0},
	{name: "job with a sidecar in front", script: "trap : TERM\n$SH inner.sh\nnote commit", started: "side job", finish: true, exit: 0,
		journal: "job finished, side got TERM, side finished, commit", files: map[string]string{"inner.sh": "app -name side &\njob -until finish\nkill $!; wait"}},
	{name: "job control and a job", script: "set -m\ntrap : TERM\njob -until finish\nnote commit", shells: "bash", started: "job", finish: true,
		journal: "job finished, commit", exit: 0},
	{name: "job control and a server", script: "set -m\ntrap 'kill $p; wait $p; note cleanup; exit 0' TERM\napp & p=$!\nwait $p", shells: "bash", journal: thenClean, exit: 0},
	{name: "stops a writer", script: "trap 'kill $(jobs -p)' EXIT\njob -on TERM -exit 0 | gzip | upload &\nwait", shells: "bash", started: "job", journal: jobAborted, exit: 143},
	{name: "exits 143 on a batch", script: "trap 'exit 143' TERM\njob -on TERM -exit 0 &\nwait $!\nnote commit", started: "job", journal: jobAborted, exit: 143},
	{name: "forwards to a batch", script: "trap 'kill $!' TERM\njob -on TERM -exit 0 >f &\nwait $!", started: "job", journal: jobAborted, exit: 143},
	{name: "slow stop command", script: "trap 'sh -c \"job -name tool -until 400ms; kill $p\"; exit 0' TERM\napp & p=$!\nwait $p", journal: "tool finished, " + appStops, exit: 0},
	{name: "slow command and no signal", script: "trap 'job -name tool -until 400ms; exit 0' TERM\napp &\nwait", journal: "tool finished, " + appStops, exit: 0},
	{name: "reaches below a launcher", script: "trap 'kill $(cat pid); exit 0' TERM\nflock lock sh -c 'echo $$ >pid; exec app' &\nwait", needs: []string{"flock"},
		shells: "dash", journal: appStops, exit: 0},
	{name: "INT only", script: "trap 'kill $p; wait $p; note cleanup' INT\napp & p=$!\nwait $p", signal: syscall.SIGINT, journal: thenClean, exit: 7},
	{name: "INT and no trap", script: "app -on TERM &\nwait\nnote further line", signal: syscall.SIGINT, journal: appStops, exit: 7},
	{name: "nested tail in front", script: ": >log\ntrap 'exit 0' TERM\napp >>log &\nsh -c 'tail -f log; :'", journal: appStops, exit: 0},
	{name: "named pipe in front", script: "mkfifo p\ntrap 'exit 0' TERM\napp >p &\ncat p", journal: appStops, exit: 0},
	{name: "watchdog in front", script: "trap 'kill $p' TERM\napp & p=$!\nsh -c 'while :; do sleep 1000; done'", shells: "dash", grace: patient, journal: appStops, exit: 7},
	{name: "starts the server late", script: "trap 'kill $p' TERM\njob -until finish\nsh -c 'exec server' & p=$!\nwait $p\nnote further line",
		started: "job", finish: true, journal: "job finished", exit: -1},
}

// With -peer the failures are the result: see docs/start-scripts.md.
var peer = flag.String("peer", "", "run TestStartScripts under this init and its flags, such as 'tini -g'")

func TestStartScripts(t *testing.T) {
	if *peer != "" {
		giveUp = 10 * time.Second
	}
	t.Parallel()
	for group, shapes := range map[string][]shape{"plain": plainShapes, "pipe": pipeShapes, "trap": trapShapes} {
		for _, s := range shapes {
			for shell := range strings.FieldsSeq(cmp.Or(s.shells, "dash bash ash")) {
				t.Run(group+"/"+s.name+"/"+shell, func(t *testing.T) {
					t.Parallel()
					s.run(t, shell)
				})
			}
		}
	}
}

func startScript(t *testing.T, shell, script string, b box) *container {
	t.Helper()
	command := []string{shell, "start.sh"}
	if shell == "ash" {
		command = []string{"busybox", "ash", "start.sh"}
	}
	need(t, command[0])
	b.env = []string{"SH=" + strings.Join(command[:len(command)-1], " "), "npm_config_update_notifier=false", "npm_config_offline=true"}
	b.files = maps.Collect(maps.All(b.files))
	b.files["start.sh"] = script + "\n"
	return b.start(t, command...)
}

func (s shape) run(t *testing.T, shell string) {
	need(t, s.needs...)
	b := box{files: s.files, settings: []string{"GRACE_PERIOD=" + cmp.Or(s.grace, "1h")}}
	if s.root { // Docker's root, who may not look into other users' processes
		needRoot(t)
		b.wrapper = "exec " + need(t, "setpriv") + ` --bounding-set=-sys_ptrace "$@"`
	}
	init := strings.Fields(cmp.Or(*peer, "graceinit"))
	b.init, b.flags = need(t, init[0]), init[1:]
	c := startScript(t, shell, s.script, b)
	started := strings.Fields(cmp.Or(s.started, "app"))
	for _, name := range started {
		c.await(name + " started")
	}
	if !s.busy {
		c.settle()
	}
	check(t, c.process(init[0]).Signal(cmp.Or(s.signal, syscall.SIGTERM)))
	if s.finish {
		if *peer == "" {
			c.await("this job may finish")
		} else {
			time.Sleep(200 * time.Millisecond) // a peer says nothing
		}
		c.write("finish", "")
	}

	// A server that is caught while it starts may or may not have its handler yet.
	// A peer is held only to reporting no false success.
	if code := c.wait(); code != s.exit && (s.exit != -1 || code != 0 && code != 143) && (*peer == "" || code == 0 && s.exit == 143) {
		t.Errorf("exit code %d, want %d", code, s.exit)
	}
	if strands := strings.Split(s.journal, " & "); len(strands) == 1 {
		c.expectJournal(s.journal)
	} else if got, want := slices.Sorted(slices.Values(c.journal())), strings.Split(strings.Join(strands, ", "), ", "); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("journal is %q, want %q", got, s.journal)
	}
	for _, name := range []string{"app", "other", "side", "job"} {
		if got, want := strings.Count(c.read("journal"), name+" started"), slices.Contains(started, name); got > 1 || (got == 1) != want {
			t.Errorf("%s started %d times", name, got)
		}
		if name != "job" && strings.Contains(s.journal, name+" finished") && !strings.Contains(s.script, ">result") {
			c.expectSaid(name + ": last line")
		}
	}
	if *peer == "" && c.report()["killed"] != false {
		t.Error("SIGKILL was needed")
	}
}

// The signal can fall between any two system calls of a script.
func TestStartScriptsAtRandomMoments(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"upload loop":   "while :; do job -on TERM -until 5ms | cat | upload; done",
		"commit loop":   "while :; do job -on TERM -until 5ms >f; upload <f; done",
		"trap at start": "trap 'kill $p' TERM\napp -linger 0 & p=$!\nwait $p",
	} {
		for _, shell := range []string{"dash", "bash", "ash"} {
			t.Run(name+"/"+shell, func(t *testing.T) {
				t.Parallel()
				random := rand.New(rand.NewPCG(1, 2))
				for range rounds(5, 500) {
					t.Run("", func(t *testing.T) {
						c := startScript(t, shell, "echo go\nsleep 0.01\n"+script, settings("GRACE_PERIOD="+patient)) // a trap may run before p is set
						c.await("go\n")
						time.Sleep(time.Duration(random.IntN(40_000)) * time.Microsecond)
						c.signal(syscall.SIGTERM)
						c.wait()
						c.expectNotSaid("committed part")
						journal := c.read("journal")
						if starts := strings.Count(journal, "app started"); starts > 1 ||
							starts != strings.Count(journal, "app got") || starts != strings.Count(journal, "app finished") {
							t.Error("the app did not get exactly one signal and finish")
						}
					})
				}
			})
		}
	}
}
