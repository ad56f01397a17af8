package exec

import (
	"context"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
)

// NewPresence returns the clients that have at least one of rows.
func NewPresence(rows Rows) Operator { return &presence{rows: rows} }

type presence struct {
	leaf
	rows   Rows
	rollup rollup
}

func (p *presence) String() string { return "presence (" + p.rows.String() + ")" }

func (p *presence) prepare(ctx context.Context, x *Execution) error {
	scans, err := x.bind(ctx, &p.rows, nil)
	// A bit for each client is small enough to keep even for a filter that may never be repeated.
	p.rollup = x.newRollup("presence "+p.rows.FilterKey, scans, presenceRollupCost, true)
	return err
}

func (p *presence) filter(w *worker, block int, selection *bitset.Block) {
	present := w.acquireBlock()
	defer w.releaseBlock(present)
	if *present = (bitset.Block{}); len(p.rollup.covered) > 0 {
		*present = *p.rollup.getBlock(block, func() (*bitset.Block, int64) {
			computed := new(bitset.Block)
			markScans(w, block, p.rollup.covered, computed)
			return computed, bitset.BlockBytes
		})
	}
	markScans(w, block, p.rollup.uncovered, present)
	selection.And(present)
}

func markScans(w *worker, block int, scans []*groupScan, present *bitset.Block) {
	for _, scan := range scans {
		scan.forEachBatch(w, block, func(b *batch) { markPresent(present, scan.group.Offsets()[b.start:b.end], b.mask) })
	}
}
