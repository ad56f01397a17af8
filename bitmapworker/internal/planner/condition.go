package planner

import (
	"fmt"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
)

// MaxBreakdownValues is the most distinct values that a breakdown's column may have.
const MaxBreakdownValues = 2000

// planCondition plans a condition once, or with Each once for each month. Months that need a scan
// get one each, so that they run in parallel and are cached separately.
func (p *planner) planCondition(c *plan.Condition) (result planResult) {
	if c.Each == nil {
		return p.planSingleWindow(c)
	}
	operators := make([]exec.Operator, len(c.Each))
	for i, window := range c.Each {
		month := p.planSingleWindow(c.WithWindow(window))
		operators[i], result.cost = month.operator, result.cost+month.cost
		result.missing.add(month.missing)
	}
	if result.isComplete() {
		result.operator = exec.NewAtLeast(c.AtLeast, operators...)
	}
	return result
}

func (p *planner) planSingleWindow(c *plan.Condition) planResult {
	return p.chooseMethod(plan.Node{Condition: c}, c.HoldsWithoutRows, func(a *attempt) planResult {
		if c.IsPresence() {
			rows := a.resolveRows(c.Terms[0].Rows)
			return planResult{operator: exec.NewPresence(rows), cost: 1}.negateIf(c.HoldsWithoutRows)
		}
		arithmetic := c.ToArithmetic()
		measures := make([]*exec.Measure, len(arithmetic.Measures))
		for i, measure := range arithmetic.Measures {
			measures[i] = a.resolveMeasure(measure.Term)
		}
		if !a.isComplete() {
			return planResult{}
		}
		operator, isExact := exec.NewComparison(measures, arithmetic.Bounds)
		if c.Rank != nil {
			operator, isExact = exec.NewRank(measures, *c.Rank)
		}
		if !isExact {
			a.fallBack("its totals may not fit in 64 bits")
		}
		return planResult{operator: operator, cost: 2 * len(measures)}
	})
}

func (a *attempt) resolveMeasure(term plan.Term) *exec.Measure {
	measure := &exec.Measure{Aggregate: term.Aggregate}
	if term.Column == nil {
		measure.Rows = a.resolveRows(term.Rows)
		return measure
	}
	measure.Column = new(segment.NewValueSpec(*term.Column))
	measure.Rows = a.resolveRows(term.Rows, *measure.Column)
	if term.Aggregate == plan.Distinct {
		a.checkGroupable(&measure.Rows, measure.Column)
	}
	return measure
}

// checkGroupable falls back if grouping a block's rows by client would take too much memory.
// Grouping is not needed to tell apart a few values of column, which may be nil.
func (a *attempt) checkGroupable(rows *exec.Rows, column *segment.ColumnSpec) {
	if !a.isComplete() {
		return
	}
	rowCount := rows.CountMaxBlockRows()
	if rowCount > a.MaxGroupedRows && (column == nil || !rows.IsEnumerable(*column, exec.MaxBitValues)) {
		a.fallBack(FallbackReason(fmt.Sprintf("grouping %d rows by client would take more memory than the runner has", rowCount)))
	}
}

func (p *planner) planSequence(s *plan.Sequence) planResult {
	return p.chooseMethod(plan.Node{Sequence: s}, false, func(a *attempt) planResult {
		roleTests := s.Steps
		if s.Unless != nil {
			roleTests = append(roleTests[:len(s.Steps):len(s.Steps)], *s.Unless)
		}
		time := segment.NewValueSpec(*s.Rows.Source.Time)
		columns := []segment.ColumnSpec{time}
		for _, tests := range roleTests {
			columns = append(columns, listFilterColumns(tests)...)
		}
		rows := a.resolveRows(s.Rows, columns...)
		roles := make([]exec.Filter, len(roleTests))
		for i, tests := range roleTests {
			if roles[i] = a.compileFilter(tests, rows.Segments); i < len(s.Steps) && s.Until < s.Rows.Window.To {
				roles[i].Predicates = append(roles[i].Predicates, a.compileWindow(time, plan.Window{From: plan.Earliest, To: s.Until}))
			}
		}
		a.checkGroupable(&rows, nil)
		return planResult{operator: exec.NewSequence(s, rows, time, roles), cost: 4}
	})
}

func (p *planner) planBreakdown(by *plan.Grouping) {
	a, column := p.beginAttempt(by.Rows.AppendReads(nil, &by.Column)), segment.NewValueSpec(by.Column)
	rows := a.resolveRows(by.Rows, column)
	if a.checkGroupable(&rows, &column); a.isComplete() && !rows.IsEnumerable(column, MaxBreakdownValues) {
		a.fallBack("the column has too many values")
	}
	if a.reason == "" {
		p.result.BreakdownRows, p.result.BreakdownColumn = &rows, column
		p.result.Missing.add(a.missing)
	}
}

// attempt is the planning of one condition for the index. Its methods do nothing useful once it has fallen back.
type attempt struct {
	*planner
	missing Missing
	reason  FallbackReason
	// hasReadNewRows is true if this gather has built segments of a source that the condition reads.
	hasReadNewRows bool
}

func (p *planner) beginAttempt(reads []plan.Read) *attempt {
	if !p.Plan.UseIndex {
		return &attempt{planner: p, reason: "the index is turned off"}
	}
	return &attempt{planner: p, reason: FallbackReason(p.Snapshot.GetVolatileReason(reads))}
}

func (a *attempt) isComplete() bool { return a.reason == "" && a.missing.IsEmpty() }

// fallBack gives up on the index. The first reason is kept.
func (a *attempt) fallBack(reason FallbackReason) {
	if a.reason == "" {
		a.reason = reason
	}
}

// chooseMethod returns what planIndex makes of a condition or sequence, or a scan if that falls back.
// holdsWithoutRows is the outcome for a client with no row. A scan finds the clients whose outcome is the other one.
func (p *planner) chooseMethod(node plan.Node, holdsWithoutRows bool, planIndex func(*attempt) planResult) planResult {
	reads := node.Reads()
	if len(p.Snapshot.ListPartIDs(reads)) == 0 {
		p.step.record(ByEmptiness, "the table has no rows in those days")
		return emptySet.negateIf(holdsWithoutRows)
	}
	a := p.beginAttempt(reads)
	result := planIndex(a)
	switch {
	case a.reason != "":
		return p.useSet(SetRequest{Node: node, Reason: a.reason}).negateIf(holdsWithoutRows)
	case a.hasReadNewRows || len(a.missing.InlineBuilds) > 0:
		p.step.record(ByIndexAndScan, "some of its rows were not indexed yet")
	default:
		p.step.record(ByIndex, "")
	}
	if !a.missing.IsEmpty() {
		return planResult{missing: a.missing}
	}
	return result
}
