package clickhouse

import (
	"context"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

// rowConn is a clickhouse-go connection pool that returns the same errors as [Store.Do].
type rowConn struct{ driver.Conn }

func (c rowConn) Ping(ctx context.Context) error { return convertError(c.Conn.Ping(ctx)) }

func (c rowConn) Exec(ctx context.Context, query string, args ...any) error {
	return convertError(c.Conn.Exec(ctx, query, args...))
}

func (c rowConn) Select(ctx context.Context, dest any, query string, args ...any) error {
	return convertError(c.Conn.Select(ctx, dest, query, args...))
}

func (c rowConn) QueryRow(ctx context.Context, query string, args ...any) driver.Row {
	return convertingRow{c.Conn.QueryRow(ctx, query, args...)}
}

func (c rowConn) Query(ctx context.Context, query string, args ...any) (driver.Rows, error) {
	rows, err := c.Conn.Query(ctx, query, args...)
	if err != nil {
		return nil, convertError(err)
	}
	return convertingRows{rows}, nil
}

func (c rowConn) PrepareBatch(ctx context.Context, query string, options ...driver.PrepareBatchOption) (driver.Batch, error) {
	batch, err := c.Conn.PrepareBatch(ctx, query, options...)
	if err != nil {
		return nil, convertError(err)
	}
	return convertingBatch{batch}, nil
}

type convertingRow struct{ driver.Row }

func (r convertingRow) Err() error                { return convertError(r.Row.Err()) }
func (r convertingRow) Scan(dest ...any) error    { return convertError(r.Row.Scan(dest...)) }
func (r convertingRow) ScanStruct(dest any) error { return convertError(r.Row.ScanStruct(dest)) }

type convertingRows struct{ driver.Rows }

func (r convertingRows) Err() error   { return convertError(r.Rows.Err()) }
func (r convertingRows) Close() error { return convertError(r.Rows.Close()) }

type convertingBatch struct{ driver.Batch }

func (b convertingBatch) Flush() error { return convertError(b.Batch.Flush()) }
func (b convertingBatch) Send() error  { return convertError(b.Batch.Send()) }
