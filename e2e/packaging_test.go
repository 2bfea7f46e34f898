package e2e

import (
	"bytes"
	"os"
	"strings"
	"testing"
)

func TestInstall(t *testing.T) {
	t.Parallel()
	for path, lands := range map[string]string{"bin/init": "bin/init", "new/": "new/graceinit", ".": "graceinit"} {
		c := box{flags: []string{"--install", path}}.start(t)
		c.expectExit(0)
		if !bytes.Equal([]byte(c.read(lands)), must(os.ReadFile(bin+"/graceinit"))) {
			t.Errorf("%s is not a copy", lands)
		}
		box{init: c.dir + "/" + lands}.script(t, "exit 4").expectExit(4)
	}
	c := box{flags: []string{"--install", "/proc/graceinit"}}.start(t)
	c.expectExit(1)
	c.expectSaid("cannot install to /proc/graceinit")
}

func TestWorksWithNoShellReadOnlyAsAPlainUser(t *testing.T) {
	t.Parallel()
	needRoot(t)
	need(t, "mount", "chroot")
	health, at := address(), address()
	c := box{
		init: "/graceinit",
		settings: []string{"HEALTH_ADDR=" + health, "DRAIN_MAX=0.2", "ON_DRAIN=http://" + at, "ON_STOP=echo shell",
			`ON_EXIT=["/graceinit", "--version"]`},
		wrapper: `mkdir -p root/proc root/dev && cp ` + bin + `/static/graceinit ` + bin + `/server root && mount --bind root root && mount -o remount,bind,ro root &&
			mount -t proc proc root/proc && mount --bind /dev root/dev && exec chroot --userspec=1234:1234 root "$@"`,
	}.start(t, "/server", "-listen", at)
	c.awaitStatus("http://"+health+"/readyz", 200)
	answer := c.request("http://" + at + "/slow?ms=1000")
	c.stop(0)
	c.expectAnswer(answer, 200)
	c.expectSaid("ON_DRAIN (GET http://"+at+") succeeded", "there is no /bin/sh", "graceinit version")
}

func TestSlimBuildRefusesByNameWhatNeedsHTTP(t *testing.T) {
	t.Parallel()
	slim := bin + "/slim/graceinit"
	c := box{init: slim, settings: []string{"HEALTH_ADDR=:8086", "READY_CHECK=http://localhost/", "ON_STOP_2=POST http://localhost/"}}.start(t, "app")
	c.expectExit(125)
	c.expectSaid("GRACEINIT_HEALTH_ADDR", "GRACEINIT_READY_CHECK", "GRACEINIT_ON_STOP_2", "slim build")
	box{init: slim, flags: []string{"--rehearse"}}.start(t, "app").expectExit(125)

	c = box{init: slim, settings: []string{"READY_FILE=ready", "DRAIN_MAX=0.2", "ON_DRAIN=note drain"}}.script(t, "app; :")
	c.until("readiness", func() bool { return c.exists("ready") })
	c.await("app started")
	c.stop(7)
	c.expectJournal("drain, " + appStops)
}

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	for flag, says := range map[string]string{"--help": "GRACEINIT_DRAIN_MAX", "-h": "Usage", "--version": "graceinit version devel (go", "-V": "linux/"} {
		c := box{flags: []string{flag}, settings: []string{"DRAIN=bad"}}.start(t)
		if c.expectExit(0); !strings.Contains(c.stdout.String(), says) {
			t.Errorf("%s printed %q", flag, &c.stdout)
		}
	}
	box{}.start(t).expectExit(125)
	box{flags: []string{"--bogus"}}.start(t, "true").expectExit(125)
}
