package plan

// Sample selects clients of a set by their sample hashes: a hash of Salt and the client's id.
type Sample struct {
	Salt string `json:"salt"`
	// Population is a subset of [Plan.Everybody].
	Population Node `json:"of"`
	// Size selects that many clients with the lowest hashes. If it is zero, the clients are those whose hash is in the
	// buckets [From, To) out of [SplitBuckets].
	Size uint64 `json:"size,omitempty"`
	From uint64 `json:"from,omitempty"`
	To   uint64 `json:"to,omitempty"`
}

// SplitBuckets is the number of equal ranges into which a split divides the hashes.
const SplitBuckets = 10_000

// Grouping is a column by whose values a plan's members are counted.
type Grouping struct {
	Rows   RowFilter `json:"rows"`
	Column Column    `json:"column"`
}
