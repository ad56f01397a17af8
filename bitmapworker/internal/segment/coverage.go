package segment

import (
	"cmp"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// Coverage is the segments that hold a table's rows in a window, each row once.
type Coverage struct {
	Segments []*Segment
	// MissingParts are the parts in the window that none of Segments covers.
	MissingParts []plan.Part
	// Unsupported is set if a column could not be indexed in some segment of the source. The other fields are then empty.
	Unsupported *UnsupportedColumn
}

// FindCoverage chooses, from the segments with sourceKey that hold columns, those that cover the rows of parts in window.
//
// A segment is usable if each of its parts that reaches into window is still among parts. Its other parts may be gone,
// since the window excludes their rows. Where segments overlap, the one with the most rows and then columns is chosen.
func FindCoverage(segments []*Segment, sourceKey string, parts []plan.Part, window plan.Window, columns []ColumnSpec) (coverage Coverage) {
	isInWindow := func(part plan.Part) bool { return !part.Days.Intersect(window).IsEmpty() }
	isUncovered := map[string]bool{}
	for _, part := range parts {
		isUncovered[part.ID] = isInWindow(part)
	}
	candidates := slices.DeleteFunc(slices.Clone(segments), func(s *Segment) bool { return s.SourceKey != sourceKey })
	for _, s := range candidates {
		for _, column := range columns {
			if reason := s.GetUnsupportedReason(column); reason != "" {
				return Coverage{Unsupported: &UnsupportedColumn{column, reason}}
			}
		}
	}
	slices.SortFunc(candidates, func(a, b *Segment) int {
		return cmp.Or(cmp.Compare(b.partRowCount, a.partRowCount),
			cmp.Compare(len(b.Columns)+len(b.Unsupported), len(a.Columns)+len(a.Unsupported)), cmp.Compare(a.ID, b.ID))
	})
	for _, s := range candidates {
		if !slices.ContainsFunc(s.Parts, isInWindow) || slices.ContainsFunc(s.Parts, func(p plan.Part) bool { return isInWindow(p) && !isUncovered[p.ID] }) {
			continue
		}
		if slices.ContainsFunc(columns, func(column ColumnSpec) bool { return s.FindColumn(column) < 0 }) {
			continue
		}
		coverage.Segments = append(coverage.Segments, s)
		for _, part := range s.Parts {
			isUncovered[part.ID] = false
		}
	}
	for _, part := range parts {
		if isUncovered[part.ID] {
			coverage.MissingParts = append(coverage.MissingParts, part)
		}
	}
	return coverage
}
