package setstore

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"sync"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// A stored chunk is its encoding followed by a little-endian CRC-32 of that.
const checksumSize = 4

// verifyChecksum returns the encoding of a stored chunk, and whether its checksum matches.
func verifyChecksum(stored []byte) (encoded []byte, ok bool) {
	end := len(stored) - checksumSize
	if end < 0 {
		return nil, false
	}
	return stored[:end], crc32.ChecksumIEEE(stored[:end]) == binary.LittleEndian.Uint32(stored[end:])
}

// readBuffers avoids the page faults of allocating megabytes for each load.
var readBuffers = sync.Pool{New: func() any { return new(proto.ColStr) }}

// getTableName returns the table of chunks. There are two, because fsync is a setting of a table.
func (s *Store) getTableName(durable bool) string {
	if durable {
		return s.store.Table("durable_chunk")
	}
	return s.store.Table("chunk")
}

// keyedChunk is a chunk with its set and position.
type keyedChunk struct {
	chunkKey
	Chunk
}

// insertSet stores the chunks of one set, and returns their size.
func (s *Store) insertSet(ctx context.Context, set *Set, chunks []Chunk) (int64, error) {
	keyed := make([]keyedChunk, len(chunks))
	for position, chunk := range chunks {
		keyed[position] = keyedChunk{chunkKey{set.ID, position}, chunk}
	}
	return s.insert(ctx, set.Durable, keyed)
}

// insert sends chunks a block at a time, and returns their size.
func (s *Store) insert(ctx context.Context, durable bool, chunks []keyedChunk) (int64, error) {
	if len(chunks) == 0 {
		return 0, nil
	}
	const blockSize = 1 << 20
	var (
		ids       proto.ColUUID
		positions proto.ColUInt32
		data      proto.ColStr
		next      int
		bytes     int64
	)
	input := proto.Input{{Name: "set_id", Data: &ids}, {Name: "position", Data: &positions}, {Name: "data", Data: &data}}
	fill := func(context.Context) (err error) {
		input.Reset()
		for ; next < len(chunks) && len(data.Buf) < blockSize; next++ {
			start := len(data.Buf)
			if data.Buf, err = chunks[next].AppendBinary(data.Buf); err != nil {
				return err
			}
			data.Buf = binary.LittleEndian.AppendUint32(data.Buf, crc32.ChecksumIEEE(data.Buf[start:]))
			data.Pos = append(data.Pos, proto.Position{Start: start, End: len(data.Buf)})
			ids.Append([16]byte(chunks[next].set))
			positions.Append(uint32(chunks[next].position))
		}
		bytes += int64(len(data.Buf))
		if ids.Rows() == 0 {
			return io.EOF
		}
		return nil
	}
	err := s.store.Do(ctx, ch.Query{
		Body:     "insert into " + s.getTableName(durable) + " (set_id, position, data) values",
		Settings: []ch.Setting{{Key: "insert_deduplicate", Value: "0"}},
		Input:    input,
		OnInput:  fill,
	})
	return bytes, err
}

// Load returns chunks of a set, from the cache or else from ClickHouse. One that
// is missing or corrupt gives a [*SetUnavailableError]. decode must not keep its argument.
func (s *Store) Load[C Chunk](ctx context.Context, set *Set, decode func([]byte) (C, error), positions ...int) ([]C, error) {
	chunks := make([]C, len(positions))
	missing := map[int]int{}
	var uncachedPositions []int
	for i, position := range positions {
		var ok bool
		if chunks[i], ok = s.budget.Get[C](chunkKey{set.ID, position}); !ok {
			missing[position], uncachedPositions = i, append(uncachedPositions, position)
		}
	}
	if len(uncachedPositions) == 0 {
		return chunks, nil
	}
	return chunks, s.Read(ctx, set, uncachedPositions, func(position int, encoded []byte) error {
		chunk, err := decode(encoded)
		if err == nil {
			chunks[missing[position]] = chunk
			s.cacheChunk(chunkKey{set.ID, position}, chunk)
		}
		return err
	})
}

// Read passes the encodings of a set's chunks from ClickHouse to use, in any
// order. If use returns an error, the set is discarded as corrupt.
func (s *Store) Read(ctx context.Context, set *Set, positions []int, use func(position int, encoded []byte) error) error {
	var (
		params        clickhouse.Params
		found         proto.ColUInt32
		corruptionErr error
		missing       = map[uint32]bool{}
		texts         []string
	)
	data, _ := readBuffers.Get().(*proto.ColStr)
	defer readBuffers.Put(data)
	for _, position := range positions {
		missing[uint32(position)], texts = true, append(texts, strconv.Itoa(position))
	}
	query := ch.Query{
		Body: fmt.Sprintf("select position, data from %s where set_id = %s and position in %s",
			s.getTableName(set.Durable), params.Value("UUID", set.ID.String()), params.Numbers("UInt32", texts)),
		Parameters: params,
		// For so few rows, more threads or PREWHERE would cost as much as the read itself.
		Settings: []ch.Setting{
			{Key: "max_threads", Value: "1"}, {Key: "local_filesystem_read_method", Value: "pread"}, {Key: "optimize_move_to_prewhere", Value: "0"},
		},
		Result: proto.Results{{Data: &found}, {Data: data}},
		OnResult: func(context.Context, proto.Block) error {
			for row, position := range found {
				if encoded, ok := verifyChecksum(data.RowBytes(row)); !ok {
					corruptionErr = fmt.Errorf("the checksum of chunk %d does not match", position)
				} else if err := use(int(position), encoded); err != nil {
					corruptionErr = err
				}
				delete(missing, position)
			}
			return nil
		},
	}
	err := s.retryAfterRepair(ctx, set.Durable, func() error { return s.store.Do(ctx, query) })
	switch {
	case err != nil:
		return fmt.Errorf("load a set: %w", err)
	case corruptionErr != nil:
		return s.Discard(ctx, set, corruptionErr.Error())
	case len(missing) > 0:
		return s.Discard(ctx, set, fmt.Sprintf("%d chunks are missing from ClickHouse", len(missing)))
	}
	return nil
}
