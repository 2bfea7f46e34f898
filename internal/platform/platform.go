// Package platform knows what runs the container and how it stops one.
package platform

import (
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/signals"
)

// Platform is one way of running graceinit.
type Platform struct {
	Name    string
	Grace   time.Duration // its default; no platform tells a process the real one
	Fixed   bool          // and it cannot be changed
	Racing  bool          // routing is withdrawn while the signal is sent
	Setting string        // where its users set the grace period
}

// The platforms. With None, nobody else will send SIGKILL.
var (
	Kubernetes = Platform{Name: "kubernetes", Grace: 30 * time.Second, Racing: true, Setting: "terminationGracePeriodSeconds"}
	Nomad      = Platform{Name: "nomad", Grace: 5 * time.Second, Racing: true, Setting: "kill_timeout"}
	ECS        = Platform{Name: "ecs", Grace: 30 * time.Second, Setting: "stopTimeout"}
	CloudRun   = Platform{Name: "cloudrun", Grace: 10 * time.Second, Fixed: true}
	Fly        = Platform{Name: "fly", Grace: 5 * time.Second, Setting: "kill_timeout"}
	Heroku     = Platform{Name: "heroku", Grace: 30 * time.Second, Fixed: true}
	Podman     = Platform{Name: "podman", Grace: 10 * time.Second, Setting: "--stop-timeout"}
	Docker     = Platform{Name: "docker", Grace: 10 * time.Second, Setting: "--stop-timeout or stop_grace_period"}
	Systemd    = Platform{Name: "systemd", Grace: 90 * time.Second, Setting: "TimeoutStopSec"}
	None       = Platform{Name: "none", Grace: 30 * time.Second}
)

// Detect names the platform by its variables. /.dockerenv proves nothing, as a
// shell in a development container has it too.
func Detect(getenv func(string) string, underRuntime func() bool) Platform {
	switch {
	case getenv("KUBERNETES_SERVICE_HOST") != "": // first, as Knative sets Cloud Run's variables
		return Kubernetes
	case getenv("NOMAD_ALLOC_ID") != "":
		return Nomad
	case getenv("ECS_CONTAINER_METADATA_URI_V4") != "", strings.HasPrefix(getenv("AWS_EXECUTION_ENV"), "AWS_ECS"):
		return ECS
	case getenv("K_SERVICE") != "":
		return CloudRun
	case getenv("FLY_MACHINE_ID") != "":
		return Fly
	case getenv("DYNO") != "":
		return Heroku
	case getenv("INVOCATION_ID") != "":
		return Systemd
	case getenv("container") == "podman" && underRuntime():
		return Podman
	case underRuntime():
		return Docker
	}
	return None
}

// UnderRuntime reports whether this process is PID 1, or the child of a
// container's init that is.
func UnderRuntime() bool {
	if os.Getppid() != 1 {
		return os.Getpid() == 1
	}
	name := signals.ProgramName(proc.Args(1))
	return signals.KindOf(name) == signals.Relay || name == "podman-init" || name == "graceinit"
}

// DeafShell returns the name of a shell at PID 1 that stands between the
// runtime and this process and does not trap TERM, or "".
func DeafShell() string {
	for pid := os.Getppid(); pid > 0; {
		name := signals.ProgramName(proc.Args(pid))
		if signals.KindOf(name) != signals.Shell {
			break
		}
		if pid == 1 {
			// An interactive shell ignores TERM, and its user is no runtime.
			if status, err := proc.ReadStatus(1); err == nil && proc.Usable() == nil && !(status.Caught | status.Ignored).Has(syscall.SIGTERM) {
				return name
			}
			break
		}
		stat, _ := proc.ReadStat(pid)
		pid = stat.Parent
	}
	return ""
}
