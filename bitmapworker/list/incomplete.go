package list

import (
	"context"
	"fmt"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// FindIncomplete returns the names of the lists for which ClickHouse is missing entries of one of batches.
func FindIncomplete(ctx context.Context, st *clickhouse.Store, batches []int64) (names []string, err error) {
	type count struct {
		Batch   int64 `json:"batch"`
		Entries int64 `json:"entries"`
	}
	var params clickhouse.Params
	counts, err := st.Select[count](ctx, fmt.Sprintf("select batch, count() as entries from %s where batch in %s group by batch",
		st.Table("list_entry"), addInt64ArrayParam(&params, batches)), params)
	if err != nil {
		return nil, err
	}
	return names, st.PG.QueryRow(ctx, `
		select array(
			select distinct l.name
			from audience.list l join audience.list_batch b on b.list_id = l.id
			left join jsonb_to_recordset($2) found (batch bigint, entries bigint) on found.batch = b.id
			where b.id = any ($1) and coalesce(found.entries, 0) < (select sum(value::bigint) from jsonb_each_text(b.stored)))`,
		batches, counts).Scan(&names)
}
