package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Each server has a request in flight, behind a script with no exec, when TERM
// or its image's STOPSIGNAL arrives. $AT is its address and $BACKEND a slow server's.
func TestRealServersFinishTheirRequests(t *testing.T) {
	t.Parallel()
	const modules = "/usr/lib/apache2/modules/mod_"
	for _, server := range []struct {
		program, script, file, gets string
		stopSignal                  syscall.Signal
	}{
		{"nginx", "nginx -e stderr -c $PWD/file", `daemon off; user root; pid $DIR/pid; events {}
http { access_log off; client_body_temp_path $DIR/t; proxy_temp_path $DIR/t; fastcgi_temp_path $DIR/t; uwsgi_temp_path $DIR/t; scgi_temp_path $DIR/t;
  server { listen $AT; location / { proxy_pass http://$BACKEND; } } }`, "QUIT", syscall.SIGQUIT},
		{"apache2", "apache2 -DFOREGROUND -f $PWD/file", "LoadModule mpm_event_module " + modules + "mpm_event.so\nLoadModule authz_core_module " + modules +
			"authz_core.so\nLoadModule proxy_module " + modules + "proxy.so\nLoadModule proxy_http_module " + modules + "proxy_http.so\n" +
			"ServerName localhost\nListen $AT\nPidFile $DIR/pid\nErrorLog $DIR/log\nProxyPass / http://$BACKEND/\n", "WINCH", syscall.SIGWINCH},
		{"haproxy", "haproxy -W -db -f file", "global\n maxconn 20\nlisten app\n bind $AT\n mode http\n timeout client 2m\n timeout server 2m\n timeout connect 2m\n server one $BACKEND\n",
			"USR1", syscall.SIGUSR1},
		{"gunicorn", "gunicorn -w 2 --reuse-port -b $AT file:app 2>&1 | tee log", `import urllib.request
def app(environ, respond):
    body = urllib.request.urlopen("http://$BACKEND" + environ["PATH_INFO"]).read()
    respond("200 OK", [])
    return [body]`, "TERM", syscall.SIGTERM},
		{"npm", "npm start", `const http = require("http"), [host, port] = "$AT".split(":")
const server = http.createServer((q, r) => http.get("http://$BACKEND" + q.url, {agent: false}, a => a.pipe(r))).listen(port, host)
process.once("SIGTERM", () => server.close())`, "TERM", syscall.SIGTERM},
	} {
		for sig := range map[syscall.Signal]bool{syscall.SIGTERM: true, server.stopSignal: true} {
			t.Run(fmt.Sprint(server.program, "/", sig), func(t *testing.T) {
				t.Parallel()
				if need(t, server.program); server.program == "nginx" {
					needRoot(t) // its workers set their groups
				}
				arrived, release := make(chan struct{}), make(chan struct{})
				backend := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/slow" {
						close(arrived)
						select {
						case <-release:
						case <-t.Context().Done():
						}
					}
				}))
				t.Cleanup(backend.Close)
				at := address()
				fill := strings.NewReplacer("$AT", at, "$BACKEND", backend.Listener.Addr().String()).Replace
				c := startScript(t, "dash", fill(server.script)+"\nnote further line", box{files: map[string]string{
					"file": fill(server.file), "file.py": fill(server.file), "package.json": `{"scripts": {"start": "node file"}}`,
				}})
				c.awaitStatus("http://"+at, 200)
				answer := c.request("http://" + at + "/slow")
				<-arrived
				c.signal(sig)
				c.await("sent " + server.gets + " to " + server.program)
				time.Sleep(300 * time.Millisecond) // time for the wrong signal to do its harm
				close(release)
				c.expectAnswer(answer, 200)
				c.expectExit(0)
				c.expectJournal("")
			})
		}
	}
}

// HAProxy discards a USR1 that arrives while it loads its settings. A named pipe
// in their place holds it in that state.
func TestStopDuringAReloadIsNotLost(t *testing.T) {
	t.Parallel()
	for _, target := range []string{"auto", "child"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			need(t, "haproxy")
			at := address()
			config := "global\n maxconn 20\nfrontend app\n bind " + at + "\n mode http\n timeout client 2m\n http-request return status 200\n"
			c := box{settings: []string{"TARGET=" + target}, files: map[string]string{"file": config, "next": config}}.
				start(t, "haproxy", "-W", "-db", "-f", "file")
			c.awaitStatus("http://"+at, 200)
			c.settle()
			check(t, errors.Join(os.Remove(c.dir+"/file"), syscall.Mkfifo(c.dir+"/file", 0o666)))
			c.signal(syscall.SIGUSR2)
			var pipe *os.File
			c.until("the reload", func() bool {
				pipe, _ = os.OpenFile(c.dir+"/file", os.O_WRONLY|syscall.O_NONBLOCK, 0)
				return pipe != nil
			})
			c.signal(syscall.SIGTERM)
			c.await("stopping")
			time.Sleep(300 * time.Millisecond) // time for an early signal to be lost
			must(pipe.WriteString(config))
			check(t, errors.Join(os.Rename(c.dir+"/next", c.dir+"/file"), pipe.Close()))
			c.expectExit(0)
			c.expectSaid("sent USR1 to haproxy")
		})
	}
}

func TestPHPFPMFinishesItsRequest(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGQUIT} {
		client := need(t, "cgi-fcgi")
		installed, _ := filepath.Glob("/usr/sbin/php-fpm*")
		fpm, at := need(t, filepath.Base(append(installed, "php-fpm")[0])), address()
		c := box{files: map[string]string{
			"fpm.conf": "[global]\nerror_log=$DIR/log\nprocess_control_timeout=2m\n[www]\nlisten=" + at + "\npm=static\npm.max_children=1\n",
			"slow.php": `<?php touch("$DIR/begun"); while (!file_exists("$DIR/finish")) { usleep(10000); clearstatcache(); } echo "the end";`,
		}}.script(t, fpm+" -F -R -n -y fpm.conf; note further line")
		c.until("php-fpm", func() bool { return strings.Contains(c.read("log"), "ready to handle") })
		var answer buffer
		request := exec.Command(client, "-bind", "-connect", at)
		request.Env, request.Stdout = []string{"REQUEST_METHOD=GET", "SCRIPT_FILENAME=" + c.dir + "/slow.php"}, &answer
		check(t, request.Start())
		c.until("the request", func() bool { return c.exists("begun") })
		c.signal(sig)
		c.until("the shutdown", func() bool { return strings.Contains(c.read("log"), "Finishing") })
		c.write("finish", "")
		if err := request.Wait(); err != nil || !strings.Contains(answer.String(), "the end") {
			t.Errorf("the answer was %q: %v", &answer, err)
		}
		c.expectExit(0)
	}
}

func TestCeleryFinishesItsTask(t *testing.T) {
	t.Parallel()
	if exec.Command("/usr/bin/python3", "-c", "import celery").Run() != nil {
		lacks(t, "python3-celery is not installed")
	}
	const tasks = `import os, time
from celery import Celery
app = Celery(broker="filesystem://", broker_transport_options={"data_folder_in": "queue", "data_folder_out": "queue"})
@app.task(name="work")
def work():
    os.system("note task started")
    while not os.path.exists("finish"):
        time.sleep(0.02)
    os.system("note task finished")
`
	c := box{files: map[string]string{"tasks.py": tasks}, env: []string{"C_FORCE_ROOT=1", "PYTHONUNBUFFERED=1"}}.script(t,
		`mkdir queue; python3 -c 'import tasks; tasks.work.delay()'; python3 -m celery -A tasks worker -c 1 --without-mingle --without-gossip; note further line`)
	c.await("task started")
	c.signal(syscall.SIGTERM)
	c.await("Warm shutdown")
	c.write("finish", "")
	c.expectExit(143) // it exits 0, but from outside a worker looks like an interrupted batch
	c.expectJournal("task finished")
}

// Neither finishes what it has not begun: Node dies of TERM, and gunicorn drops its backlog.
func TestDrainSavesServersThatWouldDropRequests(t *testing.T) {
	t.Parallel()
	for program, script := range map[string]string{
		"node":     `node -e 'require("http").createServer((q, r) => setTimeout(() => r.end(), q.url == "/" ? 0 : 5000)).listen($PORT)'`,
		"gunicorn": "gunicorn -w 1 --reuse-port -b 127.0.0.1:$PORT slow:app",
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			need(t, program)
			at := address()
			_, port, _ := net.SplitHostPort(at)
			c := box{settings: []string{"DRAIN_MIN=0", "DRAIN_MAX=10m"}, files: map[string]string{
				"slow.py": "import time\ndef app(e, respond):\n    time.sleep(0 if e['PATH_INFO'] == '/' else 1)\n    respond('200 OK', [])\n    return []",
			}}.script(t, strings.ReplaceAll(script, "$PORT", port)+"; :")
			c.awaitStatus("http://"+at, 200)
			var answers []<-chan int
			for range 6 {
				answers = append(answers, c.request("http://"+at+"/slow"))
			}
			c.signal(syscall.SIGTERM)
			for _, answer := range answers {
				c.expectAnswer(answer, 200)
			}
			c.wait()
			c.expectDrainEnd("quiet")
		})
	}
}
