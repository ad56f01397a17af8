package list

import (
	"context"
	"encoding/binary"
	"math/bits"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
)

// Probe is a hash table of the digests in a [Selection]. It is immutable once loaded.
type Probe [partitionCount]partition

// partition holds the entries whose digests share a first byte. Its tables are small enough to stay in the CPU cache
// while one chunk of the index is searched.
type partition struct {
	words []uint64
	rows  []uint32

	// filter is a blocked Bloom filter with two bits per entry, and a false positive rate of about 0.5%.
	filter []uint64
	// slots is an open-addressing table. A slot holds 1 plus the index of the first entry with a word, or 0 if it is
	// empty.
	slots []uint32
	// firstEntries holds, for each entry, the first with the same word.
	firstEntries []uint32
}

// ProbeBytes is about how much memory a [Probe] takes for each entry.
const ProbeBytes = 48

// Load reads a selection of hashes.
func (s Selection) Load(ctx context.Context, st *clickhouse.Store) (*Probe, error) {
	var (
		params  clickhouse.Params
		rows    proto.ColUInt32
		digests proto.ColFixedStr16
		found   int64
		probe   = newProbe(s.Count)
	)
	text := "select row, digest" + s.buildFromClause(st, &params)
	err := st.Do(ctx, ch.Query{
		Body: text, Parameters: params, Result: proto.Results{{Data: &rows}, {Data: &digests}},
		OnResult: func(context.Context, proto.Block) error {
			for i, row := range rows {
				probe.add(&digests[i], row)
			}
			found += int64(len(rows))
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	return probe.buildTables(), s.checkEntryCount(found)
}

func newProbe(entries int64) *Probe {
	probe, capacity := new(Probe), entries/partitionCount*9/8
	for i := range probe {
		probe[i].words, probe[i].rows = make([]uint64, 0, capacity), make([]uint32, 0, capacity)
	}
	return probe
}

func (p *Probe) add(digest *Digest, row uint32) {
	index, word := splitDigest(digest)
	p[index].words, p[index].rows = append(p[index].words, word), append(p[index].rows, row)
}

func (p *Probe) buildTables() *Probe {
	for i := range p {
		part := &p[i]
		size := 1 << bits.Len(uint(len(part.words)*3/2))
		part.filter, part.slots, part.firstEntries = make([]uint64, (size+3)/4), make([]uint32, size), make([]uint32, len(part.words))
		for entry, word := range part.words {
			part.filter[word&uint64(len(part.filter)-1)] |= getFilterBits(word)
			slot := part.findSlot(word)
			if *slot == 0 {
				*slot = uint32(entry) + 1
			}
			part.firstEntries[entry] = *slot - 1
		}
	}
	return p
}

func getFilterBits(word uint64) uint64 { return 1<<(word>>58) | 1<<(word>>52&63) }

// getHomeSlot returns the first slot to try for word. It mixes the bits, since uploaded hashes need not be uniform.
func (p *partition) getHomeSlot(word uint64) uint64 {
	high, low := bits.Mul64(word, 0x9e3779b97f4a7c15)
	return (high ^ low>>32) & uint64(len(p.slots)-1)
}

// findSlot returns the slot that holds word, or the empty slot in which to insert it.
func (p *partition) findSlot(word uint64) *uint32 {
	for index := p.getHomeSlot(word); ; index = (index + 1) & uint64(len(p.slots)-1) {
		if slot := &p.slots[index]; *slot == 0 || p.words[*slot-1] == word {
			return slot
		}
	}
}

// Positions returns the indexes of the non-empty partitions, which are the chunks of a HashSet that can match.
func (p *Probe) Positions() []int {
	var positions []int
	for i := range p {
		if len(p[i].words) > 0 {
			positions = append(positions, i)
		}
	}
	return positions
}

// Hits accumulates the matches of a [Probe]. It is not safe for concurrent use.
type Hits struct {
	probe     *Probe
	clients   setstore.Collector
	isMatched [partitionCount][]bool

	candidates []record
	// prefetchSink keeps the compiler from eliminating the prefetching reads in Search.
	prefetchSink uint64
}

type record struct {
	word   uint64
	client uint32
}

// NewHits returns Hits that are empty.
func (p *Probe) NewHits() *Hits {
	hits := &Hits{probe: p}
	for i := range p {
		hits.isMatched[i] = make([]bool, len(p[i].words))
	}
	return hits
}

// Search matches the records of chunk, which is at index position of its HashSet.
func (h *Hits) Search(position int, chunk Chunk) {
	part := &h.probe[position]
	filter, candidates := part.filter, h.candidates[:0]
	for ; len(chunk) >= recordSize; chunk = chunk[recordSize:] {
		word := binary.LittleEndian.Uint64(chunk)
		if mask := getFilterBits(word); filter[word&uint64(len(filter)-1)]&mask == mask {
			candidates = append(candidates, record{word, binary.LittleEndian.Uint32(chunk[8:])})
		}
	}
	// These reads do not depend on each other, so their cache misses overlap.
	var prefetched uint64
	for _, r := range candidates {
		prefetched += part.words[max(part.slots[part.getHomeSlot(r.word)], 1)-1]
	}
	for _, r := range candidates {
		if entry := *part.findSlot(r.word); entry != 0 {
			h.isMatched[position][entry-1] = true
			h.clients.AddOne(r.client)
		}
	}
	h.candidates, h.prefetchSink = candidates, prefetched
}

// Finish returns the matched clients and the matched rows of the list.
func (h *Hits) Finish() (clients, rows *roaring.Bitmap) {
	var matchedRows setstore.Collector
	for i := range h.probe {
		for entry, first := range h.probe[i].firstEntries {
			if h.isMatched[i][first] {
				matchedRows.AddOne(h.probe[i].rows[entry])
			}
		}
	}
	return h.clients.Bitmap(), matchedRows.Bitmap()
}
