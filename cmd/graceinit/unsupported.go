//go:build !linux

// Command graceinit is an init for Linux containers.
package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Fprintln(os.Stderr, "graceinit: it needs Linux; build it with GOOS=linux and run it in a container")
	os.Exit(125)
}
