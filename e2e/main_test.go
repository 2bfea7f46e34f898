// Package e2e tests the real binary, as PID 1, with real programs.
package e2e

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/graceinit/graceinit/internal/testbed"
)

var (
	bin      = os.Getenv("E2E_BIN")  // graceinit and the stand-ins
	source   = os.Getenv("E2E_ROOT") // the top of the tree
	isolated bool                    // otherwise graceinit runs as a subreaper
)

func TestMain(m *testing.M) {
	isolated = testbed.Enter()
	// The tests mostly wait, so many more can run at once than there are cores.
	_ = flag.Set("test.parallel", "12")
	if isolated {
		os.Exit(m.Run())
	}
	code, err := buildAndRun(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	if source, err = testbed.Root(); err != nil {
		return 0, err
	}
	if bin, err = os.MkdirTemp("", "graceinit-e2e"); err != nil {
		return 0, err
	}
	defer os.RemoveAll(bin)
	var flags []string
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		flags = []string{"-race"}
	}
	err = errors.Join(os.Chmod(bin, 0o755),
		testbed.Build(bin+"/graceinit", "cmd/graceinit", flags...),
		testbed.Build(bin+"/static/graceinit", "cmd/graceinit"),
		testbed.Build(bin+"/slim/graceinit", "cmd/graceinit", "-tags", "slim"),
		testbed.Build(bin+"/server", "examples/server"),
		testbed.Build(bin+"/app", "e2e/standin"))
	for _, part := range []string{"job", "upload", "note", "listener", "without-netlink"} {
		err = errors.Join(err, os.Symlink("app", filepath.Join(bin, part)))
	}
	if err != nil {
		return 0, err
	}
	code, err = testbed.Isolate(os.Args[1:], "E2E_BIN="+bin, "E2E_ROOT="+source)
	if errors.Is(err, testbed.ErrRefused) {
		fmt.Fprintln(os.Stderr, "running graceinit as a subreaper:", err)
		return m.Run(), nil
	}
	return code, err
}

// lacks skips a test for a reason. In CI everything must be there.
func lacks(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal("cannot run in CI: " + reason)
	}
	t.Skip(reason)
}

func searchPath() string { return bin + ":/usr/sbin:/usr/bin:/sbin:/bin:" + os.Getenv("PATH") }

// need returns the path of the last of the programs.
func need(t *testing.T, programs ...string) (path string) {
	t.Helper()
	for _, program := range programs {
		path = ""
		for _, directory := range filepath.SplitList(searchPath()) {
			if found, err := exec.LookPath(filepath.Join(directory, program)); err == nil && path == "" {
				path = found
			}
		}
		if path == "" {
			lacks(t, program+" is not installed")
		}
	}
	return path
}

func needNamespaces(t *testing.T) {
	t.Helper()
	if !isolated {
		lacks(t, testbed.ErrRefused.Error())
	}
}

func needRoot(t *testing.T) {
	t.Helper()
	if needNamespaces(t); !testbed.RealRoot() {
		lacks(t, "it needs root, to run programs as other users")
	}
}
