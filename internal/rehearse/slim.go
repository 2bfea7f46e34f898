//go:build slim

package rehearse

import (
	"fmt"

	"github.com/graceinit/graceinit/internal/web"
	"github.com/graceinit/graceinit/supervisor"
)

// Run always refuses.
func Run(supervisor.Config, Options) (bool, error) {
	return false, fmt.Errorf("--rehearse: %w", web.ErrSlim)
}
