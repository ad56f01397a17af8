package setstore

import (
	"context"
	"fmt"
	"slices"
	"uuid"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// Preload caches durable bitmaps with one query, where [Store.LoadBitmapByID] would run one for each. It skips missing
// and corrupt sets, which a later load reports.
func (s *Store) Preload(ctx context.Context, ids ...uuid.UUID) error {
	ids = slices.DeleteFunc(slices.Clone(ids), func(id uuid.UUID) bool {
		_, isCached := s.budget.Get[Bitmap](chunkKey{id, 0})
		return isCached || id == uuid.Nil()
	})
	if len(ids) == 0 {
		return nil
	}
	if _, err := s.querySets(ctx, nil, ids); err != nil {
		return err
	}
	idTexts := make([]string, len(ids))
	for i, id := range ids {
		idTexts[i] = id.String()
	}
	var (
		params clickhouse.Params
		found  proto.ColUUID
	)
	data, _ := readBuffers.Get().(*proto.ColStr)
	defer readBuffers.Put(data)
	err := s.store.Do(ctx, ch.Query{
		Body:       fmt.Sprintf("select set_id, data from %s where set_id in %s", s.getTableName(true), params.Quoted("UUID", idTexts)),
		Parameters: params,
		Result:     proto.Results{{Data: &found}, {Data: data}},
		OnResult: func(context.Context, proto.Block) error {
			for row, id := range found {
				encoded, ok := verifyChecksum(data.RowBytes(row))
				if !ok {
					continue
				}
				if bitmap, err := DecodeBitmap(encoded); err == nil {
					s.cacheChunk(chunkKey{uuid.UUID(id), 0}, bitmap)
				}
			}
			return nil
		},
	})
	if err != nil {
		return fmt.Errorf("load sets: %w", err)
	}
	return nil
}
