package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

// Promotion holds the parameters of [Promote].
type Promotion struct {
	Source string
	// Key may be prefixed with the name of the properties column and a dot, as in a rule.
	Key string
	// Column is the new column's name. Default: the key.
	Column string
	// As is "text" or "number". Default: number if every value so far is one.
	As string
}

// maxLowCardinalityValues is the largest number of distinct values for which text is stored as LowCardinality.
const maxLowCardinalityValues = 10_000

// Promote adds a column for a property, and returns once it is materialized for the existing rows. Calling it again
// completes an interrupted promotion.
//
// The column is MATERIALIZED with the expression by which rules read the key, and the key stays in the properties
// column. Writers therefore need no change, and a rule's result is the same before, during and after the promotion.
//
// A number column serves aggregates. It cannot hold the elements of an array, which a test of the key
// must see, so the key also gets a text column with the suffix _text, unless that name is taken.
func Promote(ctx context.Context, st *clickhouse.Store, p Promotion) (sourcetable.Column, error) {
	column, err := promoteColumn(ctx, st, p)
	if err != nil || plan.ParseType(column.Type).Kind == plan.Text {
		return column, err
	}
	p.Column, p.As = column.Name+"_text", "text"
	if _, err = promoteColumn(ctx, st, p); errors.Is(err, errNameTaken) {
		err = nil
	}
	return column, err
}

var errNameTaken = errors.New("choose another name with --column")

func promoteColumn(ctx context.Context, st *clickhouse.Store, p Promotion) (column sourcetable.Column, err error) {
	var l *layout
	if err = withWriteLock(ctx, st, st.PG, p.Source, nil, func(lock *writeLock) error { l = lock.layout; return nil }); err != nil {
		return column, err
	}
	key := plan.Column{Name: l.propertiesName, Type: sourcetable.PropertiesType, Key: strings.TrimPrefix(p.Key, l.propertiesName+".")}
	column.Name = cmp.Or(p.Column, key.Key)
	if key.Key == "" {
		return column, fmt.Errorf("name a key, as in %s.color", l.propertiesName)
	}
	if err := checkColumnName(ctx, st, l, key.Key, column.Name); err != nil {
		return column, err
	}
	// This scans the whole properties column, so it runs without the write lock.
	if key.As, column.Type, err = choosePromotedType(ctx, st, l, key, p.As); err != nil {
		return column, err
	}
	err = withWriteLock(ctx, st, st.PG, p.Source, l, func(lock *writeLock) error {
		if i := slices.IndexFunc(lock.layout.allColumns, func(c sourcetable.Column) bool { return c.Name == column.Name }); i >= 0 {
			column.Type = lock.layout.allColumns[i].Type
			return checkColumnName(ctx, st, lock.layout, key.Key, column.Name)
		}
		// Rules use the recorded promotion only once the column exists, and a retry recognizes the column by it.
		_, err := st.PG.Exec(ctx, "select audience.record_promotion($1, $2, $3, $4)", lock.sourceID, key.Name, key.Key, column.Name)
		if err != nil {
			return err
		}
		var b sqlgen.Builder
		add := fmt.Sprintf("add column %s %s materialized %s", clickhouse.Quote(column.Name), column.Type, b.Value(&key))
		return lock.alterTable(ctx, []string{add}, b.Params)
	})
	if err != nil {
		return column, err
	}
	return column, st.Exec(ctx, fmt.Sprintf("alter table %s materialize column %s settings mutations_sync = 1",
		st.Table(l.table), clickhouse.Quote(column.Name)), nil)
}

// checkColumnName fails if the source has a column of that name, other than the key's own.
func checkColumnName(ctx context.Context, st *clickhouse.Store, l *layout, key, name string) error {
	var isTaken bool
	err := st.PG.QueryRow(ctx, `
		select exists (
			select from audience.source_column c
			left join audience.promoted_key p on (p.source_id, p.column_name) = (c.source_id, c.name)
			where c.source_id = $1 and c.name = $2 and p.key is distinct from $3)`, l.sourceID, name, key).Scan(&isTaken)
	if isTaken || l.findColumn(name) != noColumn || strings.HasPrefix(name, l.propertiesName+".") {
		return fmt.Errorf("source %q cannot have a new column %q: %w", l.source, name, errNameTaken)
	}
	return err
}

// choosePromotedType returns the view through which key is read, and the ClickHouse type of its column.
func choosePromotedType(ctx context.Context, st *clickhouse.Store, l *layout, key plan.Column, as string) (plan.View, string, error) {
	var b sqlgen.Builder
	number := key
	number.As = plan.AsNumber
	// A number with a leading zero or a plus is a code or a phone.
	found, err := st.Select[struct{ Filled, Numbers, Cardinality int64 }](ctx, fmt.Sprintf(`
		select count(_m_text) as filled, countIf(_m_number is not null and not match(_m_text, '^(0[0-9]|[+])')) as numbers, uniq(_m_text) as cardinality
		from (select %s as _m_text, %s as _m_number from %s)`, b.Value(&key), b.Value(&number), st.Table(l.table)), b.Params)
	if err != nil {
		return "", "", err
	}
	values := found[0]
	switch {
	case as == "" && values.Filled == 0:
		return "", "", fmt.Errorf("no event of source %q has %s.%s: check the spelling, or promote it all the same with --as", l.source, l.propertiesName, key.Key)
	case as == "number", as == "" && values.Numbers == values.Filled:
		return plan.AsNumber, tabular.Type{Kind: tabular.Decimal, Wide: true, Scale: plan.KeyScale, Nullable: true}.SQL(""), nil
	}
	return "", tabular.Type{Kind: tabular.Text, Nullable: true, LowCardinality: values.Cardinality <= maxLowCardinalityValues}.SQL(""), nil
}
