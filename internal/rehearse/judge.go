//go:build !slim

package rehearse

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/graceinit/graceinit/internal/budget"
	"github.com/graceinit/graceinit/internal/load"
	"github.com/graceinit/graceinit/signals"
)

type verdict struct {
	Check  string `json:"check"`
	Result string `json:"result"` // pass, fail or skip
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

func pass(detail string) verdict      { return verdict{Result: "pass", Detail: detail} }
func skip(detail string) verdict      { return verdict{Result: "skip", Detail: detail} }
func fail(detail, fix string) verdict { return verdict{Result: "fail", Detail: detail, Fix: fix} }

const finishRequests = "have the app finish its requests on its stop signal (Spring Boot: server.shutdown=graceful), " +
	"or set GRACEINIT_DRAIN=traffic so that graceinit waits for them first"

func judge(f findings) result {
	checks := []struct {
		name  string
		judge func() verdict
	}{
		{"start", f.start}, {"signal", f.signal}, {"readiness", f.readiness}, {"hooks", f.hooks},
		{"slow_request", f.slowRequest}, {"requests", f.failedRequests}, {"refused_after", f.refusedAfter},
		{"time", f.time}, {"kill", f.kill},
	}
	if f.failure != nil {
		checks = checks[:1]
	}
	r := newResult(f)
	for _, check := range checks {
		v := check.judge()
		v.Check = check.name
		r.Verdicts, r.Passed = append(r.Verdicts, v), r.Passed && v.Result != "fail"
	}
	return r
}

func (f findings) start() verdict {
	switch {
	case f.failure == nil:
		return pass("the app started and was ready")
	case errors.Is(f.failure, errEndedEarly):
		return fail(fmt.Sprintf("%v, with exit code %d", f.failure, f.report.ExitCode),
			"see its output above; the command must stay in the foreground until it is stopped")
	}
	return fail(f.failure.Error(),
		"give --url a page that works, set GRACEINIT_READY_CHECK=none for a worker, or allow more time with --start-timeout")
}

func (f findings) signal() verdict {
	for _, d := range f.report.Deliveries {
		if d.Workload && d.Signal != 0 {
			detail := fmt.Sprintf("%s reached %s (pid %d)", signals.Name(d.Signal), d.Name, d.PID)
			if d.PID < 0 {
				detail = signals.Name(d.Signal) + " reached the app's process group"
			}
			return pass(detail)
		}
	}
	switch {
	case f.report.Overdue:
		return fail("no signal reached the app",
			"leave GRACEINIT_TARGET at auto, and have a script that traps TERM pass it on, or exec the app")
	case f.report.ExitedFirst:
		return skip("the app exited during the steps before its signal")
	case slices.ContainsFunc(f.report.Deliveries, func(d signals.Delivery) bool { return d.Trap || d.Workload }):
		return pass("the start script's trap got the signal, and the app ended")
	}
	return fail("only the start script was running, so no signal reached the app", "set GRACEINIT_READY_CHECK to something that shows that the app is up")
}

func (f findings) readiness() verdict {
	const fix = "put GRACEINIT_READY_FILE in a writable directory, such as /tmp or an emptyDir"
	switch {
	case !f.publishes:
		return skip("neither GRACEINIT_READY_FILE nor GRACEINIT_HEALTH_ADDR is set")
	case !f.readyBefore:
		return fail("--probe failed while the app was running", fix)
	case !f.unreadyAfter:
		return fail("--probe still passed after the stop signal", fix)
	}
	return pass("readiness flipped as the stop began")
}

func (f findings) hooks() verdict {
	switch {
	case len(f.report.FailedHooks) > 0:
		return fail(strings.Join(f.report.FailedHooks, "; "), "run the hook by hand while the app is up, or raise its _TIMEOUT")
	case len(slices.Concat(f.report.Plan.Hooks[:]...)) == 0:
		return skip("no hook is set")
	}
	return pass("every hook that ran succeeded")
}

func (f findings) slowRequest() verdict {
	switch {
	case !f.slowSent:
		return skip("no --slow-url was given")
	case f.slow == load.ClientError:
		return fail("the slow request was answered with a 4xx", "give --slow-url a page that exists and needs no login")
	case f.slow != "" && f.report.Killed:
		return fail("the slow request was still open at the kill", "raise the grace period; close an endless stream from a GRACEINIT_ON_STOP hook")
	case f.slow != "":
		return fail("the slow request failed: "+string(f.slow), finishRequests)
	case f.slowEndedEarly:
		return skip("the slow request was over too soon to prove anything")
	}
	return pass("the slow request completed")
}

func (f findings) failedRequests() verdict {
	switch {
	case !f.loaded:
		return skip("a worker gets no requests")
	case f.requests.Lost() == 0:
		return pass(fmt.Sprintf("none of %d requests failed during the stop", f.requests.Sent))
	}
	var fixes []string
	failed := f.requests.Failed
	if failed[load.Refused] > 0 {
		fixes = append(fixes, "the app closed its port while it was still routed to: lengthen the drain, and stop the app from no ON_DRAIN hook")
	}
	if failed[load.ServerError] > 0 {
		fixes = append(fixes, "the app answers 5xx while it is still routed to: on a drain hook it should fail only its readiness")
	}
	if failed[load.Refused]+failed[load.ServerError] < f.requests.Lost() {
		fixes = append(fixes, finishRequests)
	}
	return fail(describeFailures(f.requests), strings.Join(fixes, "; "))
}

func describeFailures(tally load.Tally) string {
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(tally.Failed)) {
		kinds = append(kinds, fmt.Sprintf("%d %s", tally.Failed[kind], kind))
	}
	return fmt.Sprintf("%d of %d requests failed: %s", tally.Lost(), tally.Sent, strings.Join(kinds, ", "))
}

func (f findings) refusedAfter() verdict {
	switch {
	case !f.loaded:
		return skip("a worker has no port")
	case f.afterwards != load.Refused:
		return fail("the URL still took connections after the app had gone", "point --url at the app itself, and not at a proxy or another instance")
	}
	return pass("new requests were refused afterwards")
}

func (f findings) time() verdict {
	plan := f.report.Plan
	total := plan.PreStop + f.report.Total
	detail := fmt.Sprintf("the stop took %s of a grace period of %s", budget.Seconds(total), budget.Seconds(plan.Grace))
	if f.report.Killed || total > plan.Grace {
		return fail(detail+", and would have taken longer", "shorten the app's shutdown, or raise GRACEINIT_GRACE_PERIOD and the platform's grace period")
	}
	return pass(detail)
}

func (f findings) kill() verdict {
	if f.report.Killed {
		return fail("SIGKILL was needed", "see above who was left and why; if the app stops on another signal, set GRACEINIT_STOP_SIGNAL")
	}
	return pass(fmt.Sprintf("no kill was needed; exit code %d", f.report.ExitCode))
}
