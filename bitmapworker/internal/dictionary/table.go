package dictionary

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"unsafe"
)

// table maps ids to numbers, by open addressing. A scan looks up every row that
// it reads, and a Go map would take several times the memory and the time.
//
// An id whose text is that of a 64-bit integer is stored as the integer, so
// integer columns need no formatting and still match the same ids in a text column.
type table struct {
	slots []slot
	texts []byte
	seed  maphash.Seed
	used  int64
	// runs, if it is not nil, holds most of the positive integers in place of slots.
	runs *runs
}

type slot struct {
	// word is an integer's bits, or a text's offset and length in table.texts.
	word uint64
	tag  uint32
	// numberPlusOne is the client's number plus one, so that zero marks a free slot.
	numberPlusOne uint32
}

// matchInteger returns the slot's numberPlusOne if it holds an integer's key, else zero, with no branch.
func (s *slot) matchInteger(k key) uint32 {
	_, same := bits.Sub64(s.word^k.word|uint64(s.tag^k.tag), 1, 0)
	return s.numberPlusOne & uint32(-same)
}

// The tags of integers. That of a text is odd, and is made from its hash.
const (
	tagNatural  = 0
	tagNegative = 2
	lengthBits  = 24
)

// key is an id that is ready to be looked up. A text's word is its hash.
type key struct {
	word uint64
	tag  uint32
}

// lineSlots is how many slots share a cache line. A search starts at the first of a line.
const lineSlots = 4

// getSlotCount leaves capacity for the dictionary to grow by a quarter.
func getSlotCount(clients int64) int64 { return (clients*3/2 + 1<<12) &^ (lineSlots - 1) }

func getTableBytes(clients int64) int64 { return getSlotCount(clients) * int64(unsafe.Sizeof(slot{})) }

func newTable(clients int64) *table {
	t := &table{slots: make([]slot, getSlotCount(clients)), seed: maphash.MakeSeed()}
	adviseHugePages(t.slots)
	return t
}

// newPackedTable has slots for only some of the clients, and expects the rest to come in runs.
func newPackedTable(clients, hashedCount int64) *table {
	t := newTable(hashedCount)
	t.runs = newRuns(clients)
	return t
}

func getPackedBytes(clients, hashedCount int64) int64 {
	return 4*getRunsCapacity(clients) + getTableBytes(hashedCount)
}

func (t *table) getMaxUsed() int64 { return int64(len(t.slots)) * 85 / 100 }

func (t *table) hasCapacityFor(clients int64) bool {
	if t.runs != nil {
		return clients <= int64(cap(t.runs.deltas))
	}
	return clients < t.getMaxUsed()
}

func (t *table) bytes() int64 {
	size := int64(len(t.slots))*int64(unsafe.Sizeof(slot{})) + int64(cap(t.texts))
	if t.runs != nil {
		size += t.runs.bytes()
	}
	return size
}

// growTexts ensures capacity for byteCount more bytes of text, and adds up to a quarter for later ids. It returns false
// if the table would exceed maxBytes, counting both the old and the new array.
func (t *table) growTexts(byteCount, maxBytes int64) bool {
	required, available := int64(len(t.texts))+byteCount, maxBytes-t.bytes()
	if required <= int64(cap(t.texts)) {
		return true
	}
	if required > available {
		return false
	}
	t.texts = append(make([]byte, 0, min(required+required/4, available)), t.texts...)
	return true
}

func (t *table) homeIndex(k key) int {
	high, low := bits.Mul64(k.word^0x2d358dccaa6c78a5, 0x8bb84b93962eacc9)
	position, _ := bits.Mul64((high^low)*0x9e3779b97f4a7c15, uint64(len(t.slots)))
	return int(position) &^ (lineSlots - 1)
}

// probe returns the id's slot, or the free one where it would go.
func (t *table) probe(index int, k key, ids *idColumn, row int) *slot {
	for ; ; index++ {
		if index == len(t.slots) {
			index = 0
		}
		s := &t.slots[index]
		if s.numberPlusOne == 0 {
			return s
		}
		if s.tag != k.tag {
			continue
		}
		if k.tag&1 == 0 {
			if s.word == k.word {
				return s
			}
		} else if bytes.Equal(t.texts[s.word>>lengthBits:][:s.word&(1<<lengthBits-1)], ids.texts.RowBytes(row)) {
			return s
		}
	}
}

// group is the number of ids whose slots are prefetched together.
const batchSize = 256

// batch is a group of ids with their home slots.
type batch struct {
	keys        [batchSize]key
	homeIndexes [batchSize]int
	// prefetchSink only keeps the compiler from dropping the reads that warm the cache.
	prefetchSink uint32
}

// prepare fills in the batch from a row on, and returns its size. It reads each
// home slot in a loop with no branch, so that the cache misses overlap.
func (t *table) prepare(b *batch, ids *idColumn, from int) int {
	size := min(batchSize, ids.rows()-from)
	keys := b.keys[:size]
	switch ids.typ {
	case "Int64":
		for i, id := range ids.signed[from:][:size] {
			keys[i] = newSignedKey(id)
		}
	case "UInt64":
		for i, id := range ids.unsigned[from:][:size] {
			keys[i] = key{id, tagNatural}
		}
	default:
		for i := range keys {
			keys[i] = t.newTextKey(ids.texts.RowBytes(from + i))
		}
	}
	for i, k := range keys {
		b.homeIndexes[i] = t.homeIndex(k)
	}
	var prefetchSink uint32
	for _, homeIndex := range b.homeIndexes[:size] {
		prefetchSink += t.slots[homeIndex].tag
	}
	b.prefetchSink = prefetchSink
	return size
}

// find writes the number of each id, or NoNumber.
func (t *table) find(ids *idColumn, numbers []uint32) {
	if t.runs != nil {
		t.findPacked(ids, numbers)
		return
	}
	b := new(batch)
	var missedRows [batchSize]uint8
	for from := 0; from < len(numbers); from += batchSize {
		missCount := 0
		for i := range t.prepare(b, ids, from) {
			// Nine integers in ten are in their home line. Testing all of it costs less than a branch misprediction.
			k, line := b.keys[i], (*[lineSlots]slot)(t.slots[b.homeIndexes[i]:])
			numberPlusOne := line[0].matchInteger(k) | line[1].matchInteger(k) | line[2].matchInteger(k) | line[3].matchInteger(k)
			numbers[from+i], missedRows[missCount%batchSize] = numberPlusOne-1, uint8(i)
			missCount += int((uint64(numberPlusOne)-1)>>63) | int(k.tag&1)
		}
		// Prefetch the next cache line of each missed row.
		for _, i := range missedRows[:missCount] {
			b.prefetchSink += t.slots[min(b.homeIndexes[i]+lineSlots, len(t.slots)-1)].tag
		}
		for _, i := range missedRows[:missCount] {
			numbers[from+int(i)] = t.probe(b.homeIndexes[i], b.keys[i], ids, from+int(i)).numberPlusOne - 1
		}
	}
}

// findPacked is find for a table that has runs.
func (t *table) findPacked(ids *idColumn, numbers []uint32) {
	positive := ids.unsigned
	if ids.typ != "UInt64" {
		positive = make([]uint64, len(numbers))
		for row := range positive {
			if k := t.getKey(ids, row); k.tag == tagNatural {
				positive[row] = k.word
			}
		}
	}
	for row := range numbers {
		numbers[row] = NoNumber
	}
	t.runs.find(positive, numbers)
	for row, number := range numbers {
		if number == NoNumber {
			k := t.getKey(ids, row)
			numbers[row] = t.probe(t.homeIndex(k), k, ids, row).numberPlusOne - 1
		}
	}
}

// add records the numbers of ids, and reports whether there were enough slots.
// A table that has runs must get its positive ids as UInt64, in the order of their numbers.
func (t *table) add(ids *idColumn, numbers []uint32) (ok bool) {
	if t.runs != nil && ids.typ == "UInt64" {
		evict := func(id uint64, number uint32) {
			k := key{id, tagNatural}
			t.put(t.homeIndex(k), k, nil, 0, number)
		}
		for row, id := range ids.unsigned {
			// Scans may be using the table, so a run must not be evicted into too few slots.
			if t.used+int64(t.runs.minRunLength) >= t.getMaxUsed() {
				return false
			}
			t.runs.add(id, numbers[row], evict)
		}
		return true
	}
	b := new(batch)
	for from := 0; from < len(numbers); from += batchSize {
		for i := range t.prepare(b, ids, from) {
			t.put(b.homeIndexes[i], b.keys[i], ids, from+i, numbers[from+i])
		}
	}
	return t.used < t.getMaxUsed()
}

func (t *table) put(homeIndex int, k key, ids *idColumn, row int, number uint32) {
	s := t.probe(homeIndex, k, ids, row)
	if s.numberPlusOne != 0 || t.used == t.getMaxUsed() {
		return
	}
	if k.tag&1 == 1 {
		text := ids.texts.RowBytes(row)
		k.word = uint64(len(t.texts))<<lengthBits | uint64(len(text))
		t.texts = append(t.texts, text...)
	}
	*s = slot{k.word, k.tag, number + 1}
	t.used++
}

func newSignedKey(id int64) key { return key{uint64(id), uint32(id>>63) & tagNegative} }

func (t *table) getKey(ids *idColumn, row int) key {
	switch ids.typ {
	case "Int64":
		return newSignedKey(ids.signed[row])
	case "UInt64":
		return key{ids.unsigned[row], tagNatural}
	}
	return t.newTextKey(ids.texts.RowBytes(row))
}

func (t *table) newTextKey(text []byte) key {
	digits, negative := bytes.CutPrefix(text, []byte{'-'})
	// "007" and "-0" are not how any integer prints.
	if value, ok := parseNatural(digits); ok && !negative {
		return key{value, tagNatural}
	} else if ok && value > 0 && value <= 1<<63 {
		return key{-value, tagNegative}
	}
	hash := maphash.Bytes(t.seed, text)
	return key{hash, uint32(hash) | 1}
}

// parseNatural is strconv.ParseUint without leading zeros, and without the
// error that it would allocate for each of millions of ids that are not numbers.
func parseNatural(digits []byte) (value uint64, ok bool) {
	if len(digits) == 0 || len(digits) > 20 || (digits[0] == '0' && len(digits) > 1) {
		return 0, false
	}
	for _, digit := range digits {
		if digit -= '0'; digit > 9 {
			return 0, false
		}
		value = value*10 + uint64(digit)
	}
	return value, len(digits) < 20 || string(digits) <= "18446744073709551615"
}
