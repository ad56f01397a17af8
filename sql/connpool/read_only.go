package connpool

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	codeReadOnly = "25006" // read_only_sql_transaction

	// readOnlyLifetime is how long a read-only connection is reused. It keeps the setting that it
	// had at login, or stays on the standby, after the database has become writable again.
	readOnlyLifetime = time.Second
)

// ErrReadOnly is returned by [CheckWritable].
var ErrReadOnly = errors.New("the database is read-only: it is a standby, or default_transaction_read_only is on")

// IsReadOnlyError reports whether Postgres refused a write because the transaction was read-only.
func IsReadOnlyError(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && pgErr.Code == codeReadOnly
}

func reportsReadOnly(conn *pgconn.PgConn) bool {
	return conn.ParameterStatus("default_transaction_read_only") == "on" || conn.ParameterStatus("in_hot_standby") == "on"
}

// A Beginner is a pool or a connection.
type Beginner interface {
	Begin(ctx context.Context) (pgx.Tx, error)
}

// CheckWritable returns [ErrReadOnly] if a transaction of db is read-only. It then closes the connection
// inside that transaction, which also makes a pooler replace its own connection to the server.
func CheckWritable(ctx context.Context, db Beginner) error {
	return pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		var readOnly string
		if err := tx.QueryRow(ctx, "show transaction_read_only", pgx.QueryExecModeSimpleProtocol).Scan(&readOnly); err != nil || readOnly == "off" {
			return err
		}
		_ = tx.Conn().Close(ctx) // The connection is being discarded.
		return ErrReadOnly
	})
}
