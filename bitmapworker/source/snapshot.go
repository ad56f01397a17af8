package source

import (
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// Snapshot identifies the data that a plan reads, by source name. Equal snapshots imply equal data, so a snapshot
// serves as a version.
type Snapshot map[string]Table

// Table is the parts of one source that a plan reads.
type Table struct {
	Parts []plan.Part `json:"parts"`
	// VolatileReason is set if part IDs cannot identify the source's data. Parts then has one part with a random ID, so
	// that no result is reused.
	VolatileReason string `json:"volatile,omitempty"`
	// ReadMode is set if it differs from the mode that the plan was compiled for, as after a change of the table's
	// engine.
	ReadMode *plan.ReadMode `json:"read_mode,omitempty"`
	// Replacing is set if the index can deduplicate rows itself, without FINAL.
	Replacing *Replacing `json:"replacing,omitempty"`
}

// Replacing describes a ReplacingMergeTree whose parts can be read without FINAL.
type Replacing struct {
	// Parts are the table's physical parts. Their Days are not narrowed, since a row in any part may replace one in any
	// other.
	Parts []plan.Part `json:"parts"`
	// SortingKey is the SQL of the expressions that identify a row. Version and IsDeleted are the engine's optional columns.
	SortingKey string       `json:"sorting_key"`
	Version    *plan.Column `json:"version,omitempty"`
	IsDeleted  *plan.Column `json:"is_deleted,omitempty"`
}

// ListIndexedParts returns the parts that the index reads.
func (t Table) ListIndexedParts() []plan.Part {
	if t.Replacing != nil {
		return t.Replacing.Parts
	}
	return t.Parts
}

// ListPartsIn returns the parts that may have rows in a window.
func (t Table) ListPartsIn(window plan.Window) []plan.Part {
	return slices.DeleteFunc(slices.Clone(t.Parts), func(p plan.Part) bool { return p.Days.Intersect(window).IsEmpty() })
}

// HasParts reports whether the table still has some parts under the same names. A query
// for a part that has been merged away or renamed matches no row, and gives no error.
func (t Table) HasParts(parts []plan.Part) bool {
	liveNames := map[string]string{}
	for _, live := range slices.Concat(t.Parts, t.ListIndexedParts()) {
		liveNames[live.ID] = live.Name
	}
	return !slices.ContainsFunc(parts, func(part plan.Part) bool {
		name, isLive := liveNames[part.ID]
		return !isLive || name != part.Name
	})
}

// ListPartIDs returns the parts' IDs.
func ListPartIDs(parts []plan.Part) []string {
	ids := make([]string, len(parts))
	for i, part := range parts {
		ids[i] = part.ID
	}
	return ids
}

// ListPartNames returns the parts' names.
func ListPartNames(parts []plan.Part) []string {
	names := make([]string, len(parts))
	for i, part := range parts {
		names[i] = part.Name
	}
	return names
}

// SpanDays returns the smallest window that contains the Days of all parts. parts must not be empty.
func SpanDays(parts []plan.Part) plan.Window {
	span := parts[0].Days
	for _, part := range parts {
		span = span.Span(part.Days)
	}
	return span
}

// CountRows returns the total row count of parts.
func CountRows(parts []plan.Part) (rows int64) {
	for _, part := range parts {
		rows += part.Rows
	}
	return rows
}

// ListPartIDs returns the IDs of the parts that reads select.
func (s Snapshot) ListPartIDs(reads []plan.Read) []string {
	var ids []string
	for _, read := range reads {
		ids = append(ids, ListPartIDs(s[read.Source.Name].ListPartsIn(read.Window))...)
	}
	return ids
}

// GetVolatileReason returns the VolatileReason of the first volatile source of reads, or "" if there is none.
func (s Snapshot) GetVolatileReason(reads []plan.Read) string {
	for _, read := range reads {
		if reason := s[read.Source.Name].VolatileReason; reason != "" {
			return reason
		}
	}
	return ""
}
