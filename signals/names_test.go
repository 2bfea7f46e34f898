package signals

import (
	"strings"
	"syscall"
	"testing"
)

func TestEverySignalsNameParsesBack(t *testing.T) {
	for sig := syscall.Signal(1); sig <= realTimeMax; sig++ {
		if got, err := Parse(Name(sig)); got != sig || err != nil {
			t.Errorf("%d is named %s, which gives %d, %v", sig, Name(sig), got, err)
		}
	}
	for _, text := range []string{"", "0", "-1", "65", "SIG", "TERMINATE", "RTMIN3", "RTMIN+31", "RTMAX+1"} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%q gives %d", text, got)
		}
	}
}

func TestProgramOf(t *testing.T) {
	for _, test := range []struct{ args, comm, executable, want string }{
		{"/bin/sh|./start.sh", "start.sh", "dash", "dash"},
		{"-bash", "bash", "", "bash"},
		{"my-service|run.sh", "bash", "bash", "bash"},
		{"/bin/sh|/a-very-long-script-name.sh", "a-very-long-scr", "busybox", "sh"},
		{"busybox|ash|start.sh", "busybox", "busybox", "ash"},
		{"/bin/sh|tee.sh", "tee", "busybox", "tee"},
		{"nginx: master process /usr/sbin/nginx", "nginx", "nginx", "nginx"},
		{"/opt/my app/java|-jar", "java", "java", "java"},
		{"/usr/bin/python3|/usr/bin/gunicorn", "gunicorn", "python3.11", "gunicorn"},
		{"python3|nginx", "python3", "python3.11", "python3"},
	} {
		if got := programOf(strings.Split(test.args, "|"), test.comm, test.executable); got != test.want {
			t.Errorf("%s: got %s, want %s", test.args, got, test.want)
		}
	}
}

func TestOnlyTheKnownServersHaveASignalOfTheirOwn(t *testing.T) {
	for name, want := range map[string]syscall.Signal{
		"nginx": syscall.SIGQUIT, "php-fpm8.2": syscall.SIGQUIT, "httpd": syscall.SIGWINCH, "apache2": syscall.SIGWINCH, "haproxy": syscall.SIGUSR1,
		"nginx-exporter": 0, "php": 0, "gunicorn": 0, "postgres": 0, "java": 0,
	} {
		if got := GracefulSignal(name); got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
}
