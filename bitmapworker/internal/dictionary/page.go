package dictionary

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// pageReader reads one page after another into the same memory.
type pageReader struct {
	store   *clickhouse.Store
	clients *roaring.Bitmap
	page    Page
	// hasTexts and hasHoles disable the fast paths that have failed on an earlier page.
	hasTexts, hasGaps bool

	requested, numbers proto.ColUInt32
	naturals           proto.ColUInt64
	texts              proto.ColStr
}

func (r *pageReader) read(ctx context.Context, s span) error {
	within := roaring.New()
	within.AddRange(uint64(s.first), uint64(s.last)+1)
	r.requested = slices.Grow(r.requested[:0], s.clientCount)[:s.clientCount]
	roaring.And(r.clients, within).ToExistingArray((*[]uint32)(&r.requested))

	// Each method is faster than the next, but applies to fewer spans.
	if !r.hasTexts && !r.hasGaps && !s.isSparse() {
		if done, err := r.readByOffset(ctx, s); done || err != nil {
			return err
		}
	}
	if !r.hasTexts {
		if done, err := r.readNaturals(ctx, s); done || err != nil {
			return err
		}
	}
	return r.readTexts(ctx, s)
}

// readByOffset reads only natural_id, since a row's offset determines its number unless the span has a gap.
func (r *pageReader) readByOffset(ctx context.Context, s span) (done bool, err error) {
	requested, first, allNatural := r.requested, s.first, true
	err = r.query(ctx, s, "natural_id", proto.Results{{Data: &r.naturals}}, func() {
		naturals, count := r.naturals, 0
		for ; count < len(requested) && int(requested[count]-first) < len(naturals); count++ {
			naturals[count] = naturals[requested[count]-first]
		}
		requested, first = requested[count:], first+uint32(len(naturals))
		allNatural = allNatural && r.addNaturals(naturals[:count])
	})
	r.hasGaps = first-1 != s.last
	return allNatural && !r.hasGaps, err
}

func (r *pageReader) readNaturals(ctx context.Context, s span) (done bool, err error) {
	requested, allNatural := r.requested, true
	err = r.query(ctx, s, "number, natural_id", proto.Results{{Data: &r.numbers}, {Data: &r.naturals}}, func() {
		selected := r.naturals[:0]
		for _, row := range r.selectRows(&requested) {
			selected = append(selected, r.naturals[row])
		}
		allNatural = allNatural && r.addNaturals(selected)
	})
	return allNatural, err
}

// addNaturals returns false if one of the ids is not a positive integer.
func (r *pageReader) addNaturals(ids []uint64) bool {
	if slices.Contains(ids, 0) {
		r.hasTexts = slices.Max(ids) == 0
		return false
	}
	r.page.Lines = appendLines(r.page.Lines, ids)
	r.page.Count += len(ids)
	return true
}

func (r *pageReader) readTexts(ctx context.Context, s span) error {
	page, requested := &r.page, r.requested
	return r.query(ctx, s, "number, id", proto.Results{{Data: &r.numbers}, {Data: &r.texts}}, func() {
		for _, row := range r.selectRows(&requested) {
			page.Lines = append(append(page.Lines, r.texts.RowBytes(int(row))...), '\n')
			page.ends = append(page.ends, len(page.Lines)-1)
		}
		page.Count = len(page.ends)
	})
}

// selectRows returns the indexes of the block's requested rows, overwriting r.numbers, and advances requested past
// them.
func (r *pageReader) selectRows(requested *proto.ColUInt32) []uint32 {
	rows, remaining := r.numbers[:0], *requested
	for row := 0; row < len(r.numbers) && len(remaining) > 0; {
		switch number := r.numbers[row]; {
		case number < remaining[0]:
			row++
		case number > remaining[0]:
			remaining = remaining[1:]
		default:
			rows, row, remaining = append(rows, uint32(row)), row+1, remaining[1:]
		}
	}
	*requested = remaining
	return rows
}

// query empties the page, and calls onBlock with each block of a span.
func (r *pageReader) query(ctx context.Context, s span, columns string, into proto.Results, onBlock func()) error {
	r.page = Page{Lines: r.page.Lines[:0], ends: r.page.ends[:0]}
	var params clickhouse.Params
	q := ch.Query{
		Result:   into,
		OnResult: func(context.Context, proto.Block) error { onBlock(); return nil },
		// Spans are read concurrently, and the output of several threads would have to be merged.
		Settings: []ch.Setting{ch.SettingInt("max_threads", 1), ch.SettingInt("use_query_condition_cache", 0)},
	}
	filter := "number in requested"
	if s.isSparse() {
		q.ExternalTable, q.ExternalData = "requested", []proto.InputColumn{{Name: "number", Data: r.requested}}
	} else {
		filter = fmt.Sprintf("number between %s and %s", params.Int(int64(s.first)), params.Int(int64(s.last)))
	}
	q.Body, q.Parameters = fmt.Sprintf("select %s from %s where %s order by number", columns, r.store.Table("client"), filter), params
	return r.store.Do(ctx, q)
}

// appendLines appends positive numbers in decimal, a line each. It makes eight
// digits at a time in one word, several times as fast as strconv.
func appendLines(to []byte, values []uint64) []byte {
	const longest, zeros = 21, 0x3030303030303030
	at := len(to)
	to = slices.Grow(to, len(values)*longest+8)
	to = to[:cap(to)]
	for _, value := range values {
		// The value in groups of eight digits, the highest last.
		groups, n := [3]uint64{value % 1e8}, 0
		for value >= 1e8 {
			value /= 1e8
			n++
			groups[n] = value % 1e8
		}
		digits := packEightDigits(groups[n])
		leading := bits.TrailingZeros64(digits) &^ 7
		binary.LittleEndian.PutUint64(to[at:], (digits|zeros)>>leading)
		for at += 8 - leading/8; n > 0; n, at = n-1, at+8 {
			binary.LittleEndian.PutUint64(to[at:], packEightDigits(groups[n-1])|zeros)
		}
		to[at] = '\n'
		at++
	}
	return to[:at]
}

// packEightDigits returns the digits of a number below 1e8, one a byte, the first in
// the lowest. Each step halves every lane, dividing by way of a multiplication.
func packEightDigits(n uint64) uint64 {
	n = n/1e4 | n%1e4<<32
	hundreds := n * 10486 >> 20 & 0x0000007f0000007f
	n = hundreds | (n-hundreds*100)<<16
	tens := n * 103 >> 10 & 0x000f000f000f000f
	return tens | (n-tens*10)<<8
}
