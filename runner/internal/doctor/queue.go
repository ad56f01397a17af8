package doctor

import (
	"context"
	"errors"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/sql/connpool"
)

func checkWritable(ctx context.Context, store *clickhouse.Store) (string, error) {
	return "Postgres accepts writes", connpool.CheckWritable(ctx, store.PG)
}

// newQueueCheck returns a check that fails with the rows of tq.find_faults for checkName, and otherwise reports successText.
func newQueueCheck(checkName, successText string) func(context.Context, *clickhouse.Store) (string, error) {
	return func(ctx context.Context, store *clickhouse.Store) (string, error) {
		var details []string
		err := store.PG.QueryRow(ctx, "select array(select detail from tq.find_faults() where check_name = $1)", checkName).Scan(&details)
		if err == nil && len(details) > 0 {
			err = errors.New(strings.Join(details, "; "))
		}
		return successText, err
	}
}
