package exec

import (
	"context"
	"fmt"
	"math/bits"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/internal/sequence"
)

// NewSequence returns the clients whose rows satisfy a sequence. roles has the filter of each step, and then that of Unless.
func NewSequence(definition *plan.Sequence, rows Rows, time segment.ColumnSpec, roles []Filter) Operator {
	return &sequenceOperator{definition: definition, rows: rows, time: time, roles: roles}
}

type sequenceOperator struct {
	leaf
	definition *plan.Sequence
	rows       Rows
	time       segment.ColumnSpec
	roles      []Filter
	scans      []*groupScan
}

func (s *sequenceOperator) String() string {
	return fmt.Sprintf("sequence of %d steps (%s)", len(s.definition.Steps), &s.rows)
}

func (s *sequenceOperator) prepare(ctx context.Context, x *Execution) (err error) {
	s.scans, err = x.bind(ctx, &s.rows, &s.time, s.roles...)
	return err
}

func (s *sequenceOperator) filter(w *worker, block int, selection *bitset.Block) {
	grouping := w.beginGrouping()
	roleMasks := make([][batchSize / 64]uint64, len(s.roles))
	for _, scan := range s.scans {
		scan.forEachBatch(w, block, func(b *batch) {
			roles := selectRowsWithRoles(scan, b, roleMasks, &grouping.roles)
			grouping.add(selection, b.getOffsets(scan.group), b.getWidened(scan.column, scan.column.Base), roles)
		})
	}
	*selection = bitset.Block{}
	matcher := sequence.NewMatcher(s.definition)
	for offset, rows := range grouping.byClient() {
		var roles uint64
		for _, row := range rows {
			roles |= row.tag >> 16
		}
		if !matcher.MayMatch(roles) {
			continue
		}
		sortByValue(rows)
		for _, row := range rows {
			matcher.AddRow(row.value, row.tag>>16)
		}
		if matcher.FinishClient() {
			selection.Set(offset)
		}
	}
}

// selectRowsWithRoles narrows b to the rows that have a role, and returns the roles of each of those.
func selectRowsWithRoles(scan *groupScan, b *batch, roleMasks [][batchSize / 64]uint64, roles *[batchSize]uint64) []uint64 {
	wordCount := (b.end - b.start + 63) / 64
	for role := range roleMasks {
		scan.steps[role].match(b, roleMasks[role][:wordCount])
	}
	count := 0
	for i := range wordCount {
		var selected uint64
		for role := range roleMasks {
			selected |= roleMasks[role][i]
		}
		if b.mask != nil {
			selected &= b.mask[i]
		}
		for b.maskBuffer[i] = selected; selected != 0; selected &= selected - 1 {
			bit, rowRoles := bits.TrailingZeros64(selected), uint64(0)
			for role := range roleMasks {
				rowRoles |= roleMasks[role][i] >> bit & 1 << role
			}
			roles[count] = rowRoles
			count++
		}
	}
	b.mask = b.maskBuffer[:wordCount]
	return roles[:count]
}
