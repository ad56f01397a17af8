package testenv

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/runner/server"
)

// Installation is a Postgres database and a ClickHouse database with Muster's schemas.
// Its methods fail the test on an error, unless they return one.
type Installation struct {
	*clickhouse.Store
	Databases

	T testing.TB
}

// New returns an installation with one runner.
func New(t testing.TB) *Installation {
	t.Helper()
	env := NewWithoutRunner(t)
	env.StartRunner(server.Options{})
	return env
}

// NewWithoutRunner returns an installation with no runner.
func NewWithoutRunner(t testing.TB) *Installation {
	t.Helper()
	return NewOnServers(t, NewPostgres(t), NewClickHouse(t))
}

// NewOnServers returns an installation with no runner, on a migrated Postgres database and any ClickHouse database.
func NewOnServers(t testing.TB, postgres, clickHouse string) *Installation {
	t.Helper()
	env := Open(t, postgres, clickHouse)
	require.NoError(t, env.Migrate(t.Context()))
	return env
}

// Open returns an installation with no runner, on existing databases, which it does not migrate.
func Open(t testing.TB, postgres, clickHouse string) *Installation {
	t.Helper()
	databases := Databases{PostgresDSN: postgres, ClickHouseDSN: clickHouse}
	store, closeStore, err := databases.OpenStore(context.Background())
	require.NoError(t, err)
	t.Cleanup(closeStore)
	return &Installation{Store: store, Databases: databases, T: t}
}

// StartRunner starts a runner with empty caches and its own connection pools.
// It stops when the test ends, if not before.
func (env *Installation) StartRunner(options server.Options) (stop func()) {
	options.Runner.Logger = slog.New(slog.NewTextHandler(env.T.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	options.Worker.IndexDirectory = cmp.Or(options.Worker.IndexDirectory, os.Getenv("MUSTER_INDEX_DIR"))
	stopRunner, err := env.LaunchRunner(options)
	require.NoError(env.T, err)
	stop = func() { assert.NoError(env.T, stopRunner()) }
	env.T.Cleanup(stop)
	return stop
}

// ExecSQL runs a statement in Postgres.
func (env *Installation) ExecSQL(statement string, args ...any) {
	env.T.Helper()
	_, err := env.PG.Exec(env.T.Context(), statement, args...)
	require.NoError(env.T, err, statement)
}

// QueryValue returns the single value of a query in Postgres.
func (env *Installation) QueryValue[T any](query string, args ...any) (value T) {
	env.T.Helper()
	require.NoError(env.T, env.PG.QueryRow(env.T.Context(), query, args...).Scan(&value), query)
	return value
}

// ExecClickHouse runs a statement, formatted as by [fmt.Sprintf], in ClickHouse.
func (env *Installation) ExecClickHouse(format string, args ...any) {
	env.T.Helper()
	statement := fmt.Sprintf(format, args...)
	require.NoError(env.T, env.Exec(env.T.Context(), statement, nil), statement)
}

// CreateSource creates a table and registers it under the same name. The definition is what
// follows the name in CREATE TABLE. Ids are in the column "id", and timeColumn may be empty.
func (env *Installation) CreateSource(name, timeColumn, definition string) {
	env.T.Helper()
	env.ExecClickHouse("create table %s %s", env.Table(name), definition)
	env.Register(source.Spec{Name: name, Client: "id", Time: timeColumn})
}

// Register registers a table of the installation's database, by default the one with the source's name.
func (env *Installation) Register(spec source.Spec) {
	env.T.Helper()
	spec.Database, spec.Table = env.Database, cmp.Or(spec.Table, spec.Name)
	require.NoError(env.T, source.Register(env.T.Context(), env.Store, env.PG, spec))
}

// Insert adds rows, written as after VALUES, to a source's table.
func (env *Installation) Insert(name, rows string) {
	env.T.Helper()
	require.NoError(env.T, env.CH.Exec(env.T.Context(), "insert into "+env.Table(name)+" settings async_insert = 0 values "+rows))
}

// ListMembers returns the sorted ids of the clients that match a rule. asOf is an optional date, as YYYY-MM-DD.
func (env *Installation) ListMembers(rule string, asOf ...string) []string {
	env.T.Helper()
	ids, err := env.TryListMembers(rule, asOf...)
	require.NoError(env.T, err, rule)
	return ids
}

// TryListMembers is [Installation.ListMembers] for a rule that may be rejected.
func (env *Installation) TryListMembers(rule string, asOf ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(env.T.Context(), Timeout)
	defer cancel()
	request := client.Request{Rule: json.RawMessage(rule)}
	for _, day := range asOf {
		date, err := time.Parse(time.DateOnly, day)
		if err != nil {
			return nil, err
		}
		request.AsOf = pgtype.Date{Time: date, Valid: true}
	}
	setStore := client.NewSetStore(env.Store)
	defer setStore.Close()
	members, err := client.ReadMembers(ctx, env.PG, setStore, func() (int64, error) {
		return client.Run(ctx, env.PG, "select audience.gather($1, $2)", string(request.Rule), request.AsOf)
	})
	if err != nil {
		return nil, err
	}
	ids := []string{}
	err = client.ForEachID(ctx, env.Store, members, func(id []byte) error {
		ids = append(ids, string(id))
		return nil
	})
	slices.Sort(ids)
	return ids, err
}

// ExpectMembers checks a rule's members, given in sorted order, both by the index and by scans.
func (env *Installation) ExpectMembers(rule string, ids ...string) {
	env.T.Helper()
	for _, useIndex := range []bool{false, true} {
		env.ExecSQL("update audience.settings set use_index = $1", useIndex)
		assert.Equal(env.T, append([]string{}, ids...), env.ListMembers(rule), "use_index %v: %s", useIndex, rule)
	}
}
