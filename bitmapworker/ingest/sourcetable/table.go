package sourcetable

import (
	"context"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/sql/connpool"
)

const tablePrefix = "source_"

// A Table is the table of one source, which need not exist yet. Methods that write require the lock of [WithLock].
type Table struct {
	store  *clickhouse.Store
	lock   pgx.Tx
	source string
	// The unqualified names of the table, of the table that a load fills, and of the backup that an append makes.
	Name, StagingName, backupName string
}

// WithLock waits for the write lock of source, and calls action while holding it.
//
// The lock is transaction-scoped, so that it works through a pooler. It uses a dedicated connection, so that waiting
// loads cannot exhaust the pool that the lock's holder needs.
func WithLock(ctx context.Context, st *clickhouse.Store, source string, action func(*Table) error) error {
	return runLocked(ctx, st, source, true, action)
}

// tryWithLock is [WithLock], except that it returns nil without calling action if another session has the lock.
func tryWithLock(ctx context.Context, st *clickhouse.Store, source string, action func(*Table) error) error {
	return runLocked(ctx, st, source, false, action)
}

func runLocked(ctx context.Context, st *clickhouse.Store, name string, wait bool, action func(*Table) error) error {
	conn, err := connpool.Connect(ctx, st.PG)
	if err != nil {
		return err
	}
	defer conn.Close(context.WithoutCancel(ctx))
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback(context.WithoutCancel(ctx))
	var isLocked bool
	if err := tx.QueryRow(ctx, "select audience.lock_load($1, $2)", name, wait).Scan(&isLocked); err != nil || !isLocked {
		return err
	}
	return action(newTable(st, tx, name))
}

// CheckLock returns an error if the session that holds the write lock has ended.
func (t *Table) CheckLock(ctx context.Context) error {
	if err := t.lock.Conn().Ping(ctx); err != nil {
		return fmt.Errorf("the lock on the source was lost: %w", err)
	}
	return nil
}

func newTable(st *clickhouse.Store, lock pgx.Tx, name string) *Table {
	suffix := formatTableSuffix(name)
	return &Table{store: st, lock: lock, source: name, Name: tablePrefix + suffix, StagingName: "staging_" + suffix, backupName: "staging-backup_" + suffix}
}

// formatTableSuffix returns the suffix of a source's table names: name itself if it has at most 64 characters, all in
// [a-z0-9_], and otherwise a sanitized prefix of it followed by a hash.
func formatTableSuffix(name string) string {
	sanitized := invalidNameCharacters.ReplaceAllString(strings.ToLower(name), "_")
	if sanitized == name && len(name) <= 64 {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%.40s_%x", sanitized, digest[:8])
}

var invalidNameCharacters = regexp.MustCompile(`[^a-z0-9_]+`)
