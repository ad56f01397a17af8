// Package measurements holds the reports on the task queue.
//
// Each report is one query in the directory reports, which also runs in psql. Its
// first line describes it, and it reads its options from the settings
// report.period and report.process.
package measurements

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
)

//go:embed reports/*.sql
var files embed.FS

// A Report is a named query.
type Report struct {
	Name        string
	Description string
	query       string
}

// Options are the parameters of a report. Zero values select its defaults.
type Options struct {
	// Period is the time range before now to report on, as a Postgres interval. The default is 24 hours.
	Period string
	// Process is the id of the process for the report critical-path. The default is the latest.
	Process int64
}

// A Table is a report's result as text. A null is an empty cell.
type Table struct {
	Columns []string
	Rows    [][]string
}

// A Database is a pgx pool or connection.
type Database interface {
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
}

// Reports returns all reports, in order of name.
func Reports() []Report {
	names, _ := fs.Glob(files, "reports/*.sql") // Embedded files cannot fail to be read.
	reports := make([]Report, len(names))
	for i, name := range names {
		query, _ := files.ReadFile(name)
		firstLine, _, _ := strings.Cut(string(query), "\n")
		reports[i] = Report{
			Name:        strings.TrimSuffix(path.Base(name), ".sql"),
			Description: strings.TrimPrefix(firstLine, "-- "),
			query:       string(query),
		}
	}
	return reports
}

// Find returns the report of that name.
func Find(name string) (Report, error) {
	var names []string
	for _, report := range Reports() {
		if report.Name == name {
			return report, nil
		}
		names = append(names, report.Name)
	}
	return Report{}, fmt.Errorf("there is no report %q: choose from %s", name, strings.Join(names, ", "))
}

// Run runs the report in a read-only transaction.
func (r Report) Run(ctx context.Context, db Database, options Options) (table Table, err error) {
	err = pgx.BeginTxFunc(ctx, db, pgx.TxOptions{AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if err := options.apply(ctx, tx); err != nil {
			return err
		}
		table, err = Query(ctx, tx, r.query)
		return err
	})
	return table, err
}

// A Querier is a pgx pool, connection or transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Query returns the result of any query as text.
func Query(ctx context.Context, db Querier, query string, args ...any) (table Table, err error) {
	rows, _ := db.Query(ctx, query, append([]any{pgx.QueryExecModeExec}, args...)...) // This mode returns text.
	for _, field := range rows.FieldDescriptions() {
		table.Columns = append(table.Columns, field.Name)
	}
	table.Rows, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (cells []string, _ error) {
		for _, value := range row.RawValues() {
			cells = append(cells, string(value))
		}
		return cells, nil
	})
	return table, err
}

func (o Options) apply(ctx context.Context, tx pgx.Tx) error {
	var process string
	if o.Process != 0 {
		process = strconv.FormatInt(o.Process, 10)
		var exists bool
		if err := tx.QueryRow(ctx, "select exists (select from tq.process where id = $1)", o.Process).Scan(&exists); err != nil {
			return err
		} else if !exists {
			return fmt.Errorf("there is no process %d", o.Process)
		}
	}
	_, err := tx.Exec(ctx, "select set_config('report.period', $1, true), set_config('report.process', $2, true)", o.Period, process)
	return err
}
