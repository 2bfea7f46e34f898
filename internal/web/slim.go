//go:build slim

package web

import "context"

// Available reports whether this build has HTTP.
const Available = false

// Do always fails.
func Do(context.Context, Request) (int, error) { return 0, ErrSlim }

// ListenHealth always fails.
func ListenHealth(string, func() bool) (func(), error) { return nil, ErrSlim }
