// Package clickhouse connects to ClickHouse, migrates its schema, and checks that it is consistent with Postgres.
//
// A runner sends every ClickHouse query through [Store.Do], or through [Store.Exec] and [Store.Select], which wrap it.
// Do returns blocks of columns, which the index needs for its throughput, and its pool limits the runner's concurrent
// queries. [Params] binds values to a query.
//
// Do and [Store.CH] share failover between the DSN's hosts, the pinned settings that prevent a user profile from
// changing a result, and the error type [Error].
package clickhouse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/puddle/v2"
)

// DefaultPoolSize is the default of [Options.PoolSize].
const DefaultPoolSize = 8

// Options configure a [Store].
type Options struct {
	// PoolSize is the maximum number of concurrent queries of Do. Default: [DefaultPoolSize].
	PoolSize int
}

// Store is a Postgres database and the ClickHouse database that belongs to it.
type Store struct {
	PG *pgxpool.Pool
	// CH is a row-oriented connection pool for commands. PoolSize does not apply to it.
	CH driver.Conn
	// Database holds Muster's own tables in ClickHouse.
	Database string

	dialer *dialer
	pool   *puddle.Pool[*session]
}

// Open prepares connections to ClickHouse, which are opened on first use.
// Muster's database is the one that the DSN names, or "muster" if it names
// none or "default".
func Open(_ context.Context, pg *pgxpool.Pool, dsn string, options Options) (*Store, error) {
	dsnOptions, err := clickhousego.ParseDSN(dsn)
	if err != nil {
		// The parser's message may quote the password.
		return nil, errors.New("the ClickHouse address is not of the form clickhouse://user:password@host:9000/database")
	}
	if dsnOptions.Protocol != clickhousego.Native {
		return nil, errors.New("the ClickHouse address must be of its native protocol, clickhouse://host:9000, not of HTTP")
	}
	if err := configureRootCAs(dsnOptions, dsn); err != nil {
		return nil, err
	}
	s := &Store{PG: pg, Database: dsnOptions.Auth.Database}
	if s.Database == "" || s.Database == "default" {
		s.Database = "muster"
	}
	// Table names are always qualified, and the database may not exist yet.
	dsnOptions.Auth.Database = ""
	s.dialer = newDialer(*dsnOptions)
	s.pool, err = puddle.NewPool(&puddle.Config[*session]{
		Constructor: func(ctx context.Context) (*session, error) { return s.dialer.tryHosts(ctx, s.dialer.openSession) },
		Destructor:  func(s *session) { _ = s.client.Close() },
		MaxSize:     int32(cmp.Or(options.PoolSize, DefaultPoolSize)),
	})
	if err == nil {
		s.CH, err = s.dialer.openRowConn()
	}
	if err != nil {
		return nil, fmt.Errorf("open ClickHouse: %w", err)
	}
	return s, nil
}

// Close closes the connections to ClickHouse. The caller closes PG.
func (s *Store) Close() {
	s.pool.Close()
	_ = s.CH.Close()
}

// Table returns the quoted, qualified name of one of Muster's own tables.
func (s *Store) Table(name string) string { return Quote(s.Database) + "." + Quote(name) }

// Do runs a query, waiting for a free connection first. Cancelling ctx cancels the
// query on the server. The query's callbacks must not call Do.
func (s *Store) Do(ctx context.Context, query ch.Query) error {
	if onResult := query.OnResult; onResult != nil {
		// The driver calls OnResult on its own goroutine, where a panic would terminate the process.
		query.OnResult = func(ctx context.Context, block proto.Block) (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
				}
			}()
			return onResult(ctx, block)
		}
	}
	if strings.HasPrefix(query.Body, "insert ") {
		confirmWrites(&query)
	} else if query.OnProfileEvents == nil {
		query.Settings = append(slices.Clip(query.Settings), ch.SettingInt("send_profile_events", 0))
	}
	externalizeSets(&query)
	return s.withSession(ctx, func(session *session) error {
		query.Settings = session.filterSettings(query.Settings)
		return convertError(session.client.Do(ctx, query))
	})
}

// Ping fails unless ClickHouse is reachable.
func (s *Store) Ping(ctx context.Context) error {
	conn, err := s.acquireSession(ctx)
	if err == nil {
		conn.Release()
	}
	return err
}

// Exec runs a statement that returns no rows. params may be nil.
func (s *Store) Exec(ctx context.Context, statement string, params Params) error {
	return s.Do(ctx, ch.Query{Body: statement, Parameters: params})
}

// SelectStrings returns the rows of a query that has one column, of type String.
func (s *Store) SelectStrings(ctx context.Context, query string, params Params) ([]string, error) {
	var (
		column proto.ColStr
		lines  []string
	)
	err := s.Do(ctx, ch.Query{
		Body:       query,
		Parameters: params,
		Result:     proto.Results{{Data: &column}},
		OnResult: func(context.Context, proto.Block) error {
			for i := range column.Rows() {
				lines = append(lines, column.Row(i))
			}
			return nil
		},
	})
	return lines, err
}

// Select returns a small result, with each row decoded as a JSON object into a T.
func (s *Store) Select[T any](ctx context.Context, query string, params Params) ([]T, error) {
	lines, err := s.SelectStrings(ctx, "select formatRowNoNewline('JSONEachRow', *) from ("+query+")", params)
	if err != nil {
		return nil, err
	}
	rows := make([]T, len(lines))
	for i, line := range lines {
		if err := json.Unmarshal([]byte(line), &rows[i]); err != nil {
			return nil, fmt.Errorf("decode a row from ClickHouse: %w", err)
		}
	}
	return rows, nil
}
