package planner

import (
	"fmt"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// A gather builds its missing segments if they have at most alwaysInlineRows rows, which takes about as long as
// starting a scan does. It also does if they have at most maxInlineRows rows and at most 1/inlineRatio of those that are indexed.
const (
	alwaysInlineRows = 1 << 15
	maxInlineRows    = 1 << 19
	inlineRatio      = 8
)

// resolveRows returns the index's rows for a selection, from segments that also hold columns.
func (a *attempt) resolveRows(rows plan.RowFilter, columns ...segment.ColumnSpec) exec.Rows {
	if a.fallBack(a.Inputs.Unavailable[rows.Source.Name]); a.reason != "" {
		return exec.Rows{}
	}
	table, hasWindow := a.Snapshot[rows.Source.Name], rows.Source.Time != nil && rows.Window != plan.Always
	columns = append(columns, listFilterColumns(rows.Where)...)
	if hasWindow {
		columns = append(columns, segment.NewValueSpec(*rows.Source.Time))
	}
	for _, column := range columns {
		if kind := column.Column.ValueType().Kind; kind == plan.Keyed || kind == plan.Other {
			a.fallBack(FallbackReason(fmt.Sprintf("column %q is of type %s", column.Column.Name, column.Column.Type)))
			return exec.Rows{}
		}
	}
	if table.Replacing != nil {
		columns = append(columns, segment.PositionColumn)
	}

	coverage := segment.FindCoverage(a.Segments, segment.NewSourceKey(rows.Source, a.Plan.Zone), table.ListIndexedParts(), rows.Window, columns)
	if coverage.Unsupported != nil {
		a.fallBack(FallbackReason(fmt.Sprintf("column %q is not indexed: %s", coverage.Unsupported.Column.Name, coverage.Unsupported.Reason)))
		return exec.Rows{}
	}
	for _, used := range coverage.Segments {
		a.result.UsedSegments[used] = struct{}{}
	}
	a.hasReadNewRows = a.hasReadNewRows || a.Inputs.IsBuiltInline[rows.Source.Name]
	if len(coverage.MissingParts) > 0 {
		request := SegmentRequest{Source: rows.Source, Window: rows.Window, Parts: coverage.MissingParts, Columns: columns}
		a.requestSegments(request, source.CountRows(table.ListPartsIn(rows.Window)))
		return exec.Rows{}
	}

	resolved := exec.Rows{Segments: coverage.Segments, Filter: a.compileFilter(rows.Where, coverage.Segments)}
	if hasWindow {
		resolved.Filter.Predicates = append(resolved.Filter.Predicates, a.compileWindow(segment.NewValueSpec(*rows.Source.Time), rows.Window))
	}
	reads := rows.AppendReads(nil, nil)
	resolved.FilterKey = plan.Key(rows.Where, rows.Window, a.Snapshot.ListPartIDs(reads[:len(reads)-1]))
	if table.Replacing != nil {
		request := DeletionRequest{Key: plan.Key(listIDs(coverage.Segments)), Source: rows.Source, Segments: coverage.Segments}
		if resolved.Deleted = a.Inputs.Deletions[request.Key]; resolved.Deleted == nil {
			a.missing.Deletions = append(a.missing.Deletions, request)
		}
	}
	return resolved
}

// requestSegments asks for an inline build, or else falls back and asks for a background one. totalRows includes the missing.
func (a *attempt) requestSegments(request SegmentRequest, totalRows int64) {
	missingRows := source.CountRows(request.Parts)
	if missingRows <= alwaysInlineRows || missingRows <= min(maxInlineRows, (totalRows-missingRows)/inlineRatio) {
		a.missing.InlineBuilds = append(a.missing.InlineBuilds, request)
		return
	}
	a.result.BackgroundBuilds = append(a.result.BackgroundBuilds, request)
	a.fallBack(FallbackReason(fmt.Sprintf("%d of its %d rows are not indexed yet", missingRows, totalRows)))
}

func listIDs(segments []*segment.Segment) []string {
	ids := make([]string, len(segments))
	for i, s := range segments {
		ids[i] = s.ID
	}
	return ids
}

// newTestSpec returns the column that a test reads.
func newTestSpec(test *plan.Predicate) segment.ColumnSpec {
	column := test.Column
	if test.ConvertsText() {
		column.As = ""
	}
	if test.Op == plan.IsNear || column.ValueType().Kind == plan.Float {
		return segment.ColumnSpec{Column: column, Encoding: segment.Float}
	}
	return segment.NewValueSpec(column)
}

func listFilterColumns(tests []plan.Predicate) (columns []segment.ColumnSpec) {
	for i := range tests {
		if columns = append(columns, newTestSpec(&tests[i])); tests[i].Near != nil {
			columns = append(columns, segment.ColumnSpec{Column: tests[i].Near.Longitude, Encoding: segment.Float})
		}
	}
	return slices.Compact(columns)
}
