// Package planner turns a logical plan into a tree of [exec.Operator].
//
// [Plan] does no I/O. It is given a snapshot of the sources, the segments that this runner has, and the [Inputs] that
// have been resolved so far. It returns either the operators, or the [Missing] inputs: sets to look up, lookup values
// to read, new rows to index. The caller resolves those and plans again. Package query runs that loop.
//
// For each condition the planner chooses the index if segments cover the rows, or will after an inline build. Otherwise it
// chooses a scan in ClickHouse, records why in the condition's [Step], and asks for the segments to be built in the background.
package planner

import (
	"cmp"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// Request is everything that a physical plan depends on.
type Request struct {
	Plan     *plan.Plan
	Snapshot source.Snapshot
	Segments []*segment.Segment
	Inputs   *Inputs
	// MaxGroupedRows is [exec.Executor.MaxGroupedRows].
	MaxGroupedRows int64
}

// Result is a physical plan. Its operators are valid only if Missing is empty.
type Result struct {
	// Root and Report are the plan's sets of the same names, within Everybody.
	Root      exec.Operator
	Report    []exec.Operator
	Everybody exec.Operator
	// BreakdownRows and BreakdownColumn are the input of the plan's By. BreakdownRows is nil if it needs a scan.
	BreakdownRows   *exec.Rows
	BreakdownColumn segment.ColumnSpec

	// Steps has an entry for each node that has a path, in the rule's order.
	Steps   []*Step
	Missing Missing
	// BackgroundBuilds lists the segments whose absence caused a scan.
	BackgroundBuilds []SegmentRequest
	// UsedSegments holds the segments that the operators read.
	UsedSegments map[*segment.Segment]struct{}
}

// planner is the state of one call of [Plan].
type planner struct {
	Request
	result *Result
	// step is the entry of the node being planned.
	step *Step
}

// planResult is a set's operator, or what is missing to build it.
type planResult struct {
	operator exec.Operator
	missing  Missing
	// cost is a rough count of the passes over rows. Cheap operands run first.
	cost int
}

var emptySet = planResult{operator: exec.Empty}

func (r planResult) isComplete() bool { return r.missing.IsEmpty() }

func (r planResult) negateIf(isNegated bool) planResult {
	if isNegated && r.isComplete() {
		r.operator = exec.NewNot(r.operator)
	}
	return r
}

// Plan returns the physical plan for a request.
func Plan(request Request) *Result {
	p := &planner{Request: request, result: &Result{UsedSegments: map[*segment.Segment]struct{}{}}, step: new(Step)}
	everybody := planResult{operator: exec.NewAnd()}
	if p.Plan.Everybody != nil {
		everybody = p.planNode(p.Plan.Everybody)
		// Everybody is not part of the rule.
		p.result.Steps = nil
	}
	p.result.Everybody = everybody.operator

	planOutput := func(node *plan.Node) exec.Operator {
		output := p.planNode(node)
		if p.Plan.Everybody != nil {
			output = p.intersect(nil, []planResult{output, everybody})
		}
		p.result.Missing.add(output.missing)
		return output.operator
	}
	p.result.Root = planOutput(&p.Plan.Root)
	for i := range p.Plan.Report {
		p.result.Report = append(p.result.Report, planOutput(&p.Plan.Report[i]))
	}
	if p.Plan.By != nil {
		p.planBreakdown(p.Plan.By)
	}
	return p.result
}

func (p *planner) planNode(node *plan.Node) (result planResult) {
	parent := p.step
	p.step = &Step{Path: node.Path, Node: node}
	if node.Path != "" {
		p.result.Steps = append(p.result.Steps, p.step)
	}
	defer func() {
		p.step.Operator = result.operator
		parent.TaskMs += p.step.TaskMs
		p.step = parent
	}()

	switch {
	case node.Not != nil:
		p.step.Method = "not"
		return p.planNode(node.Not).negateIf(true)
	case node.All != nil:
		p.step.Method = "all"
		return p.planGroup(node, node.All, false)
	case node.Any != nil:
		p.step.Method = "any"
		return p.planGroup(node, node.Any, true)
	case node.Condition != nil:
		return p.planCondition(node.Condition)
	case node.Sequence != nil:
		return p.planSequence(node.Sequence)
	case node.List != nil:
		return p.useSet(SetRequest{Node: plan.Node{List: node.List}})
	case node.Stored != nil:
		return p.useSet(SetRequest{Node: plan.Node{Stored: node.Stored}})
	case node.Sample != nil:
		p.step.record(ByIndex, "")
		population := p.planNode(&node.Sample.Population)
		if !population.isComplete() {
			return population
		}
		return p.useSet(SetRequest{Node: plan.Node{Sample: node.Sample}, Population: population.operator})
	}
	return emptySet
}

// planGroup plans an all, or an any as the complement of the intersection of its operands' complements.
func (p *planner) planGroup(node *plan.Node, operands []plan.Node, isAny bool) planResult {
	if isAny && len(operands) == 0 {
		return emptySet
	}
	results := make([]planResult, len(operands))
	for i := range operands {
		results[i] = p.planNode(&operands[i]).negateIf(isAny)
	}
	return p.intersect(node, results).negateIf(isAny)
}

// intersect returns the intersection of operands. Before it lets a group wait for tasks, it asks whether the group's other
// operands have any client in common, since the tasks are needless if not. group is nil where that is not worth asking.
func (p *planner) intersect(group *plan.Node, operands []planResult) (result planResult) {
	slices.SortStableFunc(operands, func(a, b planResult) int { return cmp.Compare(a.cost, b.cost) })
	var complete []exec.Operator
	for _, operand := range operands {
		result.missing.add(operand.missing)
		if result.cost += operand.cost; operand.isComplete() {
			complete = append(complete, operand.operator)
		}
	}
	common := exec.NewAnd(complete...)
	isEmpty, isChecked := p.Inputs.IsEmpty[group]
	switch {
	case result.isComplete():
		result.operator = common
	case p.Plan.Explain:
		// An explanation has the size of every operand.
	case common == exec.Empty || isEmpty:
		return emptySet
	case group != nil && len(complete) > 0 && !isChecked && !result.missing.HasRequests():
		result.missing.Emptiness = append(result.missing.Emptiness, EmptinessRequest{Group: group, Operator: common})
	}
	return result
}

// useSet returns a set that is not computed from the index.
func (p *planner) useSet(request SetRequest) planResult {
	request.Key = plan.Key(request.Node)
	input, isResolved := p.Inputs.Sets[request.Key]
	if !isResolved {
		return planResult{missing: Missing{Sets: []SetRequest{request}}}
	}
	p.step.record(input.Method, cmp.Or(request.Reason, input.Reason))
	if p.step.TaskMs += input.TaskMs; input.IsPending {
		return planResult{missing: Missing{PendingSets: []string{request.Key}}}
	}
	operands := make([]exec.Operator, len(input.Bitmaps))
	for i, bitmap := range input.Bitmaps {
		operands[i] = exec.NewBitmap(bitmap)
	}
	return planResult{operator: exec.NewOr(operands...)}
}
