package reaper

import (
	"cmp"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// LookPath searches PATH. Unlike exec.LookPath it has execvp's default, allows
// relative entries, and tells "not executable" from "not found".
func LookPath(name string) (path string, err error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	search, set := os.LookupEnv("PATH")
	if !set {
		search = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	}
	err = unix.ENOENT
	for directory := range strings.SplitSeq(search, ":") {
		candidate := cmp.Or(directory, ".") + "/" + name
		var stat unix.Stat_t
		if unix.Stat(candidate, &stat) != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			continue
		}
		if unix.Access(candidate, unix.X_OK) == nil {
			return candidate, nil
		}
		path, err = cmp.Or(path, candidate), unix.EACCES
	}
	return path, err
}
