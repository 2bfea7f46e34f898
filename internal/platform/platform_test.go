package platform

import (
	"strings"
	"testing"
)

func TestDetect(t *testing.T) {
	for variables, want := range map[string]Platform{
		"KUBERNETES_SERVICE_HOST=10.0.0.1 K_SERVICE=web": Kubernetes, "K_SERVICE=web": CloudRun, "NOMAD_ALLOC_ID=1": Nomad,
		"AWS_EXECUTION_ENV=AWS_ECS_FARGATE": ECS, "AWS_EXECUTION_ENV=AWS_Lambda_java21": None, "FLY_MACHINE_ID=1": Fly,
		"DYNO=web.1": Heroku, "INVOCATION_ID=1": Systemd, "container=podman runtime=yes": Podman, "container=podman": None, "runtime=yes": Docker, "": None,
	} {
		getenv := func(name string) string {
			_, rest, _ := strings.Cut(" "+variables, " "+name+"=")
			value, _, _ := strings.Cut(rest, " ")
			return value
		}
		if got := Detect(getenv, func() bool { return getenv("runtime") != "" }); got != want {
			t.Errorf("%q: got %s, want %s", variables, got.Name, want.Name)
		}
	}
}
