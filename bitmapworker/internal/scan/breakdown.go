package scan

import (
	"context"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

// ErrTooManyValues is returned by [CountByValue] for a column that exceeds its limit.
var ErrTooManyValues = errors.New("the column has too many distinct values")

// ValueCounts counts the members of a set under each value of a column.
type ValueCounts struct {
	// ByValue is keyed by a text, or by a number's decimal digits. It has no zero count.
	ByValue      map[string]uint64
	WithoutValue uint64
}

// CountByValue counts members under each value of a column that has at most maxValues. Its memory does not depend on the number of rows.
func CountByValue(ctx context.Context, clients *dictionary.Dictionary, zone plan.Zone, by *plan.Grouping, members *roaring.Bitmap, maxValues int) (ValueCounts, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	ids := map[string]int64{}
	getID := func(value []byte) int64 {
		id, ok := ids[string(value)]
		if !ok && len(ids) == maxValues {
			cancel(ErrTooManyValues)
		} else if !ok {
			id = int64(len(ids))
			ids[string(value)] = id
		}
		return id
	}

	b := &sqlgen.Builder{Zone: zone}
	client, clientType := b.Client(by.Rows.Source)
	value := b.Comparable(&by.Column)
	text := sqlgen.Select(client, "cast(toString("+value+") as Nullable(String))") + b.From(by.Rows, "("+value+" is not null)") +
		fmt.Sprintf(" group by %s, %s", sqlgen.ClientAlias, sqlgen.ValueAlias(0))
	counter := &valueCounter{members: members, counts: make([]uint64, maxValues)}
	err := clients.Scan(ctx, dictionary.Query{
		Text: text, Params: b.Params, ClientType: clientType, ValueCount: 1, TextEncoders: map[int]dictionary.TextEncoder{0: getID},
		Universe: []plan.RowFilter{dictionary.SelectAllRows(by.Rows.Source)},
	}, counter)
	if cause := context.Cause(ctx); err != nil || cause != nil {
		return ValueCounts{}, errors.Join(cause, err)
	}

	counts := ValueCounts{ByValue: map[string]uint64{}, WithoutValue: members.GetCardinality() - counter.withValue.Bitmap().GetCardinality()}
	for value, id := range ids {
		if counter.counts[id] > 0 {
			counts.ByValue[value] = counter.counts[id]
		}
	}
	return counts, nil
}

// valueCounter takes distinct pairs of a client and the id of a value.
type valueCounter struct {
	members   *roaring.Bitmap
	counts    []uint64
	withValue setstore.Collector
}

func (c *valueCounter) Reset() {
	clear(c.counts)
	c.withValue.Reset()
}

func (c *valueCounter) Add(clients []uint32, values [][]int64) {
	for row, client := range clients {
		if c.members.Contains(client) {
			c.counts[values[0][row]]++
			c.withValue.AddOne(client)
		}
	}
}
