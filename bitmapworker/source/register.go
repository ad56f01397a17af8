package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// Spec identifies the ClickHouse table of a source, and its client and time columns.
type Spec struct {
	Name     string `json:"name"`
	Database string `json:"database"`
	Table    string `json:"table"`
	// Client is empty for a lookup table.
	Client string `json:"client,omitempty"`
	Time   string `json:"time,omitempty"`
	// Owned is true if Muster created the table, and drops it with the source.
	Owned bool `json:"owned,omitempty"`
	// Define adds or replaces one defined column. The source's other defined columns are kept.
	Define *Expression `json:"define,omitempty"`
}

// Querier is a connection to Postgres, a pool or a transaction.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// Register describes a table and records it as a source, or updates the source of that name.
func Register(ctx context.Context, store *clickhouse.Store, db Querier, spec Spec) error {
	expressions, err := readExpressions(ctx, db, spec.Name)
	if err != nil {
		return err
	}
	if spec.Define != nil {
		expressions = append([]Expression{*spec.Define}, expressions...)
	}
	d, err := describeTable(ctx, store, plan.Source{Name: spec.Name, Database: spec.Database, Table: spec.Table}, expressions)
	if err != nil {
		return err
	}
	if err := waitForReplicas(ctx, store, d.storage.replicated); err != nil {
		return err
	}
	if spec.Define != nil {
		switch defined := d.findColumn(spec.Define.Name); {
		case defined.Expression == "":
			return failure.NewPermanentError("source %q has a column %q already", spec.Name, defined.Name)
		case defined.Kind == plan.Other:
			return failure.NewPermanentError("the expression of column %q cannot be used: %s", defined.Name, defined.Type)
		}
	}
	var id int
	return db.QueryRow(ctx, "select audience.record_source($1, $2)", spec, d).Scan(&id)
}

// CheckAccess fails if a gather could not read a source's table, resolve its engine or wait for its replicas. It changes nothing.
func CheckAccess(ctx context.Context, store *clickhouse.Store, spec Spec) error {
	source := plan.Source{Name: spec.Name, Database: spec.Database, Table: spec.Table}
	// count() queries every shard, and reads no column of a MergeTree table.
	if _, err := store.SelectStrings(ctx, "select toString(count()) from "+getTableName(source).quote(), nil); err != nil {
		return fmt.Errorf("check that the table of %q exists, every shard is reachable and SELECT is granted: %w", spec.Name, err)
	}
	d, err := describeTable(ctx, store, source, nil)
	if err == nil {
		err = waitForReplicas(ctx, store, d.storage.replicated)
	}
	if err != nil {
		return fmt.Errorf("source %q: %w", spec.Name, err)
	}
	return nil
}

func readExpressions(ctx context.Context, db Querier, source string) ([]Expression, error) {
	var expressions []Expression
	err := db.QueryRow(ctx, `
		select jsonb_agg(jsonb_build_object('name', c.name, 'expression', c.expression) order by c.position)
		from audience.source_column c join audience.source s on s.id = c.source_id
		where s.name = $1 and c.expression is not null`, source).Scan(&expressions)
	if err != nil {
		return nil, fmt.Errorf("read the expressions of source %q: %w", source, err)
	}
	return expressions, nil
}

// Remove deletes a source. If the source owns its table, Remove also drops the table and its rejected events. It waits
// for a load or a batch of events that is being written.
func Remove(ctx context.Context, store *clickhouse.Store, name string) error {
	return pgx.BeginFunc(ctx, store.PG, func(lock pgx.Tx) error {
		if _, err := lock.Exec(ctx, "select audience.lock_load($1, true)", name); err != nil {
			return err
		}
		return removeLocked(ctx, store, name)
	})
}

func removeLocked(ctx context.Context, store *clickhouse.Store, name string) error {
	var id int
	var owned *Spec
	err := store.PG.QueryRow(ctx, "select id, audience.delete_source(name) from audience.find_source($1)", name).Scan(&id, &owned)
	if err != nil || owned == nil {
		return err
	}
	if err := store.Exec(ctx, "drop table if exists "+clickhouse.Quote(owned.Database)+"."+clickhouse.Quote(owned.Table), nil); err != nil {
		return errors.Join(fmt.Errorf("source %q is removed, but its table %s.%s could not be dropped", name, owned.Database, owned.Table), err)
	}
	return store.Exec(ctx, fmt.Sprintf("alter table %s drop partition %d", store.Table("rejected_event"), id), nil)
}
