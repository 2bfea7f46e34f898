package signals

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/graceinit/graceinit/internal/proc"
)

// A pipe's reader is left alone while a writer lives. EOF tells it that its
// input is whole, so graceinit holds open every pipe whose writer it cuts short.
// A log filter then gets its EOF and flushes. Any other reader takes what is in
// the pipe and is ended without one, so an uploader commits nothing.

type pipe struct {
	cut        bool // a writer was cut short
	fromServer bool
	fromWork   bool // rather than from a placeholder
	lastWords  bool // the writer could still write after its signal
	fromChild  bool // read by the shell above the writer

	dry        bool // no writer is left
	dryAt      time.Duration
	drained    bool
	finishing  bool // a shell loop has been promised EOF
	needless   bool // nothing has needed it held
	needlessAt time.Duration
}

const (
	// How long a reader may take over input that holds no last words.
	briefDrain = 500 * time.Millisecond
	// Far below any pipe's capacity, so that its writer never blocks.
	pipeBacklog = 2048
)

func (r *round) indexFiles() {
	r.readers, r.writers = map[proc.Node][]*Process{}, map[proc.Node][]*Process{}
	r.growing = map[proc.Node]bool{}
	for p := range r.All() {
		r.keepInputs(p)
		for _, file := range p.Files {
			if file.Kind == proc.Regular && file.Writes {
				r.growing[file.Node] = true
			}
		}
		for _, file := range p.inputPipes() {
			r.readers[file.Node] = append(r.readers[file.Node], p)
		}
		for _, file := range p.outputPipes() {
			r.writers[file.Node] = append(r.writers[file.Node], p)
		}
	}
}

// keepInputs keeps a log filter a reader to its end. At EOF, tee and cat close
// their input before they exit, and others before they flush.
func (r *round) keepInputs(p *Process) {
	if inputs := p.inputPipes(); len(inputs) > 0 || p.Kind != Program {
		p.lastInputs = inputs
	} else if slices.ContainsFunc(p.lastInputs, func(input proc.File) bool { return r.mayHaveEOF(p, cmp.Or(r.pipes[input.Node], &pipe{})) }) {
		p.Files = slices.Concat(p.lastInputs, p.Files)
	}
}

func readsFrom(reader, writer *Process) bool {
	return slices.ContainsFunc(reader.inputPipes(), func(file proc.File) bool { return writer.writesTo(file.Node) })
}

func (r *round) fedBy(p *Process, matches func(writer *Process) bool) bool {
	return slices.ContainsFunc(p.inputPipes(), func(input proc.File) bool { return slices.ContainsFunc(r.writers[input.Node], matches) })
}

// fedByOthers reports whether a process outside p's branch writes to p.
func (r *round) fedByOthers(p *Process) bool {
	return r.fedBy(p, func(writer *Process) bool { return !writer.within(p) })
}

func (r *round) readsCutPipe(p *Process) bool {
	pipe := r.pipes[p.file(0).Node]
	return pipe != nil && pipe.cut && pipe.fromWork && !p.server
}

// awaitsInput reports whether p is a reader whose turn has not come.
func (r *round) awaitsInput(p *Process) bool {
	inputs := p.inputPipes()
	for _, input := range inputs {
		if pipe := r.pipes[input.Node]; pipe != nil && !r.mayHaveEOF(p, pipe) {
			r.withheld[input.Node] = true
		}
	}
	if len(inputs) == 0 || p.signalled || p.ended || p.trap != nil && !p.doomed {
		return false
	}
	if !r.tangled && (r.fedByOthers(p) || r.awaitsOwnChild(p, inputs)) {
		return true
	}
	for _, input := range inputs {
		if len(r.writers[input.Node]) == 0 && (input.FD == 0 || r.pipes[input.Node] != nil) && r.drains(p, input.Node) {
			r.moving = true
			return true
		}
	}
	if r.traps(p) && r.readsCutPipe(p) {
		p.doomed = true // its trap would go on waiting for the EOF
	}
	return false
}

func (r *round) mayHaveEOF(reader *Process, pipe *pipe) bool {
	if reader.Kind == Shell {
		frozenNext := pipe.drained && !r.traps(reader)
		return pipe.finishing || frozenNext || reader.trap != nil && !reader.doomed
	}
	if reader.Kind == Relay {
		return pipe.drained
	}
	// Ignoring TERM is how a log writer asks to be ended by EOF.
	logsServer := pipe.fromServer && (isLogFormatter(reader.Name) || reader.Ignored.Has(unix.SIGTERM))
	return reader.Kind == Program && (isStreamFilter(reader.Name) || logsServer)
}

// awaitsOwnChild handles `x=$(app)` and `while read …; done < <(app)`. The
// writer is stopped first. The shell runs only to keep the pipe from filling,
// and cannot get past its read while the pipe is held.
func (r *round) awaitsOwnChild(shell *Process, inputs []proc.File) (waits bool) {
	if shell.Kind != Shell || r.traps(shell) {
		return false
	}
	backlog, cut := 0, false
	for _, input := range inputs {
		backlog = max(backlog, r.Unread[input.Node])
		cut = cut || r.pipes[input.Node] != nil && r.pipes[input.Node].fromChild
	}
	for _, child := range shell.Children {
		// A writer closes the pipe before it exits, and a running shell would take its status.
		if cut && child.signalled || some(child.branch(), func(writer *Process) bool { return readsFrom(shell, writer) }) {
			waits = true
			r.visit(child)
		}
	}
	r.toFreeze[shell] = waits && backlog < pipeBacklog
	return waits
}

// drains reports whether the reader of a pipe with no writer left is still
// busy with it.
func (r *round) drains(reader *Process, node proc.Node) bool {
	if r.pipes[node] == nil {
		r.pipes[node] = &pipe{}
	}
	pipe := r.pipes[node]
	if !pipe.dry {
		pipe.dry, pipe.dryAt = true, r.now
		// `bash <<EOF` and `ls | while read`: what is in the pipe is further lines.
		pipe.drained = r.rounds == 1 && reader.wraps() && (reader.Above != nil || reader.PID == r.child)
	}
	waited := r.now - pipe.dryAt
	unread, held := r.Unread[node]

	if reader.Kind == Program && r.mayHaveEOF(reader, pipe) || pipe.finishing {
		r.onceFrozen = append(r.onceFrozen, func() { r.passOnCut(reader, pipe) })
		return waited < r.Patience // it ends by itself at EOF
	}
	limit := briefDrain
	if pipe.lastWords {
		limit = r.Patience
	}
	switch {
	case pipe.drained:
	case some(reader.branch(), func(p *Process) bool { return p.Listens }), waited > limit, pipe.cut && !held:
		pipe.drained = true
	case unread > 0 || some(reader.branch(), func(p *Process) bool { return !p.quiet || p != reader && p.firstRound > 1 }):
		r.queue(reader, reader.rank, nil)
	case reader.Kind == Shell && len(reader.Children) == 0 && pipe.fromServer && !pipe.fromChild:
		pipe.finishing = true
	default:
		pipe.drained = true
	}
	return !pipe.drained
}

// cutOutputs holds the pipes of a writer whose branch, from head down, is about
// to be cut short.
func (r *round) cutOutputs(writer, head *Process) {
	r.holdOutputs(writer, head, pipe{
		cut: true, fromServer: head.server, fromWork: !head.placeholder(),
		lastWords: head.Name == "tail" || head.Handles(r.signalFor(head)),
	})
}

// passOnCut keeps a filter's EOF from running on down the pipeline.
func (r *round) passOnCut(filter *Process, input *pipe) {
	if input.cut {
		r.holdOutputs(filter, filter, pipe{cut: true, fromServer: input.fromServer, fromWork: input.fromWork, lastWords: true})
	}
}

func (r *round) holdOutputs(writer, head *Process, cut pipe) {
	for _, output := range writer.outputPipes() {
		// A program's pipes to its own children are its affair, but for
		// `job > >(upload)` and `tee >(upload)`, which the shell made.
		madeByShell := writer == head && (output.FD <= 2 || head.wraps() || isStreamFilter(head.Name))
		readers := r.readers[output.Node]
		if !slices.ContainsFunc(readers, func(reader *Process) bool { return madeByShell || !reader.within(head) }) {
			continue
		}
		pipe := r.pipes[output.Node]
		if pipe == nil || !pipe.cut {
			pipe = new(cut)
			pipe.fromChild = slices.ContainsFunc(readers, head.within)
			r.pipes[output.Node] = pipe
			r.actions = append(r.actions, Action{Verb: HoldPipe, Process: writer, File: output})
		}
		pipe.fromServer, pipe.fromWork = pipe.fromServer || cut.fromServer, pipe.fromWork || cut.fromWork
		pipe.lastWords = pipe.lastWords || cut.lastWords
	}
}

// releasePipes gives EOF. It takes two rounds that agree, as one scan can miss
// a reader whose parent is exiting.
func (r *round) releasePipes() {
	for node := range r.Unread {
		pipe := r.pipes[node]
		// In `job > >(upload)` the job closes its output before it hands over its
		// child. Only one that waits for that child takes longer than patience.
		belowWriter := slices.ContainsFunc(r.readers[node], func(reader *Process) bool {
			return reader.Above != nil && !reader.Above.wraps() && !r.mayHaveEOF(reader, pipe)
		})
		switch {
		case r.withheld[node] || len(r.writers[node]) > 0:
			pipe.needless = false
		case !pipe.needless:
			pipe.needless, pipe.needlessAt = true, r.now
		case !belowWriter || r.now-pipe.needlessAt > r.Patience:
			r.actions = append(r.actions, Action{Verb: ReleasePipe, File: proc.File{Node: node}})
		}
	}
}
