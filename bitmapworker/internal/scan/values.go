package scan

import (
	"context"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// ReadLookupValues returns the distinct values of a lookup, as text.
func ReadLookupValues(ctx context.Context, store *clickhouse.Store, zone plan.Zone, lookup *plan.Lookup) (values []string, err error) {
	b, rows := &sqlgen.Builder{Zone: zone}, lookup.Rows
	rows.Where = append(slices.Clip(rows.Where), plan.Predicate{Column: lookup.Column, Op: plan.IsSet})
	text := "select distinct cast(assumeNotNull(" + b.Text(&lookup.Column) + ") as String)" + b.From(rows)
	err = source.ReadWithProof(ctx, func(ctx context.Context) (err error) {
		values, err = store.SelectStrings(ctx, text, b.Params)
		return err
	})
	return values, err
}

// FilterTexts returns those of texts that satisfy a predicate on a text column. It reads no table.
func FilterTexts(ctx context.Context, store *clickhouse.Store, zone plan.Zone, predicate plan.Predicate, texts []string) ([]string, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	const alias = "_m_text"
	predicate.Column, predicate.Dates = plan.Column{Name: alias, Type: "Nullable(String)", As: predicate.Column.As}, slices.Clone(predicate.Dates)
	for i := range predicate.Dates {
		predicate.Dates[i].Column = plan.Column{Name: alias, Type: predicate.Column.Type, As: predicate.Dates[i].Column.As}
	}
	b := &sqlgen.Builder{Zone: zone}
	text := "select assumeNotNull(" + alias + ") from (select toNullable(arrayJoin(" + b.Texts(texts) + ")) as " + alias + ") where " + b.Predicates([]plan.Predicate{predicate})
	return store.SelectStrings(ctx, text, b.Params)
}
