package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// A Task is one attempt at a task, as its handler sees it.
type Task struct {
	ID        int64
	ProcessID int64
	// Attempt counts the claims of the task, from 1. With ID it is the fence that tq.holds checks.
	Attempt int
	Name    string
	Type    string
	Params  json.RawMessage
	// Inputs holds the result of each parent by its name.
	Inputs map[string]json.RawMessage

	isUncached atomic.Bool
}

// DoNotCache keeps the result of a shared task out of the cache. Its current followers still receive it.
func (t *Task) DoNotCache() { t.isUncached.Store(true) }

// Input decodes the result of the task's parent of that name.
func Input[T any](task *Task, name string) (T, error) {
	var value T
	raw, ok := task.Inputs[name]
	if !ok {
		return value, Permanent(fmt.Errorf("task %q has no parent %q", task.Name, name))
	}
	if err := json.Unmarshal(raw, &value); err != nil {
		return value, Permanent(fmt.Errorf("decode the result of %q: %w", name, err))
	}
	return value, nil
}

// A Handler executes one attempt at a task and returns its result as JSON, or nil for none.
type Handler func(ctx context.Context, task *Task) (json.RawMessage, error)

// Handle registers handler for taskType. Its params and result are converted with encoding/json. Call it before
// [Runner.Run].
func Handle[P, R any](r *Runner, taskType string, handler func(context.Context, *Task, P) (R, error)) {
	r.HandleRaw(taskType, func(ctx context.Context, task *Task) (json.RawMessage, error) {
		var params P
		if err := json.Unmarshal(task.Params, &params); err != nil {
			return nil, Permanent(fmt.Errorf("decode the params: %w", err))
		}
		result, err := handler(ctx, task, params)
		if err != nil {
			return nil, err
		}
		encoded, err := json.Marshal(result)
		if err != nil {
			return nil, Permanent(fmt.Errorf("encode the result: %w", err))
		}
		return encoded, nil
	})
}

// The causes, by [context.Cause], for which a handler's context ends.
var (
	ErrTimeLimit = errors.New("the task ran past its time limit")
	ErrTaskLost  = errors.New("the task was cancelled, or its lease was lost")
	ErrStopping  = errors.New("the runner is stopping")
)

// Permanent wraps err so that the task fails without a retry. It returns nil for nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

// WaitFor returns the error by which a handler adds parents to its task. The task
// frees its slot, and runs again with their results among its inputs. It does not count as a failure.
func WaitFor(parents ...Spec) error { return &waitError{parents} }

type waitError struct{ parents []Spec }

func (e *waitError) Error() string { return fmt.Sprintf("waiting for %d tasks", len(e.parents)) }

// Snooze returns the error by which a handler has its task run again after a delay. It does not count as a failure.
func Snooze(delay time.Duration) error { return &snoozeError{delay} }

type snoozeError struct{ delay time.Duration }

func (e *snoozeError) Error() string { return "snoozing for " + e.delay.String() }
