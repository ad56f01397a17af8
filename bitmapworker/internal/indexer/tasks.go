package indexer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// Params name the source of an index or verify task.
type Params struct {
	Rows plan.RowFilter `json:"rows"`
}

// Index is the task that brings a source's index up to date on the runner that claims it. The others follow by themselves.
func (ix *Indexer) Index(ctx context.Context, _ *task.Task, p *Params) (Status, error) {
	status, err := ix.maintain(ctx, p.Rows.Source.ID, true, func(context.Context) error { return nil })
	if err == nil {
		err = ix.preloadDictionary(ctx)
	}
	switch missingRows := status.TotalRows - status.IndexedRows; {
	case errors.Is(err, source.ErrSnapshotMismatch) && missingRows <= maxGroupRows:
		// The table is being written to. Gathers read so few new rows themselves.
		status.Note = ""
		return status, nil
	case errors.Is(err, source.ErrSnapshotMismatch):
		return status, fmt.Errorf("%d of the %d rows of source %q are not indexed, because their parts kept changing while they were read",
			missingRows, status.TotalRows, p.Rows.Source.Name)
	case errors.Is(err, segment.ErrFull):
		return status, failure.NewPermanentError("%d of the %d rows of source %q are not indexed: %w", missingRows, status.TotalRows, p.Rows.Source.Name, err)
	}
	return status, err
}

// Verify is the task that reads the parts of each of a source's segments again, and compares the two. If any
// differ, it discards the source's index on every runner and fails. It returns how many segments it compared.
func (ix *Indexer) Verify(ctx context.Context, _ *task.Task, p *Params) (comparedCount int, _ error) {
	// The index task may have run on another runner.
	if _, err := ix.Index(ctx, nil, p); err != nil {
		return 0, err
	}
	t, err := ix.readTarget(ctx, p.Rows.Source.ID)
	if err != nil {
		return 0, err
	}
	lease := ix.acquireSource(t.Source.ID)
	defer lease.Release()
	snapshot, err := ix.Snapshotter.TakeSnapshot(ctx, t.Zone, plan.RowFilter{Source: t.Source, Window: plan.Always}.AppendReads(nil, nil))
	if err != nil {
		return 0, err
	}
	snapshot.CorrectSource(&t.Source)
	table, differentCount := snapshot[t.Source.Name], 0
	for _, s := range lease.Segments {
		isEqual, err := ix.compareWithTable(ctx, t, table, s)
		if errors.Is(err, source.ErrSnapshotMismatch) {
			continue
		} else if err != nil && !errors.Is(err, segment.ErrDamaged) {
			return 0, err
		}
		if comparedCount++; !isEqual {
			differentCount++
		}
	}
	if differentCount == 0 {
		return comparedCount, nil
	}
	// Cached answers may have come from those segments.
	if _, err := ix.Store.PG.Exec(ctx, "select audience.discard_index($1)", t.Source.ID); err != nil {
		return 0, fmt.Errorf("discard the index: %w", err)
	}
	return 0, failure.NewPermanentError("%d of the %d segments of source %q did not match the table; its index is discarded, and will be built again",
		differentCount, comparedCount, t.Source.Name)
}

// compareWithTable returns [source.ErrSnapshotMismatch] for a segment whose parts the table no longer has.
func (ix *Indexer) compareWithTable(ctx context.Context, t *target, table source.Table, s *segment.Segment) (isEqual bool, _ error) {
	j, live := job{target: t, metadata: s.Metadata, replacing: table.Replacing, mayEvict: true}, table.ListIndexedParts()
	// A mutation renames the parts that it does not change.
	j.metadata.Parts = slices.Clone(s.Parts)
	for i, part := range s.Parts {
		index := slices.IndexFunc(live, func(p plan.Part) bool { return p.ID == part.ID })
		if index < 0 || s.SourceKey != t.getSourceKey() {
			return false, source.ErrSnapshotMismatch
		}
		j.metadata.Parts[i] = live[index]
	}
	// A column that has become volatile or a contact since is not compared: no rule reads it from the index.
	stable := slices.DeleteFunc(ix.filterColumns(t, s.Columns, nil), func(c segment.ColumnSpec) bool { return s.FindColumn(c) < 0 })
	if j.metadata.Columns = stable; s.IsSorted && !slices.Contains(stable, s.Columns[0]) {
		j.metadata.IsSorted = false
	}
	storedDigest, err := s.ComputeDigest(stable)
	if err != nil {
		return false, err
	}
	err = ix.build(ctx, j, func(writer *segment.Writer) error {
		digest, err := writer.ComputeDigest(stable)
		isEqual = digest == storedDigest
		return err
	})
	return isEqual, err
}
