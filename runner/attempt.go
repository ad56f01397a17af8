package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"
)

// A fence identifies one attempt at one task. Postgres ignores a report whose fence is not the task's current one.
type fence struct {
	taskID  int64
	attempt int
}

// An attempt is one execution of a claimed task. The handler's goroutine owns result and err until it sends the attempt to
// the claim loop.
type attempt struct {
	task      Task
	inputs    []byte
	timeLimit time.Duration
	cancel    context.CancelCauseFunc

	result json.RawMessage
	err    error
}

func (a *attempt) getFence() fence { return fence{a.task.ID, a.task.Attempt} }

// runHandler calls handler, and sends the attempt to done whether the handler returns, panics or calls runtime.Goexit.
func (a *attempt) runHandler(ctx context.Context, handler Handler, log *slog.Logger, done chan<- *attempt) {
	timeLimitTimer := time.AfterFunc(a.timeLimit, func() { a.cancel(ErrTimeLimit) })
	a.err = errGoexit
	defer func() {
		if cause := recover(); cause != nil {
			a.err = fmt.Errorf("the handler panicked: %v", cause)
			log.Error("handler panicked", "task", a.task.ID, "type", a.task.Type, "panic", cause, "stack", string(debug.Stack()))
		}
		if a.err != nil && ctx.Err() != nil {
			a.err = a.getInterruptionError(context.Cause(ctx))
		}
		timeLimitTimer.Stop()
		a.cancel(nil)
		done <- a
	}()

	if string(a.inputs) != "{}" {
		if a.err = json.Unmarshal(a.inputs, &a.task.Inputs); a.err != nil {
			return
		}
		a.err = errGoexit
	}
	if a.result, a.err = handler(ctx, &a.task); a.err != nil {
		// An error that wraps a nil pointer panics in Error or Unwrap. Trigger that here, where it is recovered, and not in
		// the claim loop.
		_, _ = a.err.Error(), errors.Is(a.err, ErrTimeLimit)
	}
}

var errGoexit = errors.New("the handler ended its goroutine")

// getInterruptionError returns the error to report for a handler that failed after its context was cancelled with cause.
func (a *attempt) getInterruptionError(cause error) error {
	if errors.Is(cause, ErrTimeLimit) {
		return fmt.Errorf("%w of %s", ErrTimeLimit, a.timeLimit)
	}
	return Snooze(0) // A shutdown or a lost lease does not count as a failure of the task.
}
