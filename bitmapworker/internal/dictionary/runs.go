package dictionary

import (
	"math"
	"slices"
)

// runs stores positive ids in 4 bytes each, where a table's slots would take 24.
//
// Clients that are numbered in bulk are numbered in the order of their ids. In such a run an id's index determines its
// number, so no number is stored. A lookup is a binary search, which is fastest for ascending ids.
type runs struct {
	all []run
	// deltas holds each id minus the first id of its block.
	deltas []uint32
	// minRunLength is how many ids a run must have to be kept once it has ended.
	minRunLength int
}

// run is a sequence of ascending ids whose numbers are consecutive, except for gaps of fewer than idsPerBlock.
type run struct {
	number uint32
	last   uint64
	// Each block has a first id and a start index in deltas. starts ends with the end of the last.
	firstIDs []uint64
	starts   []uint32
}

const (
	idsPerBlock = 128
	// maxRuns bounds the searches for one id.
	maxRuns = 64
)

// getRunsCapacity leaves capacity for the dictionary to grow by a sixteenth.
func getRunsCapacity(clients int64) int64 { return clients + clients/16 + 1<<12 }

func newRuns(clients int64) *runs {
	return &runs{deltas: make([]uint32, 0, getRunsCapacity(clients)), minRunLength: int(clients / maxRuns)}
}

func (r *runs) bytes() int64 {
	size := 4 * cap(r.deltas)
	for _, run := range r.all {
		size += 8*cap(run.firstIDs) + 4*cap(run.starts)
	}
	return int64(size)
}

func (r *run) size() int { return int(r.starts[len(r.firstIDs)] - r.starts[0]) }

func (r *run) end() uint32 { return r.number + uint32(r.size()) }

// add takes ids in the order of their numbers. It passes to evict those of a run
// that turns out too short, and evict must keep the first number that it gets for an id.
func (r *runs) add(id uint64, number uint32, evict func(id uint64, number uint32)) {
	var current *run
	if len(r.all) > 0 {
		current = &r.all[len(r.all)-1]
	}
	if current == nil || id <= current.last || number-current.end() >= idsPerBlock {
		if current != nil && current.size() < r.minRunLength {
			r.evictLastRun(evict)
		}
		r.all = append(r.all, run{number: number, starts: []uint32{uint32(len(r.deltas))}})
		current = &r.all[len(r.all)-1]
	}
	// The id also fills the entries of any erased clients just before it. A search finds the last entry.
	for current.last = id; current.end() <= number; {
		blockCount := len(current.firstIDs)
		if blockCount == 0 || id-current.firstIDs[blockCount-1] > math.MaxUint32 || current.starts[blockCount]-current.starts[blockCount-1] == idsPerBlock {
			current.firstIDs, current.starts, blockCount = append(current.firstIDs, id), append(current.starts, current.starts[blockCount]), blockCount+1
		}
		r.deltas = append(r.deltas, uint32(id-current.firstIDs[blockCount-1]))
		current.starts[blockCount]++
	}
}

func (r *runs) evictLastRun(evict func(id uint64, number uint32)) {
	lastRun := r.all[len(r.all)-1]
	for block, first := range slices.Backward(lastRun.firstIDs) {
		for index, delta := range slices.Backward(r.deltas[lastRun.starts[block]:lastRun.starts[block+1]]) {
			evict(first+uint64(delta), lastRun.number+lastRun.starts[block]-lastRun.starts[0]+uint32(index))
		}
	}
	r.all, r.deltas = r.all[:len(r.all)-1], r.deltas[:lastRun.starts[0]]
}

// find fills in the numbers that are still NoNumber. An id of zero stands for one that is not positive.
func (r *runs) find(ids []uint64, numbers []uint32) {
	for _, run := range r.all {
		block := 0
		for row, id := range ids {
			if numbers[row] != NoNumber || id < run.firstIDs[0] || id > run.last {
				continue
			}
			block = run.findBlock(id, block)
			if delta := id - run.firstIDs[block]; delta <= math.MaxUint32 {
				if index, found := searchDeltas(r.deltas[run.starts[block]:run.starts[block+1]], uint32(delta)); found {
					numbers[row] = run.number + run.starts[block] - run.starts[0] + uint32(index)
				}
			}
		}
	}
}

// findBlock returns the last block that starts at or before id. It first checks the blocks from previous on.
func (r *run) findBlock(id uint64, previous int) int {
	const near = 8
	for block := previous; block < previous+near && r.firstIDs[block] <= id; block++ {
		if block+1 == len(r.firstIDs) || id < r.firstIDs[block+1] {
			return block
		}
	}
	block, found := slices.BinarySearch(r.firstIDs, id)
	if !found {
		block--
	}
	return block
}

// searchDeltas is slices.BinarySearch without its branches, half of which would be mispredicted.
func searchDeltas(deltas []uint32, delta uint32) (index int, found bool) {
	for size := len(deltas); size > 1; size -= size / 2 {
		index += size / 2 &^ int((int64(delta)-int64(deltas[index+size/2]))>>63)
	}
	return index, deltas[index] == delta
}
