//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// install copies this binary to path, or into it if it is a directory. The copy
// appears by rename, so it is never half there and can replace one that runs.
func install(path string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot install to %s: %w", path, err)
		}
	}()
	if info, err := os.Stat(path); err == nil && info.IsDir() || strings.HasSuffix(path, "/") {
		path = filepath.Join(path, "graceinit")
	} else if err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(self)
	if err != nil {
		return err
	}
	defer source.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	partial, err := os.CreateTemp(filepath.Dir(path), ".graceinit")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	_, err = io.Copy(partial, source)
	if err := errors.Join(err, partial.Chmod(0o755), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), path)
}
