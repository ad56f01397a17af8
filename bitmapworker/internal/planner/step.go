package planner

import (
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// Method is how a set is computed, as explain shows it.
type Method string

// The methods of conditions, sequences, lists and samples.
const (
	ByEmptiness    Method = "empty"
	ByCache        Method = "cache"
	ByIndex        Method = "index"
	ByIndexAndScan Method = "index plus scan"
	ByScan         Method = "scan"
)

var methodsByCost = []Method{ByEmptiness, ByCache, ByIndex, ByIndexAndScan, ByScan}

// FallbackReason says why a faster method does not apply. It is empty if one does.
type FallbackReason string

// Step is how one node of a rule is computed.
type Step struct {
	Path   string
	Method Method
	Reason FallbackReason
	// TaskMs is the sum of the times of the tasks that computed the node's inputs.
	TaskMs float64

	Node *plan.Node
	// Operator is nil while an input is missing.
	Operator exec.Operator
}

// record sets the step's method. Of several, as for the months of a condition, the most expensive is kept.
func (s *Step) record(method Method, reason FallbackReason) {
	if slices.Index(methodsByCost, method) > slices.Index(methodsByCost, s.Method) {
		s.Method, s.Reason = method, reason
	}
}
