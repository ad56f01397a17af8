package dictionary

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

// assignNumbers returns the numbers of ids, assigning one to each that has none and is not erased.
func (d *Dictionary) assignNumbers(ctx context.Context, ids *idColumn) ([]uint32, error) {
	if err := d.assignLock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer d.assignLock.Release(1)

	for {
		v, err := d.refreshView(ctx)
		if err != nil {
			return nil, err
		}
		numbers, err := d.findNumbers(ctx, v, ids)
		if err != nil {
			return nil, err
		}
		var newIDs []string
		for row, number := range numbers {
			if int64(number) >= v.end && !v.erased.Contains(ids.texts.Row(row)) {
				newIDs = append(newIDs, ids.texts.Row(row))
			}
		}
		if len(newIDs) == 0 {
			return numbers, nil
		}
		// Sorting by length first orders integer ids numerically, which a packed table needs.
		slices.SortFunc(newIDs, func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
		if err := d.insert(ctx, v, slices.Compact(newIDs)); err != nil {
			return nil, err
		}
	}
}

// findNumbers returns the numbers that ids have in v, or NoNumber.
func (d *Dictionary) findNumbers(ctx context.Context, v *view, ids *idColumn) ([]uint32, error) {
	numbers := make([]uint32, ids.rows())
	if v.table != nil {
		d.find(v, ids, numbers)
		return numbers, nil
	}
	var (
		params      clickhouse.Params
		found       proto.ColUInt32
		known       idColumn
		resultTable = newTable(int64(len(numbers)))
	)
	err := d.store.Do(ctx, ch.Query{
		Body:          fmt.Sprintf("select number, id from %s where id in requested and %s", d.store.Table("client"), v.buildCommittedCondition(&params)),
		Parameters:    params,
		ExternalTable: "requested",
		ExternalData:  []proto.InputColumn{{Name: "id", Data: &ids.texts}},
		Result:        proto.Results{{Data: &found}, {Data: &known.texts}},
		OnResult: func(context.Context, proto.Block) error {
			resultTable.add(&known, found)
			return nil
		},
	})
	resultTable.find(ids, numbers)
	return numbers, err
}

func (d *Dictionary) insert(ctx context.Context, v *view, newIDs []string) error {
	return d.allocateNumbers(ctx, v, int64(len(newIDs)), func(first int64) (int64, error) {
		var numbers proto.ColUInt32
		var ids proto.ColStr
		for i, id := range newIDs {
			numbers.Append(uint32(first) + uint32(i))
			ids.Append(id)
		}
		return int64(len(newIDs)), d.store.Do(ctx, ch.Query{
			Body:  "insert into " + d.store.Table("client") + " (number, id) values",
			Input: proto.Input{{Name: "number", Data: &numbers}, {Name: "id", Data: &ids}},
		})
	})
}

// assignAllNumbers numbers the new clients of universe inside ClickHouse, in bounded memory. It does nothing if another
// scan has numbered more than getMaxPendingRows clients since the view previous.
func (d *Dictionary) assignAllNumbers(ctx context.Context, previous *view, universe []plan.RowFilter) error {
	if err := d.assignLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.assignLock.Release(1)
	v, err := d.readViewWithErased(ctx)
	if err != nil || v.size-previous.size > d.getMaxPendingRows() {
		return err
	}

	var b sqlgen.Builder
	selects := make([]string, len(universe))
	for i, rows := range universe {
		client, _ := b.Client(rows.Source)
		selects[i] = sqlgen.Select(client) + b.From(rows)
	}
	formatSelects := func(format, separator string) string {
		texts := make([]string, len(selects))
		for i, rows := range selects {
			texts[i] = fmt.Sprintf(format, sqlgen.ClientAlias, rows)
		}
		return strings.Join(texts, separator)
	}
	// Reserving too many numbers costs nothing, and too few only another attempt.
	estimate, err := d.store.Select[struct{ N int64 }](ctx, "select toInt64(1.05 * ("+formatSelects("(select uniq(%s) from (%s))", " + ")+")) + 1000 as n", b.Params)
	if err != nil {
		return err
	}
	return d.allocateNumbers(ctx, v, estimate[0].N, func(first int64) (int64, error) {
		// GROUP BY can spill to disk, where NOT IN cannot. An id that is too long is left for the scan to report.
		client := d.store.Table("client")
		err := d.store.Exec(ctx, fmt.Sprintf(`insert into %[1]s (number, id)
			select %[2]s + rowNumberInAllBlocks(), id from (
				select id from (%[3]s union all select id, 1 as known from %[1]s where %[4]s)
				group by id having max(known) = 0 and length(id) <= %[7]d and %[6]s order by length(id), id limit %[5]s)`,
			client, b.Int(first), formatSelects("select toString(%[1]s) as id, 0 as known from (%[2]s) group by %[1]s", " union all "),
			v.buildCommittedCondition(&b.Params), b.Int(estimate[0].N), v.erased.BuildExclusion(&b.Params), MaxIDBytes), b.Params)
		if err != nil {
			return 0, err
		}
		var params clickhouse.Params
		used, err := d.store.Select[struct{ N int64 }](ctx, fmt.Sprintf("select count() as n from %s where number >= %s and number < %s",
			client, params.Int(first), params.Int(first+estimate[0].N)), params)
		if err != nil {
			return 0, err
		}
		return used[0].N, nil
	})
}

// allocateNumbers reserves reservedCount numbers, calls write to insert rows with the first of them, and commits those
// unless another runner has committed since v. In both cases the caller must refresh its view.
func (d *Dictionary) allocateNumbers(ctx context.Context, v *view, reservedCount int64, write func(first int64) (used int64, err error)) error {
	if err := d.store.CheckPostgresNotBehind(ctx); err != nil {
		return err
	}
	var first int64
	if err := d.store.PG.QueryRow(ctx, "select audience.reserve_numbers($1)", reservedCount).Scan(&first); err != nil {
		return fmt.Errorf("reserve client numbers: %w", err)
	}
	used, err := write(first)
	if err != nil {
		return fmt.Errorf("write the dictionary: %w", err)
	}
	if _, err := d.store.PG.Exec(ctx, "select audience.commit_numbers($1, $2, $3, $4)", v.end, first, reservedCount, used); err != nil {
		return fmt.Errorf("commit client numbers: %w", err)
	}
	return nil
}
