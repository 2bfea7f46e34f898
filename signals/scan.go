package signals

import (
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/graceinit/graceinit/internal/proc"
)

// These bound a scan's work on what the rules hardly look at.
const (
	detailedPerWorkload = 32 // processes below a workload that are read in full
	manyFiles           = 64 // a longer list is reused between scans
)

// scanner takes snapshots.
type scanner struct {
	foreign func(proc.Stat) bool // tells a hook's process from the app's
	reused  map[proc.ID]fileList
}

type fileList struct {
	files   []proc.File
	sockets []uint64
	hidden  bool
	expires time.Time
}

func (s *scanner) scan() (Snapshot, error) {
	stats, err := proc.Descendants()
	if err != nil {
		return Snapshot{}, err
	}
	snapshot := Snapshot{Ended: map[int]syscall.WaitStatus{}}
	listeners := sync.OnceValue(proc.Listeners)
	streams, self := proc.OwnStreams(), os.Getpid()
	byPID := make(map[int]*Process, len(stats))
	allowance := map[*Process]*int{} // shared by a workload and all below it
	foreign := map[int]bool{}

	for _, stat := range stats {
		if foreign[stat.Parent] || stat.Parent == self && s.foreign(stat) {
			foreign[stat.PID] = true
			continue
		}
		if stat.Dead() {
			if status, known := stat.ExitStatus(); known {
				snapshot.Ended[stat.PID] = status
			}
			continue
		}
		p := &Process{Stat: stat, Name: stat.Comm, Above: byPID[stat.Parent]}
		left := allowance[p.Above]
		if left == nil || *left > 0 {
			s.describe(p, streams, listeners)
			runtime.Gosched() // a long scan must not hold up a deadline
		}
		if left != nil {
			*left--
			allowance[p] = left
		} else if !p.lookedThrough() && p.Kind != Changing {
			allowance[p] = new(detailedPerWorkload)
		}
		if byPID[p.PID] = p; p.Above == nil {
			snapshot.Roots = append(snapshot.Roots, p)
		} else {
			p.Above.Children = append(p.Above.Children, p)
		}
	}
	return snapshot, nil
}

func (s *scanner) describe(p *Process, streams [3]proc.Node, listeners func() []proc.Listener) {
	list := s.files(p.ID, streams)
	p.Files, p.HasSocket = list.files, len(list.sockets) > 0

	// Descriptors move just before exec and close at exit, so the list is sound
	// only if the same program is still there after it.
	status, err := proc.ReadStatus(p.PID)
	args := proc.Args(p.PID)
	after, _ := proc.ReadStat(p.PID)
	p.Status = status
	if err != nil || len(args) == 0 && p.State != 'Z' || after.Comm != p.Comm {
		p.Kind = Changing
		return
	}
	if name := programOf(args, p.Comm, proc.Executable(p.PID)); name != "" {
		p.Name = name
	}
	p.Kind, p.Idleness = KindOf(p.Name), idlenessOf(p.Name, args)
	p.Interactive = p.Kind == Shell && readsCommands(args) && (p.file(0).Kind == proc.Terminal || slices.Contains(args, "-i"))
	if !p.lookedThrough() && (p.HasSocket || list.hidden) {
		p.Listens = slices.ContainsFunc(listeners(), func(listener proc.Listener) bool {
			return slices.Contains(list.sockets, listener.Inode) || list.hidden && listener.UID == p.UID
		})
	}
}

func (s *scanner) files(id proc.ID, streams [3]proc.Node) fileList {
	start := time.Now()
	if list, found := s.reused[id]; found && start.Before(list.expires) {
		return list
	}
	var list fileList
	count := 0
	err := proc.EachFile(id.PID, func(file proc.File) bool {
		ours := slices.Contains(streams[:], file.Node)
		switch {
		case file.Kind == proc.Socket && !ours:
			list.sockets = append(list.sockets, file.Node.Inode)
		case ours && file.Kind != proc.Null && file.Kind != proc.Terminal:
			list.files = append(list.files, proc.File{FD: file.FD})
		default:
			list.files = append(list.files, file)
		}
		count++
		return count < proc.FirstFiles
	})
	list.hidden = os.IsPermission(err)
	if count > manyFiles {
		if s.reused == nil {
			s.reused = map[proc.ID]fileList{}
		}
		list.expires = time.Now().Add(20 * time.Since(start))
		s.reused[id] = list
	}
	return list
}
