package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/list"
	"github.com/muster-engine/muster/bitmapworker/source"
)

const completeText = "complete in ClickHouse"

func checkConsistency(ctx context.Context, store *clickhouse.Store) (string, error) {
	return "the two stores belong together", store.CheckConsistency(ctx)
}

func checkDictionary(ctx context.Context, store *clickhouse.Store) (string, error) {
	return completeText, client.VerifyDictionary(ctx, store)
}

func checkVersions(ctx context.Context, store *clickhouse.Store) (string, error) {
	// Read the position first: a version that is published later may be missing from the list of chunks.
	var position int64
	if err := store.PG.QueryRow(ctx, "select position from audience.publication_state").Scan(&position); err != nil {
		return "", err
	}
	storedSetIDs, err := store.SelectStrings(ctx, "select distinct toString(set_id) from "+store.Table("durable_chunk"), nil)
	if err != nil {
		return "", err
	}
	var names []string
	err = store.PG.QueryRow(ctx, `
		select array(
			select distinct a.name
			from audience.audience a join audience.version v on v.audience_id = a.id
			join audience.stored_set s on s.id in (v.members_set, v.entered_set, v.exited_set) and s.durable
			cross join unnest(array[s.id::text, s.summary->>'patches']) needed
			where v.position <= $1 and needed is not null and needed not in (select unnest($2::text[])))`, position, storedSetIDs).Scan(&names)
	if err == nil && len(names) > 0 {
		err = fmt.Errorf("ClickHouse lacks versions of %s: if it is a replica, let it catch up; "+
			"otherwise restore it from a later backup, or drop these audiences and define them again", strings.Join(names, ", "))
	}
	return completeText, err
}

func checkLists(ctx context.Context, store *clickhouse.Store) (string, error) {
	var batches []int64
	if err := store.PG.QueryRow(ctx, "select array(select id from audience.list_batch where list_id is not null)").Scan(&batches); err != nil {
		return "", err
	}
	names, err := list.FindIncomplete(ctx, store, batches)
	if err == nil && len(names) > 0 {
		err = fmt.Errorf("ClickHouse lacks entries of %s: if it is a replica, let it catch up; otherwise put these lists again",
			strings.Join(names, ", "))
	}
	return completeText, err
}

func checkSources(ctx context.Context, store *clickhouse.Store) (string, error) {
	var (
		spec         source.Spec
		accessErrors []error
	)
	rows, _ := store.PG.Query(ctx, "select name, database, table_name from audience.source order by name")
	tag, err := pgx.ForEachRow(rows, []any{&spec.Name, &spec.Database, &spec.Table}, func() error {
		accessErrors = append(accessErrors, source.CheckAccess(ctx, store, spec))
		return nil
	})
	return fmt.Sprintf("%d readable", tag.RowsAffected()), errors.Join(append(accessErrors, err)...)
}
