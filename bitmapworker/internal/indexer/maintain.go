package indexer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/source"
)

const (
	// maxSnapshotRetries is how many times maintenance starts over because merges have replaced the parts that it was reading.
	maxSnapshotRetries = 4
	// Once a source has more than maxSmallSegments segments of under smallSegmentRows rows, their parts are regrouped.
	maxSmallSegments = 16
	smallSegmentRows = maxGroupRows / 8
)

// Status is the state of a source's index on this runner. It is the result of [Indexer.Index], and a row of audience.index_status.
type Status struct {
	SegmentCount int   `json:"pieces"`
	Bytes        int64 `json:"bytes"`
	TotalRows    int64 `json:"total_rows"`
	IndexedRows  int64 `json:"indexed_rows"`
	// Note says why the source has no index, or why it is incomplete.
	Note string `json:"note,omitempty"`
}

// maintenance is one run of [Indexer.maintain].
type maintenance struct {
	*Indexer
	*target
	table    source.Table
	requests []request
	isUsed   bool
	// beforeBuild is called before each segment is built.
	beforeBuild func(context.Context) error
}

// maintain brings the index of a source up to date: it deletes the obsolete segments, and builds the missing ones for the default
// columns and the gathers' requests. It returns [source.ErrSnapshotMismatch] if merges kept it from finishing.
// With isForced it does so even for a source that has not been used for keep_index.
func (ix *Indexer) maintain(ctx context.Context, sourceID int, isForced bool, beforeBuild func(context.Context) error) (status Status, err error) {
	lock := ix.updateState(sourceID, func(*sourceState) {}).maintenanceLock
	if err := lock.Acquire(ctx, 1); err != nil {
		return Status{}, err
	}
	defer lock.Release(1)
	m := &maintenance{Indexer: ix, beforeBuild: beforeBuild}
	ix.updateState(sourceID, func(state *sourceState) {
		m.requests, m.isUsed = state.requests, state.isUsed || isForced
		state.requests, state.isUsed, state.isChanged = nil, false, false
	})
	for retryCount := 0; ; retryCount++ {
		if m.target, err = ix.readTarget(ctx, sourceID); err != nil {
			return Status{}, err
		}
		if status, err = m.run(ctx); !errors.Is(err, source.ErrSnapshotMismatch) || retryCount == maxSnapshotRetries {
			break
		}
	}
	if err != nil {
		status.Note = err.Error()
	}
	return status, errors.Join(err, m.report(ctx, status))
}

func (m *maintenance) run(ctx context.Context) (Status, error) {
	removeAll := func(note string) (Status, error) {
		m.Segments.Remove(func(s *segment.Segment) bool { return s.SourceID == m.Source.ID })
		return Status{Note: note}, nil
	}
	if !m.IsEnabled {
		return Status{Note: "the index is turned off"}, nil
	} else if !m.IsActive && !m.isUsed {
		return removeAll("no rule has read the source for keep_index")
	}
	// A segment that is built after the snapshot may have newer parts, so only the earlier ones can be judged by it.
	earlier := m.acquireSource(m.Source.ID)
	snapshot, err := m.Snapshotter.TakeSnapshot(ctx, m.Zone, plan.RowFilter{Source: m.Source, Window: plan.Always}.AppendReads(nil, nil))
	snapshot.CorrectSource(&m.Source)
	if m.table = snapshot[m.Source.Name]; err == nil && m.table.VolatileReason == "" {
		m.removeObsolete(earlier.Segments)
	}
	if earlier.Release(); err != nil {
		return Status{}, err
	} else if m.table.VolatileReason != "" {
		return removeAll(m.table.VolatileReason)
	}

	var errs []error
	for _, r := range append(slices.Clip(m.requests), request{window: plan.Always}) {
		errs = append(errs, m.buildMissing(ctx, r))
	}
	lease := m.acquireSource(m.Source.ID)
	defer lease.Release()
	status, coverage := m.getStatus(lease.Segments)
	if err := errors.Join(errs...); err != nil {
		return status, err
	}
	if m.table.Replacing != nil && len(coverage.MissingParts) == 0 {
		_, err = m.FindDeletions(ctx, coverage.Segments, math.MaxInt64)
	}
	return status, err
}

// findCoverage returns the coverage of a request. One without columns stands for the default columns.
func (m *maintenance) findCoverage(segments []*segment.Segment, r request) segment.Coverage {
	if r.columns == nil {
		r.columns = m.listDefaultColumns(m.target, m.table, segments)
	}
	return segment.FindCoverage(segments, m.getSourceKey(), m.table.ListIndexedParts(), r.window, r.columns)
}

// buildMissing builds the missing segments of a request, the latest days first. It goes on past parts that are gone.
func (m *maintenance) buildMissing(ctx context.Context, r request) (mismatch error) {
	attempted := map[string]bool{}
	for {
		// Each build may find a column to be unsupported, and gathers may have built some parts meanwhile.
		lease := m.acquireSource(m.Source.ID)
		missing := slices.DeleteFunc(m.findCoverage(lease.Segments, r).MissingParts, func(part plan.Part) bool { return attempted[part.ID] })
		groups := groupParts(append(missing, m.listPartsToRegroup(lease.Segments, missing, attempted)...))
		if len(groups) == 0 {
			lease.Release()
			return mismatch
		}
		status, _ := m.getStatus(lease.Segments)
		j := m.newJob(m.target, m.table, groups[len(groups)-1], lease.Segments, r.columns)
		lease.Release()
		for _, part := range j.metadata.Parts {
			attempted[part.ID] = true
		}

		err := errors.Join(m.report(ctx, status), m.beforeBuild(ctx))
		if err == nil {
			err = m.build(ctx, j, (*segment.Writer).Commit)
		}
		if errors.Is(err, source.ErrSnapshotMismatch) {
			mismatch = err
		} else if err != nil {
			return err
		}
	}
}

// listPartsToRegroup returns the live parts of the small segments, if inline builds have left too many of those.
func (m *maintenance) listPartsToRegroup(segments []*segment.Segment, missing []plan.Part, attempted map[string]bool) (parts []plan.Part) {
	isSmall, smallCount := map[string]bool{}, 0
	for _, s := range m.findCoverage(segments, request{window: plan.Always}).Segments {
		if s.CountPartRows() < smallSegmentRows && len(s.Parts) < maxGroupParts/2 && s.Parts[0].Name != "" {
			smallCount++
			for _, part := range s.Parts {
				isSmall[part.ID] = !attempted[part.ID] && !slices.Contains(missing, part)
			}
		}
	}
	if smallCount <= maxSmallSegments {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(m.table.ListIndexedParts()), func(part plan.Part) bool { return !isSmall[part.ID] })
}

// removeObsolete deletes those of candidates that hold a contact column, or that no gather would choose for their own columns.
func (m *maintenance) removeObsolete(candidates []*segment.Segment) {
	coverageByColumns, isObsolete := map[string]segment.Coverage{}, map[*segment.Segment]bool{}
	for _, s := range candidates {
		columns := slices.DeleteFunc(slices.Clone(s.Columns), func(column segment.ColumnSpec) bool {
			return slices.ContainsFunc(candidates, func(other *segment.Segment) bool { return other.GetUnsupportedReason(column) != "" })
		})
		key := plan.Key(columns)
		coverage, ok := coverageByColumns[key]
		if !ok {
			coverage = segment.FindCoverage(candidates, m.getSourceKey(), m.table.ListIndexedParts(), plan.Always, columns)
			coverageByColumns[key] = coverage
		}
		isObsolete[s] = !slices.Contains(coverage.Segments, s) || slices.ContainsFunc(s.Columns, m.isContact)
	}
	m.Segments.Remove(func(s *segment.Segment) bool { return isObsolete[s] })
}

func (m *maintenance) getStatus(segments []*segment.Segment) (Status, segment.Coverage) {
	coverage := m.findCoverage(segments, request{window: plan.Always})
	status := Status{SegmentCount: len(coverage.Segments), TotalRows: source.CountRows(m.table.ListIndexedParts())}
	status.IndexedRows = status.TotalRows - source.CountRows(coverage.MissingParts)
	for _, s := range coverage.Segments {
		status.Bytes += s.Bytes()
	}
	return status, coverage
}

func (m *maintenance) report(ctx context.Context, status Status) error {
	_, err := m.Store.PG.Exec(ctx, "select audience.record_index_status($1, $2, $3, $4, $5)",
		m.Source.ID, m.Source.Generation, m.RunnerName, status, m.isUsed)
	if err != nil {
		return fmt.Errorf("record the status of the index of source %q: %w", m.Source.Name, err)
	}
	return nil
}
