package events

import "github.com/parquet-go/parquet-go/bloom"

const (
	// At 8 bytes per key, a full layer has a false positive rate of about 1e-6. A false positive costs a query.
	bytesPerKey       = 8
	firstLayerBytes   = 512 << 10
	layerGrowthFactor = 8
	// A layer with saturationFactor times its capacity has a false positive rate of about 50%.
	saturationFactor = 20
)

// A bloomFilter is a scalable Bloom filter. It adds layers until its budget is exhausted, after which its false
// positive rate rises. It has no false negatives.
type bloomFilter struct {
	budget *memoryBudget
	layers []bloom.SplitBlockFilter
	// keyCount is the number of keys in the last layer.
	keyCount int64
	// isOutOfMemory is set if there was no memory for even one layer.
	isOutOfMemory bool
}

func getLayerBytes(layer bloom.SplitBlockFilter) int64 { return int64(len(layer)) * bloom.BlockSize }

func (f *bloomFilter) reset() {
	for _, layer := range f.layers {
		f.budget.tryReserve(-getLayerBytes(layer))
	}
	*f = bloomFilter{budget: f.budget}
}

func (f *bloomFilter) capacity() int64 {
	if len(f.layers) == 0 {
		return 0
	}
	return getLayerBytes(f.layers[len(f.layers)-1]) / bytesPerKey
}

// isSaturated reports whether the filter is no longer selective. mayContain is then always true, and adding keys is
// unnecessary.
func (f *bloomFilter) isSaturated() bool {
	return f.isOutOfMemory || f.keyCount > saturationFactor*f.capacity()
}

func (f *bloomFilter) add(hashes []uint64) {
	if len(hashes) == 0 {
		return
	}
	if f.keyCount+int64(len(hashes)) > f.capacity() {
		f.grow(int64(len(hashes)))
	}
	if f.isOutOfMemory = len(f.layers) == 0; f.isOutOfMemory {
		return
	}
	last := f.layers[len(f.layers)-1]
	for _, hash := range hashes {
		if !last.Check(hash) { // A merged part repeats keys that were already added.
			last.Insert(hash)
			f.keyCount++
		}
	}
}

// grow adds a layer, unless it would be no larger than the last. It leaves 1/4 of the available budget to other
// sources.
func (f *bloomFilter) grow(incomingKeyCount int64) {
	last := f.capacity() * bytesPerKey
	blocks := min(max(last*layerGrowthFactor, firstLayerBytes, incomingKeyCount*bytesPerKey), f.budget.available()*3/4) / bloom.BlockSize
	if size := blocks * bloom.BlockSize; size > last && f.budget.tryReserve(size) {
		f.layers, f.keyCount = append(f.layers, make(bloom.SplitBlockFilter, blocks)), 0
	}
}

func (f *bloomFilter) mayContain(hash uint64) bool {
	for _, layer := range f.layers {
		if layer.Check(hash) {
			return true
		}
	}
	return f.isSaturated()
}
