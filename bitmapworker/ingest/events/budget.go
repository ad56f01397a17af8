package events

import "sync/atomic"

// A memoryBudget limits memory, in bytes, without blocking. A reservation also counts against parent, if set.
type memoryBudget struct {
	limit  int64
	used   atomic.Int64
	parent *memoryBudget
}

// tryReserve reserves size bytes and reports whether they fit within the limit. A negative size releases bytes.
func (b *memoryBudget) tryReserve(size int64) bool {
	if b.used.Add(size) > b.limit && size > 0 || b.parent != nil && !b.parent.tryReserve(size) {
		b.used.Add(-size)
		return false
	}
	return true
}

func (b *memoryBudget) available() int64 { return b.limit - b.used.Load() }
