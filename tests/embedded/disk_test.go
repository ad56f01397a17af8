package embedded_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestClickHouse_FailedWriteReturnsErrorAndLosesNoRows(t *testing.T) {
	t.Parallel()
	server, err := embedded.NewClickHouse(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	require.NoError(t, server.Start(t.Context()))
	store, err := clickhouse.Open(t.Context(), nil, server.DSN("default"), clickhouse.Options{})
	require.NoError(t, err)
	t.Cleanup(store.Close)

	// A merge that runs out of disk space leaves a truncated data file.
	merged := queryClickHouse(t, server.HTTP(), "CREATE TABLE kept (n Int8) ORDER BY n",
		"INSERT INTO kept VALUES (1)", "INSERT INTO kept VALUES (2)", "OPTIMIZE TABLE kept FINAL",
		"SELECT path FROM system.parts WHERE table = 'kept' AND active")
	require.NoError(t, os.Truncate(filepath.Join(merged, "data.bin"), 0))

	const insert = "insert into function file('/dev/full', CSV) select 1"
	for _, write := range []func(context.Context) error{
		func(ctx context.Context) error { return store.Exec(ctx, insert, nil) },
		func(ctx context.Context) error {
			return clickhouse.ConfirmWrites(ctx, func(ctx context.Context) error { return store.CH.Exec(ctx, insert) })
		},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), testenv.Timeout)
		require.Error(t, write(ctx))
		require.ErrorContains(t, server.Wait(ctx), "a write to its disk failed")
		cancel()
		require.NoError(t, server.Start(t.Context()))
		require.Equal(t, "3", queryClickHouse(t, server.HTTP(), "SELECT sum(n) FROM kept"))
	}
}
