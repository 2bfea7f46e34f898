package supervisor

import (
	"slices"
	"syscall"
	"time"

	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/diagnose"
	"github.com/graceinit/graceinit/internal/proc"
	"github.com/graceinit/graceinit/internal/spring"
	"github.com/graceinit/graceinit/signals"
)

// By then a start script has usually come to its java line, so its options can
// be checked against the budget. A stop checks again.
const scriptSettles = 500 * time.Millisecond

// survey looks at the running app and returns the budget for it as it is.
func (s *Supervisor) survey(before budget.Plan) *budget.Plan {
	input := before.Input
	snapshot, err := s.tree.Load().Snapshot()
	listeners := s.listenersIn(snapshot, err)
	input.Listens = len(listeners) > 0 || len(s.Scope.Ports) > 0

	ports := s.Scope.Ports
	if len(ports) == 0 && err == nil {
		for _, listener := range listeners {
			ports = append(ports, listener.Port)
		}
	}
	watched := func(listener proc.Listener) bool { return slices.Contains(ports, listener.Port) }
	if len(s.Scope.Ports) > 0 && s.stopAsked.Load() && !slices.ContainsFunc(proc.Listeners(), watched) {
		s.Log.Warn("setting").Msg("nothing listens on GRACEINIT_DRAIN_PORTS, so the drain will see no traffic")
	}
	main := signals.MainWorkload(snapshot, s.tree.Load().PID)
	for p := range snapshot.All() {
		if p.Name == "java" {
			if estimate := spring.Read(proc.Environment(p.PID), proc.Args(p.PID)); len(estimate.Figures)+len(estimate.Warnings) > 0 {
				input.Spring = estimate
				break
			}
		}
	}
	s.mutex.Lock()
	s.ports, s.appPID = ports, main
	s.mutex.Unlock()

	plan := budget.Compute(input)
	if input.Spring.Timeout != before.Spring.Timeout || len(input.Spring.Warnings) > 0 {
		s.warnOfBudget(plan)
	}
	return &plan
}

// Listeners returns the workload's own listening sockets.
func (s *Supervisor) Listeners() []proc.Listener {
	if tree := s.tree.Load(); tree != nil {
		return s.listenersIn(tree.Snapshot())
	}
	return nil
}

// Where processes cannot be seen, any listener but graceinit's may be the app's.
func (s *Supervisor) listenersIn(snapshot signals.Snapshot, unseen error) []proc.Listener {
	all := slices.DeleteFunc(proc.Listeners(), func(listener proc.Listener) bool { return listener.Port == s.HealthPort })
	if unseen != nil {
		return all
	}
	var pids []int
	for p := range snapshot.All() {
		pids = append(pids, p.PID)
	}
	return proc.HeldBy(pids, all)
}

func (s *Supervisor) watchedPorts() []uint16 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.ports
}

func (s *Supervisor) workloadPID() int {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if tree := s.tree.Load(); s.appPID == 0 && tree != nil {
		return tree.PID
	}
	return s.appPID
}

// diagnose says who is left when time has run out.
func (s *Supervisor) diagnose(state State) {
	s.sayOverdue(state)
	snapshot, _ := s.tree.Load().Snapshot() // the stop has already said why it cannot see
	left := slices.Collect(snapshot.All())
	var dumped []*signals.Process
	for _, p := range left {
		if p.Name == "java" && diagnose.IsJVM(p) && p.Signal(syscall.SIGQUIT) == nil {
			dumped = append(dumped, p)
		}
	}
	s.sayLeft(left, dumped)
	for _, connections := range diagnose.OpenConnections(s.watchedPorts(), time.Since(s.loop.start)-state.SignalAt) {
		s.sayConnections(connections)
	}
	s.writeAccount() // now, as the platform's kill may come next
}
