package planner

import (
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// Inputs holds the answers to the requests of earlier calls of [Plan] with the same plan and snapshot.
type Inputs struct {
	// Sets is by [SetRequest.Key], Values by [ValuesRequest.Key], and Deletions by [DeletionRequest.Key].
	Sets      map[string]SetInput
	Values    map[string][]string
	Deletions map[string][]*roaring.Bitmap
	// IsEmpty is by [EmptinessRequest.Group].
	IsEmpty map[*plan.Node]bool
	// IsBuiltInline is true, by source name, once a [SegmentRequest] has been answered.
	IsBuiltInline map[string]bool
	// Unavailable says, by source name, why the index cannot serve a source in this gather.
	Unavailable map[string]FallbackReason
}

// NewInputs returns Inputs with no answers.
func NewInputs() *Inputs {
	return &Inputs{
		Sets: map[string]SetInput{}, Values: map[string][]string{}, Deletions: map[string][]*roaring.Bitmap{},
		IsEmpty: map[*plan.Node]bool{}, IsBuiltInline: map[string]bool{}, Unavailable: map[string]FallbackReason{},
	}
}

// Missing lists the unresolved inputs of a plan. The same request may be listed several times.
type Missing struct {
	Sets         []SetRequest
	Values       []ValuesRequest
	InlineBuilds []SegmentRequest
	Deletions    []DeletionRequest
	Emptiness    []EmptinessRequest
	// PendingSets holds the keys of the sets that tasks have yet to compute.
	PendingSets []string
}

// HasRequests reports whether there is something that the caller can resolve without a task.
func (m *Missing) HasRequests() bool {
	return len(m.Sets)+len(m.Values)+len(m.InlineBuilds)+len(m.Deletions)+len(m.Emptiness) > 0
}

// IsEmpty reports whether nothing is missing.
func (m *Missing) IsEmpty() bool { return !m.HasRequests() && len(m.PendingSets) == 0 }

func (m *Missing) add(other Missing) {
	m.Sets, m.Values = append(m.Sets, other.Sets...), append(m.Values, other.Values...)
	m.InlineBuilds, m.Deletions = append(m.InlineBuilds, other.InlineBuilds...), append(m.Deletions, other.Deletions...)
	m.Emptiness, m.PendingSets = append(m.Emptiness, other.Emptiness...), append(m.PendingSets, other.PendingSets...)
}

// SetRequest asks for the clients of a list, a stored set, a split or sample, or the scan of a condition or sequence.
type SetRequest struct {
	Key  string
	Node plan.Node
	// Reason says why a condition or sequence is scanned.
	Reason FallbackReason
	// Population is the set that a split or sample picks from.
	Population exec.Operator
}

// SetInput answers a [SetRequest].
type SetInput struct {
	// Bitmaps have the clients as their union, unless IsPending says that a task has yet to compute them.
	Bitmaps   []*roaring.Bitmap
	IsPending bool

	Method Method
	Reason FallbackReason
	// TaskMs is the time that this gather's tasks took to compute the set.
	TaskMs float64
}

// ValuesRequest asks ClickHouse for the texts of a lookup, or else for those of Candidates that satisfy Test.
// The latter keeps the meaning of case folding and of dates in text the same as in a scan.
type ValuesRequest struct {
	Key    string
	Lookup *plan.Lookup
	// Test is not negated, and has no lookup.
	Test plan.Predicate
	// ListCandidates returns the distinct values that the test's column has in the index.
	ListCandidates func() ([]string, error)
}

// SegmentRequest asks for segments that hold at least Columns of Parts, which are those of a source in Window that have none.
type SegmentRequest struct {
	Source  plan.Source
	Window  plan.Window
	Parts   []plan.Part
	Columns []segment.ColumnSpec
}

// DeletionRequest asks for the deletion vector of each of Segments, which together cover a ReplacingMergeTree.
type DeletionRequest struct {
	Key      string
	Source   plan.Source
	Segments []*segment.Segment
}

// EmptinessRequest asks whether Operator, the intersection of the computed operands of Group, has no client.
type EmptinessRequest struct {
	Group    *plan.Node
	Operator exec.Operator
}
