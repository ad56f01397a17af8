// Package fileload loads a file atomically into a source that Muster owns.
//
// [Load] holds the source's write lock (see package sourcetable) during four steps:
//
//  1. Infer the schema from the whole file, which rejects an invalid file before anything is written.
//  2. Record the load in audience.pending_load and fill a staging table, synced to disk.
//  3. Have Postgres check the staged row count and store the outcome to expect. Then publish with one ClickHouse
//     statement: an exchange of tables or, for an append that changes no column, an attachment of the new parts.
//  4. Record the load and the source's columns in one Postgres transaction, and drop the staging table.
//
// The states and decisions are in sql/code/audience/load. If the process or ClickHouse crashes, a runner finishes the
// load or rolls it back: within a minute ([sourcetable.RecoverAll]), or before it reads the table ([sourcetable.SnapshotValidator] and
// [sourcetable.WaitForRollbacks]). Readers therefore see all of a file or none of it.
package fileload

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// Mode selects how a load treats an existing source.
type Mode int

// The modes. Each creates a source that does not exist.
const (
	Create Mode = iota
	Append
	Replace
)

// Request holds the parameters of a load.
type Request struct {
	Source string
	// Path is the path of the file, or "-" for standard input.
	Path string
	Mode Mode
	// Hints must name the client column of a new source. For one that exists, the client and time default to its own.
	Hints tabular.Hints
	// Force lets Replace empty the source, or remove a column that an audience, a destination or a contact mark uses.
	Force bool
	// Duplicates applies to an append.
	Duplicates Duplicates
	// Encoding, Separator and Sheet are as in [tabular.Options].
	Encoding, Separator, Sheet string
	// Progress, if set, is called with the number of bytes that the current step has read.
	Progress func(step string, done, total int64)
}

// Result describes a completed load.
type Result struct {
	// Unchanged is set if the source already had the file.
	Unchanged bool
	Rows      int64
	Columns   []sourcetable.Column
	// Notes describe, for the user, each conversion of values and each change of the schema.
	Notes []string
}

// Load loads a file. Unless Mode is Replace, loading content that the source already has is a no-op. The caller must
// have run [clickhouse.Store.CheckConsistency], since another installation's tables have the same names.
func Load(ctx context.Context, st *clickhouse.Store, request Request) (Result, error) {
	if err := sourcetable.RecoverAll(ctx, st); err != nil {
		return Result{}, fmt.Errorf("clean up after an interrupted load: %w", err)
	}
	var result Result
	err := sourcetable.WithLock(ctx, st, request.Source, func(table *sourcetable.Table) error {
		if err := table.Recover(ctx); err != nil && (request.Mode != Replace || !sourcetable.IsPartialAppend(err)) {
			return fmt.Errorf("clean up after an interrupted load: %w", err)
		}
		l := &loader{store: st, table: table, Request: request}
		err := l.run(ctx)
		result = l.result

		cleanupCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		if recoveryErr := table.Recover(cleanupCtx); err == nil {
			return recoveryErr
		}
		return err
	})
	return result, err
}

// cleanupTimeout bounds the cleanup after a load, which runs even if the load was canceled.
const cleanupTimeout = 5 * time.Minute

type loader struct {
	Request
	store          *clickhouse.Store
	table          *sourcetable.Table
	zone           *time.Location
	existing       *existingSource // nil for a new source
	step           string
	result         Result
	copiedRowCount uint64 // how many of the source's rows the staging table must hold
}

func (l *loader) run(ctx context.Context) (err error) {
	requestedTextColumns := l.Hints.Text // readCatalog adds the source's text columns to the hints.
	if err := l.readCatalog(ctx); err != nil {
		return err
	}
	file, err := tabular.Open(l.Path, tabular.Options{
		Encoding: l.Encoding, Separator: l.Separator, Sheet: l.Sheet, Header: l.Hints.Header, Progress: l.reportProgress,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	l.step = "checking"
	schema, err := tabular.InferSchema(ctx, file, l.Hints)
	if err != nil {
		return err
	}
	for _, name := range requestedTextColumns {
		if tabular.FindColumn(file.Names, name) < 0 {
			return fmt.Errorf("--text names the column %q, which the file does not have", name)
		}
	}
	l.result = Result{Rows: schema.Rows, Notes: schema.Notes}
	if l.existing != nil && l.Mode != Replace {
		err := l.store.PG.QueryRow(ctx, "select audience.has_loaded($1, $2)", l.Source, schema.Digest).Scan(&l.result.Unchanged)
		if err != nil || l.result.Unchanged {
			return err
		}
		if l.Mode == Create {
			return fmt.Errorf("source %q has other rows: add to them with --append, or swap them with --replace", l.Source)
		}
	}

	plan, err := l.buildPlan(ctx, schema)
	if err != nil {
		return err
	}
	l.step, l.result.Columns = "loading", plan.definitions
	if err := l.stageRows(ctx, plan, schema); err != nil {
		return err
	}
	return l.publish(ctx, plan, schema.Digest)
}

func (l *loader) isAppending() bool { return l.existing != nil && l.Mode == Append }

func (l *loader) reportProgress(done, total int64) {
	if l.Progress != nil && l.step != "" {
		l.Progress(l.step, done, total)
	}
}

// readCatalog reads the installation's time zone and the existing source, and fills in the defaults of l.Hints.
func (l *loader) readCatalog(ctx context.Context) error {
	var zone string
	err := l.store.PG.QueryRow(ctx, "select time_zone from audience.settings").Scan(&zone)
	if err != nil {
		return err
	}
	if l.zone, err = time.LoadLocation(zone); err != nil {
		return err
	}

	var existing existingSource
	var isOwned bool
	err = l.store.PG.QueryRow(ctx, `
		select coalesce(client_column, ''), coalesce(time_column, ''), owned and database = $2 and table_name = $3
		from audience.source where name = $1`, l.Source, l.store.Database, l.table.Name).Scan(&existing.client, &existing.time, &isOwned)
	switch {
	case errors.Is(err, pgx.ErrNoRows) && l.Hints.Client == "":
		return errors.New("a new source needs --client, the column of client ids")
	case errors.Is(err, pgx.ErrNoRows):
		return nil
	case err != nil:
		return err
	case !isOwned:
		return fmt.Errorf("source %q is a table of yours, and Muster writes only to tables that it made", l.Source)
	}
	l.existing = &existing
	l.Hints.Client, l.Hints.Time = cmp.Or(l.Hints.Client, existing.client), cmp.Or(l.Hints.Time, existing.time)
	if l.Mode != Replace && (tabular.FoldName(l.Hints.Client) != tabular.FoldName(existing.client) || tabular.FoldName(l.Hints.Time) != tabular.FoldName(existing.time)) {
		return fmt.Errorf("source %q has the client column %q and the time column %q: only --replace can change them", l.Source, existing.client, existing.time)
	}
	if err := l.inheritEmailCase(ctx); err != nil {
		return err
	}
	return l.readExistingColumns(ctx)
}
