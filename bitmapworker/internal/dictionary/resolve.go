package dictionary

import (
	"context"
	"math"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// Resolve returns the numbers of ids that have been read already, assigning one to
// each that has none. That of an erased id is [NoNumber]. universe is as in [Query].
func (d *Dictionary) Resolve(ctx context.Context, texts proto.ColStr, universe []plan.RowFilter) ([]uint32, error) {
	if texts.Rows() == 0 {
		return nil, nil
	}
	ids := &idColumn{texts: texts}
	v, err := d.refreshView(ctx)
	if err != nil {
		return nil, err
	}
	numbers, err := d.findNumbers(ctx, v, ids)
	var newCount int64
	for _, number := range numbers {
		if int64(number) >= v.end {
			newCount++
		}
	}
	if err != nil || newCount == 0 {
		return numbers, err
	}
	if newCount > d.getMaxPendingRows()/2 && universe != nil {
		if err := d.assignAllNumbers(ctx, v, universe); err != nil {
			return nil, err
		}
	}
	return d.assignNumbers(ctx, ids)
}

// NoNumber is the result for an id that has no number. No set contains it.
const NoNumber = math.MaxUint32

// FindSpellings returns the numbers of the ids that id stands for (see [AppendIDSpellings]). It assigns none.
func (d *Dictionary) FindSpellings(ctx context.Context, id string) (*roaring.Bitmap, error) {
	v, err := d.refreshView(ctx)
	if err != nil {
		return nil, err
	}
	var ids idColumn
	ids.texts.AppendArr(AppendIDSpellings(nil, id))
	numbers, err := d.findNumbers(ctx, v, &ids)
	found := roaring.BitmapOf(numbers...)
	found.Remove(NoNumber)
	return found, err
}
