package fileload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// An insert ends at maxInsertRows or maxInsertBytes, just below the size at which ClickHouse starts a new part. The
// server sorts and writes one insert while the next is being sent.
const (
	maxInsertRows        = 960 << 10
	maxInsertBytes       = 128 << 20
	maxConcurrentInserts = 2
)

// stageRows creates the staging table and fills it.
func (l *loader) stageRows(ctx context.Context, p *loadPlan, schema *tabular.Schema) error {
	if _, err := l.store.PG.Exec(ctx, "select audience.begin_load($1)", l.Source); err != nil {
		return err
	}
	definition := sourcetable.Definition{Columns: slices.Concat(p.definitions, p.eventColumns), Client: p.client, Time: p.time, IsYearly: p.isYearly}
	create := "CREATE TABLE " + l.store.Table(l.table.StagingName) + " " + definition.SQL()
	if p.attachesParts {
		create = "CREATE TABLE " + l.store.Table(l.table.StagingName) + " AS " + l.store.Table(l.table.Name)
	}
	if err := l.store.CH.Exec(ctx, create); err != nil {
		return err
	}
	if err := l.validateRegistration(ctx, p); err != nil {
		return err
	}

	ctx = clickhousego.Context(ctx, clickhousego.WithSettings(clickhousego.Settings{
		"async_insert":                           0,
		"max_partitions_per_insert_block":        0,
		"max_execution_time":                     0,
		"low_cardinality_allow_in_native_format": 0, // The server builds the dictionaries.
	}))
	if err := clickhouse.ConfirmWrites(ctx, func(ctx context.Context) error { return l.insertFileRows(ctx, p, schema) }); err != nil {
		return err
	}
	// These checks expect only the file's rows in the staging table, so they precede the copy.
	if err := l.checkEmailCase(ctx, p, schema); err != nil {
		return err
	}
	if err := l.handleDuplicates(ctx, p); err != nil {
		return err
	}
	if err := clickhouse.ConfirmWrites(ctx, func(ctx context.Context) error { return l.copyExistingRows(ctx, p) }); err != nil {
		return fmt.Errorf("copy the earlier rows into the wider table: %w", err)
	}
	return nil
}

// validateRegistration registers the empty staging table in a transaction that it rolls back, so that a schema that the
// catalog rejects fails before publication.
func (l *loader) validateRegistration(ctx context.Context, p *loadPlan) error {
	tx, err := l.store.PG.Begin(ctx)
	if err != nil {
		return err
	}
	register := func() error { return l.table.Register(ctx, tx, l.table.StagingName, p.client, p.time) }
	if l.existing != nil && l.Mode == Replace && !l.Force {
		return errors.Join(l.checkReplacement(ctx, tx, register), tx.Rollback(ctx))
	}
	return errors.Join(register(), tx.Rollback(ctx))
}

// checkReplacement calls register, which registers the staging table in tx, and then audience.check_load_replacement.
func (l *loader) checkReplacement(ctx context.Context, tx pgx.Tx, register func() error) error {
	current, err := l.table.ReadState(ctx, l.table.Name)
	if err != nil {
		return err
	}
	var previousErrors []string
	err = tx.QueryRow(ctx, "select audience.list_dependent_errors(s) from audience.source s where s.name = $1", l.Source).Scan(&previousErrors)
	if err != nil {
		return err
	}
	if err := register(); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, "select audience.check_load_replacement($1, $2, $3, coalesce($4::text[], '{}'))",
		l.Source, l.result.Rows, current.RowCount, previousErrors)
	return err
}

func (l *loader) insertFileRows(ctx context.Context, p *loadPlan, schema *tabular.Schema) error {
	inserts, ctx := errgroup.WithContext(ctx)
	inserts.SetLimit(maxConcurrentInserts)
	var insert driver.Batch
	var rows, size int
	err := schema.Encode(ctx, p.columns, l.zone, func(block *tabular.Block) (err error) {
		if insert == nil {
			if insert, err = l.store.CH.PrepareBatch(ctx, "INSERT INTO "+l.store.Table(l.table.StagingName)); err != nil {
				return err
			}
		}
		if err := sendBlock(insert, p.definitions, block); err != nil {
			return err
		}
		if rows, size = rows+block.Rows, size+block.Size(); rows >= maxInsertRows || size >= maxInsertBytes {
			inserts.Go(insert.Send)
			insert, rows, size = nil, 0, 0
		}
		return nil
	})
	if insert != nil && err == nil {
		inserts.Go(insert.Send)
	} else if insert != nil {
		_ = insert.Abort() // It fails only if the insert has ended already.
	}
	if insertErr := inserts.Wait(); insertErr != nil && (err == nil || errors.Is(err, context.Canceled)) {
		return insertErr
	}
	return err
}

// sendBlock passes each column to the driver in encoded form. Batch.Append would allocate for each decimal or null.
func sendBlock(insert driver.Batch, definitions []sourcetable.Column, block *tabular.Block) error {
	var vectors []io.Reader
	for _, column := range insert.Columns() {
		var vector tabular.Vector
		if i := slices.IndexFunc(definitions, func(c sourcetable.Column) bool { return c.Name == column.Name() }); i >= 0 {
			vector = block.Columns[i]
		} else {
			vector.Offsets = make([]byte, 8*block.Rows) // The properties column is an empty map in each row.
		}
		for _, section := range [][]byte{vector.Nulls, vector.Offsets, vector.Keys, vector.Values} {
			vectors = append(vectors, bytes.NewReader(section))
		}
	}
	reader := proto.NewReader(io.MultiReader(vectors...))
	for _, column := range insert.Columns() {
		if err := column.Decode(reader, block.Rows); err != nil {
			return fmt.Errorf("column %q: %w", column.Name(), err)
		}
	}
	return insert.Flush()
}
