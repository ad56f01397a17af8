// Package task is what handlers know of the task queue. The binary adapts it to
// package runner, which the bitmap worker does not import.
package task

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/muster-engine/muster/bitmapworker/failure"
)

// Task is one attempt at a task.
type Task struct {
	ID        int64
	ProcessID int64
	Attempt   int
	Params    json.RawMessage
	// Inputs holds the results of the task's parents, by their names.
	Inputs map[string]json.RawMessage
	// DoNotCache marks the result as right only for those who wait for it now.
	DoNotCache func()
}

// Handler does a task and returns its result, which is stored as JSON.
type Handler func(context.Context, *Task) (any, error)

// Typed makes a Handler of a function that takes decoded params.
func Typed[P, R any](handle func(context.Context, *Task, P) (R, error)) Handler {
	return func(ctx context.Context, t *Task) (any, error) {
		var params P
		if err := json.Unmarshal(t.Params, &params); err != nil {
			return nil, failure.NewPermanentError("decode the task's params: %w", err)
		}
		return handle(ctx, t, params)
	}
}

// Input decodes the result of a parent.
func (t *Task) Input[R any](parent string) (R, error) {
	var result R
	if err := json.Unmarshal(t.Inputs[parent], &result); err != nil {
		return result, failure.NewPermanentError("decode the result of task %q: %w", parent, err)
	}
	return result, nil
}

// Parent is a task that another needs done first.
type Parent struct {
	Name   string
	Type   string
	Params any
}

// WaitError is what a handler returns to run again once more parents are done.
// The view audience.task_type decides their queues and how they are shared.
type WaitError struct{ Parents []Parent }

func (e *WaitError) Error() string { return fmt.Sprintf("waiting for %d more tasks", len(e.Parents)) }
