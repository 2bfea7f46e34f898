package diagnose

import (
	"os"
	"strings"
)

// TerminationLog is the file whose text Kubernetes shows in the pod's status.
const TerminationLog = "/dev/termination-log"

const (
	signature = "graceinit: "
	// Kubernetes keeps the last 4,096 bytes, and 12 KB for a whole pod.
	longestAccount = 2048
)

// WriteAccount puts lines in the termination log at path, if the platform made
// one and the app has left it alone.
func WriteAccount(path string, lines []string) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > longestAccount {
		return
	}
	before, err := os.ReadFile(path)
	if err != nil {
		return
	}
	for line := range strings.Lines(string(before)) {
		if !strings.HasPrefix(line, signature) {
			return
		}
	}
	var account []byte
	for _, line := range lines {
		if line = signature + line + "\n"; len(account)+len(line) <= longestAccount {
			account = append(account, line...)
		}
	}
	_ = os.WriteFile(path, account, 0o644) // the log has the same facts
}
