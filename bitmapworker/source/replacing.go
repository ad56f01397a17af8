package source

import (
	"math"
	"slices"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// describeReplacing returns nil unless the table is itself a ReplacingMergeTree whose rows the index can compare.
func (d *tableDescription) describeReplacing(parts []plan.Part) *Replacing {
	engine, arguments := d.table.parseEngine()
	if !strings.HasSuffix(engine, "ReplacingMergeTree") || d.table.SortingKey == "" || CountRows(parts) > math.MaxUint32 {
		return nil
	}
	// The index compares hashes of the sorting key. A hash is ambiguous for nulls, and differs for floats that sort as
	// equal.
	for _, name := range listColumnTokens(d.table.SortingKey) {
		if c := d.findColumn(name); c != nil && (c.Kind == plan.Float || strings.Contains(c.Type, "Nullable")) {
			return nil
		}
	}
	// The arguments of a replicated table start with string literals.
	var columns [2]*plan.Column
	for i, name := range slices.DeleteFunc(arguments, func(argument string) bool { return argument == "" || argument[0] == '\'' }) {
		c := d.findColumn(unquote(name))
		if c == nil || i >= len(columns) {
			return nil
		}
		columns[i] = &plan.Column{Name: c.Name, Type: c.Type}
	}
	return &Replacing{Parts: parts, SortingKey: d.table.SortingKey, Version: columns[0], IsDeleted: columns[1]}
}
