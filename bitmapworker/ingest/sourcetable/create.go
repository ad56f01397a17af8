package sourcetable

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// EmptySource describes a source with no rows.
type EmptySource struct {
	Source       string
	Client, Time string
	// Columns includes the columns named by Client and Time.
	Columns []tabular.Column
	// PropertiesColumn, if set, is the name of a column of [PropertiesType] to add.
	PropertiesColumn string
}

// CreateEmpty creates and registers a source with no rows, and returns its columns. The caller must have run
// [clickhouse.Store.CheckConsistency].
func CreateEmpty(ctx context.Context, st *clickhouse.Store, spec EmptySource) ([]Column, error) {
	definition := Definition{Client: spec.Client, Time: spec.Time}
	err := WithLock(ctx, st, spec.Source, func(t *Table) error {
		if err := t.Recover(ctx); err != nil {
			return err
		}
		var zone string
		var exists bool
		err := st.PG.QueryRow(ctx, "select time_zone, exists (select from audience.source where name = $1) from audience.settings",
			t.source).Scan(&zone, &exists)
		if err != nil {
			return err
		} else if exists {
			return fmt.Errorf("source %q exists already", t.source)
		}
		for _, column := range spec.Columns {
			definition.Columns = append(definition.Columns, Column{Name: column.Name, Type: column.Type.SQL(zone)})
		}
		if spec.PropertiesColumn != "" {
			definition.Columns = append(definition.Columns, Column{Name: spec.PropertiesColumn, Type: PropertiesType})
		}
		// An interrupted creation may have left an empty table, which is replaced.
		leftover, err := t.ReadState(ctx, t.Name)
		if err != nil {
			return err
		} else if leftover.RowCount > 0 {
			return fmt.Errorf("ClickHouse has a table %s.%s already, with rows in it", st.Database, t.Name)
		}
		if err := st.Exec(ctx, "CREATE OR REPLACE TABLE "+st.Table(t.Name)+" "+definition.SQL(), nil); err != nil {
			return err
		}
		err = pgx.BeginFunc(ctx, st.PG, func(tx pgx.Tx) error { return t.Register(ctx, tx, t.Name, spec.Client, spec.Time) })
		if err != nil {
			return errors.Join(err, st.Exec(context.WithoutCancel(ctx), "DROP TABLE "+st.Table(t.Name), nil))
		}
		return nil
	})
	return definition.Columns, err
}
