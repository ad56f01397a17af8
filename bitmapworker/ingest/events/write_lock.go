package events

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// A catalogEntry is what the Postgres catalog records about a source.
type catalogEntry struct {
	source                    string
	sourceID                  int32
	table, client, time, zone string
	// emailCase is that of the last load into the source, which events follow.
	emailCase tabular.EmailCase
}

// A tableState is the metadata of the source's table in ClickHouse.
type tableState struct {
	uuid, definition string
	// lastBlock is the highest block number of any active part.
	lastBlock int64
	// serverStart is the server's start time in Unix seconds, accurate to one second.
	serverStart int64
}

// A writeLock is exclusive write access to a source's table.
//
// The Postgres advisory lock is not sufficient: if its holder is killed, ClickHouse continues an insert that it has
// received, and the next holder would not see those events when they are resent. Therefore a holder's first query and
// its insert use a query id derived from the table's name, and ClickHouse never runs two queries with one id
// concurrently.
type writeLock struct {
	store *clickhouse.Store
	tx    pgx.Tx
	catalogEntry
	tableState
	layout *layout
}

// withWriteLock calls action under the write lock, after recovering an interrupted load and adding the id and
// properties columns. cachedLayout, which may be nil, is reused if the table has not changed.
func withWriteLock(ctx context.Context, st *clickhouse.Store, lockPool *pgxpool.Pool, source string, cachedLayout *layout, action func(*writeLock) error) error {
	// Under a stricter isolation level, the catalog would be read from a snapshot taken before the lock was granted.
	tx, err := lockPool.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback(ctx)
	lock := &writeLock{store: st, tx: tx, catalogEntry: catalogEntry{source: source}, layout: cachedLayout}
	for wasInterrupted := true; wasInterrupted; {
		// Two statements in one round trip: the second takes its snapshot after the first has acquired the lock.
		var batch pgx.Batch
		batch.Queue("select * from audience.begin_event_ingest($1)", source).QueryRow(func(row pgx.Row) error {
			return row.Scan(&lock.sourceID, &lock.table, &lock.client, &lock.time, &lock.zone, &wasInterrupted)
		})
		batch.Queue("select coalesce(audience.get_load_email_case($1), '')", source).QueryRow(func(row pgx.Row) error {
			return row.Scan(&lock.emailCase)
		})
		err := tx.SendBatch(ctx, &batch).Close()
		if err == nil && wasInterrupted { // Recovery may change the catalog entry, so it is read again.
			err = sourcetable.RecoverPendingLoad(ctx, st, tx, source)
		}
		if err != nil {
			return err
		}
	}
	if err := lock.refreshState(ctx); err != nil {
		return err
	}
	if err := lock.alterTable(ctx, lock.layout.formatAddColumnCommands(), nil); err != nil {
		return err
	}
	return action(lock)
}

// refreshState reads the tableState and, if the table or its catalog entry has changed, the layout.
func (lock *writeLock) refreshState(ctx context.Context) error {
	var (
		params           clickhouse.Params
		uuid, definition proto.ColStr
		block, start     proto.ColInt64
	)
	lock.tableState = tableState{}
	err := lock.runExclusive(ctx, ch.Query{
		Body: fmt.Sprintf(`select toString(uuid), create_table_query, toInt64(now() - uptime()),
				assumeNotNull((select max(max_block_number) from system.parts where active and database = %[1]s and table = %[2]s))
			from system.tables where database = %[1]s and name = %[2]s`, params.Text(lock.store.Database), params.Text(lock.table)),
		Parameters: params,
		Result:     proto.Results{{Data: &uuid}, {Data: &definition}, {Data: &start}, {Data: &block}},
		OnResult: func(context.Context, proto.Block) error {
			if uuid.Rows() > 0 {
				lock.tableState = tableState{uuid.Row(0), definition.Row(0), block[0], start[0]}
			}
			return nil
		},
	})
	switch {
	case err != nil:
		return err
	case lock.uuid == "":
		return failure.NewPermanentError("the table of source %q is gone: remove the source, or load it with --replace", lock.source)
	case lock.layout != nil && lock.layout.catalogEntry == lock.catalogEntry && lock.layout.definition == lock.definition:
		return nil
	}
	if lock.layout, err = readLayout(ctx, lock.store, lock.catalogEntry, lock.definition); err != nil {
		return err
	}
	// The process that altered the table may have crashed before it updated the catalog.
	return source.Register(ctx, lock.store, lock.store.PG, source.Spec{
		Name: lock.source, Database: lock.store.Database, Table: lock.table, Client: lock.client, Time: lock.time, Owned: true,
	})
}

// alterTable runs ALTER commands without waiting for mutations, since ClickHouse converts existing parts when it reads
// them.
func (lock *writeLock) alterTable(ctx context.Context, commands []string, params clickhouse.Params) error {
	if len(commands) == 0 {
		return nil
	}
	err := lock.runExclusive(ctx, ch.Query{
		Body:       "alter table " + lock.store.Table(lock.table) + " " + strings.Join(commands, ", "),
		Parameters: params,
		Settings:   []ch.Setting{ch.SettingInt("alter_sync", 0)},
	})
	if err != nil {
		return err
	}
	return lock.refreshState(ctx)
}

// insertRows inserts ranges, which must have been parsed for lock.layout.
func (lock *writeLock) insertRows(ctx context.Context, ranges []rowRange) error {
	if len(ranges) == 0 {
		return nil
	}
	b := &block{ranges: ranges}
	input := b.buildInput(lock.layout)
	names := make([]string, len(input))
	for i, column := range input {
		names[i] = clickhouse.Quote(column.Name)
	}
	return lock.runExclusive(ctx, ch.Query{
		Body:     fmt.Sprintf("insert into %s (%s) values", lock.store.Table(lock.table), strings.Join(names, ", ")),
		Settings: []ch.Setting{ch.SettingInt("max_partitions_per_insert_block", 0)},
		Input:    input,
		OnInput: func(ctx context.Context) error {
			if b.isVisible = !b.isVisible; !b.isVisible {
				return io.EOF
			}
			// The query is now running. If the lock is still held, the next holder will wait for the query.
			if err := lock.tx.Conn().Ping(ctx); err != nil {
				return fmt.Errorf("the lock on the source was lost: %w", err)
			}
			return nil
		},
	})
}

// runExclusive runs query under the table's query id, retrying while a previous holder's query is still running.
func (lock *writeLock) runExclusive(ctx context.Context, query ch.Query) error {
	query.QueryID = "events into " + lock.store.Table(lock.table)
	for {
		err := lock.store.Do(ctx, query)
		if serverErr, ok := errors.AsType[*clickhouse.Error](err); !ok || !serverErr.IsCode(proto.ErrQueryWithSameIDIsAlreadyRunning) {
			return err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return err
		}
	}
}
