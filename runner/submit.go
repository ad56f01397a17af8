package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// A DB is a pgx pool, connection or transaction.
type DB interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// A Process is a graph of tasks to submit. Only Type and Tasks are required.
type Process struct {
	Type  string
	Tasks []Spec
	// Priority orders processes: lower runs first.
	Priority int
	// Deadline raises the priority as it approaches.
	Deadline time.Time
	// StartAt delays the start.
	StartAt time.Time
	// IdempotencyKey makes a second Submit of this type and key return the first one's id.
	IdempotencyKey string
}

// A Spec is one task of a graph. Only Name and Type are required.
type Spec struct {
	Name string
	Type string
	// Params is anything that encoding/json can encode.
	Params any
	// After names the tasks of the same graph whose results this one needs.
	After []string
	Queue string
	// Share lets the task use the result of another with the same type, params and inputs: one that is in progress, or one
	// that finished at most Share ago.
	Share time.Duration
	// Attempts and TimeLimit override the settings of the same names.
	Attempts  int
	TimeLimit time.Duration
}

// MarshalJSON encodes the task in the format of tq.submit.
func (s Spec) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Name      string   `json:"name"`
		Type      string   `json:"type"`
		Params    any      `json:"params,omitempty"`
		After     []string `json:"after,omitempty"`
		Queue     string   `json:"queue,omitempty"`
		Share     interval `json:"share,omitempty"`
		Attempts  int      `json:"attempts,omitempty"`
		TimeLimit interval `json:"time_limit,omitempty"`
	}{s.Name, s.Type, s.Params, s.After, s.Queue, interval(s.Share), s.Attempts, interval(s.TimeLimit)})
}

// An interval is a duration that is encoded in Postgres's interval syntax.
type interval time.Duration

func (i interval) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%f seconds", time.Duration(i).Seconds()), nil
}

// Submit submits a process and returns its id. In a transaction, it starts when that commits.
func Submit(ctx context.Context, db DB, p Process) (int64, error) {
	tasks, err := json.Marshal(p.Tasks)
	if err != nil {
		return 0, fmt.Errorf("encode the tasks: %w", err)
	}
	var id int64
	err = db.QueryRow(ctx, "select tq.submit($1, $2, $3, $4, $5, nullif($6, ''))",
		p.Type, string(tasks), p.Priority, toTimestamptz(p.Deadline), toTimestamptz(p.StartAt), p.IdempotencyKey).Scan(&id)
	return id, err
}

// SubmitMany submits one process of the given type and priority for each graph, in one statement.
func SubmitMany(ctx context.Context, db DB, processType string, priority int, graphs [][]Spec) ([]int64, error) {
	encoded := make([]string, len(graphs))
	for i, graph := range graphs {
		tasks, err := json.Marshal(graph)
		if err != nil {
			return nil, fmt.Errorf("encode graph %d: %w", i, err)
		}
		encoded[i] = string(tasks)
	}
	var ids []int64
	err := db.QueryRow(ctx, "select tq.submit_many($1, $2::text[]::jsonb[], $3)", processType, encoded, priority).Scan(&ids)
	return ids, err
}

func toTimestamptz(t time.Time) pgtype.Timestamptz {
	return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()}
}

// Wait returns nil once a process has completed, or an error with the reason why it failed or was cancelled.
// It commits as it polls, so db must not be a transaction.
func Wait(ctx context.Context, db DB, processID int64) error {
	var timeout pgtype.Interval // Ends the server-side wait 1 s after ctx's deadline.
	if deadline, ok := ctx.Deadline(); ok {
		timeout = pgtype.Interval{Microseconds: (time.Until(deadline) + time.Second).Microseconds(), Valid: true}
	}
	_, err := db.Exec(ctx, "call tq.wait($1, $2)", processID, timeout)
	return err
}

// Result decodes the result of one task of a process.
func Result[T any](ctx context.Context, db DB, processID int64, taskName string) (T, error) {
	var (
		value T
		raw   []byte
	)
	if err := db.QueryRow(ctx, "select coalesce(tq.result($1, $2), 'null')", processID, taskName).Scan(&raw); err != nil {
		return value, err
	}
	err := json.Unmarshal(raw, &value)
	return value, err
}

// Cancel cancels a process, unless it has finished, and stops its handlers.
// If db is a transaction, its isolation level must be read committed.
func Cancel(ctx context.Context, db DB, processID int64) error {
	statement := fmt.Sprintf("select tq.cancel(%d)", processID)
	if _, isTransaction := db.(pgx.Tx); !isTransaction {
		statement = "set transaction isolation level read committed; " + statement // one implicit transaction
	}
	_, err := db.Exec(ctx, statement)
	return err
}
