package dictionary

import (
	"context"
	"fmt"
	"math"
	"uuid"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
)

// extent describes the committed numbers: all are below end, and there are size of them. The others are gaps.
type extent struct{ end, size int64 }

// IncompleteError reports that ClickHouse's rows differ from those that Postgres has committed. Continuing would give
// some clients a second number, or omit them.
type IncompleteError struct {
	// MissingCount is negative if there are too many.
	MissingCount int64
}

func (e *IncompleteError) Error() string {
	if e.MissingCount < 0 {
		return fmt.Sprintf("the dictionary in ClickHouse has %d rows too many: restore both servers from a backup", -e.MissingCount)
	}
	return fmt.Sprintf("the dictionary in ClickHouse lacks %d clients: if this is a replica, let it catch up; "+
		"otherwise restore a later backup of ClickHouse, or an earlier one of Postgres", e.MissingCount)
}

// Verify returns an [*IncompleteError] unless ClickHouse has every client who was not erased.
func Verify(ctx context.Context, store *clickhouse.Store) error {
	v, _, err := readView(ctx, store)
	if err != nil {
		return err
	}
	return v.verify(ctx, store, extent{})
}

// verify counts the rows that the view has beyond an extent.
func (v *view) verify(ctx context.Context, store *clickhouse.Store, since extent) error {
	expectedCount := v.size - since.size
	if expectedCount == 0 {
		return nil
	}
	actualCount, err := v.countRows(ctx, store, since.end, nil)
	if err != nil || actualCount == expectedCount {
		return err
	}
	// An erased client's row may or may not have been deleted yet.
	erased, err := readErasedNumbers(ctx, store)
	if err != nil {
		return err
	}
	erased.RemoveRange(0, uint64(since.end))
	erased.RemoveRange(uint64(v.end), math.MaxUint32)
	if actualCount, err = v.countRows(ctx, store, since.end, erased.ToArray()); err != nil {
		return err
	}
	if missingCount := expectedCount - int64(erased.GetCardinality()) - actualCount; missingCount != 0 {
		return &IncompleteError{missingCount}
	}
	return nil
}

func (v *view) countRows(ctx context.Context, store *clickhouse.Store, first int64, except proto.ColUInt32) (int64, error) {
	var (
		params      clickhouse.Params
		actualCount proto.ColUInt64
	)
	q := ch.Query{
		Body:   fmt.Sprintf("select count() from %s where number >= %s and %s", store.Table("client"), params.Int(first), v.buildCommittedCondition(&params)),
		Result: proto.Results{{Data: &actualCount}},
	}
	if q.Parameters = params; len(except) > 0 {
		q.Body += " and number not in erased"
		q.ExternalTable, q.ExternalData = "erased", []proto.InputColumn{{Name: "number", Data: except}}
	}
	var count int64
	q.OnResult = func(context.Context, proto.Block) error {
		for _, n := range actualCount {
			count += int64(n)
		}
		return nil
	}
	if err := store.Do(ctx, q); err != nil {
		return 0, fmt.Errorf("count the dictionary: %w", err)
	}
	return count, nil
}

// ReadErasedNumbers returns the numbers that erased clients had.
func (d *Dictionary) ReadErasedNumbers(ctx context.Context) (*roaring.Bitmap, error) {
	return readErasedNumbers(ctx, d.store)
}

// readErasedNumbers returns the numbers that erased clients had.
func readErasedNumbers(ctx context.Context, store *clickhouse.Store) (*roaring.Bitmap, error) {
	var id *uuid.UUID
	if err := store.PG.QueryRow(ctx, "select numbers_set from audience.erased").Scan(&id); err != nil || id == nil {
		return roaring.New(), err
	}
	sets := setstore.New(store, nil)
	defer sets.Close()
	return sets.LoadBitmapByID(ctx, *id)
}

// diagnoseMissingIDs returns the error for missing clients that have no id. It counts the
// erased among them too, since a replica may have caught up by the time it is verified.
func diagnoseMissingIDs(ctx context.Context, store *clickhouse.Store, clients *roaring.Bitmap, missing uint64) error {
	erased, err := readErasedNumbers(ctx, store)
	if err != nil {
		return err
	}
	if explained := clients.AndCardinality(erased); missing > explained {
		return &IncompleteError{int64(missing - explained)}
	}
	if err := Verify(ctx, store); err != nil {
		return err
	}
	return &ErasedIDsError{missing}
}
