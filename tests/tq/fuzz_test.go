package tq_test

import (
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/testenv"
)

// FuzzCron checks that any text is either rejected as a cron expression, or yields a later whole minute
// that is the same from every start time before that minute.
func FuzzCron(f *testing.F) {
	pool, err := pgxpool.New(f.Context(), testenv.NewPostgres(f))
	require.NoError(f, err)
	f.Cleanup(pool.Close)
	zones := []string{"UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "Asia/Kathmandu"}
	for i, cron := range []string{"*/15 9-17 * * mon-fri", "30 2 * * *", "0 0 13 * fri-sun", "5/20,7 * 1-7 APR,oct *", "@weekly", "0 0 30 2 *", "* *"} {
		f.Add(cron, uint8(i), uint32(i)*7_689_600)
	}
	f.Fuzz(func(t *testing.T, cron string, zone uint8, seconds uint32) {
		if !utf8.ValidString(cron) || strings.ContainsRune(cron, 0) {
			return // not a valid text value in Postgres.
		}
		next := func(after time.Time) (firing time.Time, err error) {
			err = pool.QueryRow(t.Context(), "select tq.next_cron($1, $2, $3)", cron, zones[int(zone)%len(zones)], after).Scan(&firing)
			return firing, err
		}
		after := time.Date(2030, 1, 1, 0, 0, int(seconds), 0, time.UTC)
		firing, err := next(after)
		if pgError, ok := errors.AsType[*pgconn.PgError](err); ok && strings.Contains(pgError.Message, "cron") {
			return
		}
		require.NoError(t, err)
		require.True(t, firing.After(after) && firing.Second() == 0, "%v after %v", firing, after)
		for _, between := range []time.Time{after.Add(firing.Sub(after) / 2), firing.Add(-time.Microsecond)} {
			again, err := next(between)
			require.NoError(t, err)
			require.Equal(t, firing, again, "from %v and from %v", after, between)
		}
	})
}
