// Package indexer builds and maintains a runner's segments.
//
// Segments are files on the runner, so each runner indexes for itself. There are three ways to a build, which share [Indexer.build]:
//
//   - inline: a gather reads the few rows that are not indexed, with [Indexer.BuildInline];
//   - in the background: [Indexer.Run] brings the sources that audience.list_index_work names, and those that a
//     gather had to scan, up to date, and deletes the segments that are obsolete;
//   - on request: [Indexer.Index] is the task of `muster index`.
package indexer

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/memory"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// maxColumns bounds the columns that a new segment inherits from the source's other segments.
const maxColumns = 96

// Config is what an [Indexer] works with.
type Config struct {
	Store       *clickhouse.Store
	Segments    *segment.Store
	Dictionary  *dictionary.Dictionary
	Snapshotter *source.Snapshotter
	Budget      *memory.Budget
	// RunnerName identifies this runner's rows in audience.index_status.
	RunnerName string
	Logger     *slog.Logger
}

// Indexer builds segments. It is safe for concurrent use.
type Indexer struct {
	Config

	// wake has an element if Run has work to do before its next poll.
	wake chan struct{}

	mu     sync.Mutex
	states map[int]*sourceState
	// activeScans counts the scans under way on this runner, and lastScan is when one last ended.
	activeScans int
	lastScan    time.Time

	// erasureMu guards checkedSegments: the IDs of the segments that hold no client of the first checkedPurgeCount erasures.
	erasureMu         sync.Mutex
	checkedPurgeCount int64
	checkedSegments   map[string]bool
}

// sourceState is what the indexer knows of one source. Indexer.mu guards the fields other than the locks.
type sourceState struct {
	// inlineLock and maintenanceLock let one caller at a time build, since the others would build the same.
	inlineLock, maintenanceLock *semaphore.Weighted
	// requests lists what gathers have had to scan for, since the last maintenance began.
	requests []request
	// isUsed is true if a gather has read the source since the last maintenance, and isChanged if it has built segments.
	isUsed, isChanged bool
}

// request is the columns that a gather needed in a window.
type request struct {
	window  plan.Window
	columns []segment.ColumnSpec
}

// New returns an Indexer, which builds in the background only while [Indexer.Run] is running.
func New(config Config) *Indexer {
	return &Indexer{Config: config, wake: make(chan struct{}, 1), states: map[int]*sourceState{}}
}

// updateState calls update with the state of a source, under the lock, and returns that state.
func (ix *Indexer) updateState(sourceID int, update func(*sourceState)) *sourceState {
	ix.mu.Lock()
	defer ix.mu.Unlock()
	state := ix.states[sourceID]
	if state == nil {
		state = &sourceState{inlineLock: semaphore.NewWeighted(1), maintenanceLock: semaphore.NewWeighted(1)}
		ix.states[sourceID] = state
	}
	update(state)
	return state
}

// AcquireSegments leases the segments of the sources that reads touch, and notes that those sources are in use.
func (ix *Indexer) AcquireSegments(reads []plan.Read) segment.Lease {
	isRead := map[int]bool{}
	for _, read := range reads {
		if !isRead[read.Source.ID] {
			isRead[read.Source.ID] = true
			ix.updateState(read.Source.ID, func(state *sourceState) { state.isUsed = true })
		}
	}
	return ix.Segments.Acquire(func(s *segment.Segment) bool { return isRead[s.SourceID] })
}

func (ix *Indexer) acquireSource(sourceID int) segment.Lease {
	return ix.Segments.Acquire(func(s *segment.Segment) bool { return s.SourceID == sourceID })
}

// RequestBuild has the rows of a source in window indexed in the background, with columns.
func (ix *Indexer) RequestBuild(sourceID int, window plan.Window, columns []segment.ColumnSpec) {
	ix.updateState(sourceID, func(state *sourceState) {
		index := slices.IndexFunc(state.requests, func(r request) bool { return slices.Equal(r.columns, columns) })
		if index >= 0 {
			state.requests[index].window = state.requests[index].window.Span(window)
		} else if len(state.requests) < maxColumns {
			state.requests = append(state.requests, request{window, columns})
		}
	})
	select {
	case ix.wake <- struct{}{}:
	default:
	}
}

// BuildInline indexes parts of a source, unless another gather just has. It returns [source.ErrSnapshotMismatch] if they are gone.
func (ix *Indexer) BuildInline(ctx context.Context, zone plan.Zone, src plan.Source, table source.Table, parts []plan.Part, columns []segment.ColumnSpec) error {
	lock := ix.updateState(src.ID, func(state *sourceState) { state.isChanged = true }).inlineLock
	if err := lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer lock.Release(1)
	target, err := ix.readTarget(ctx, src.ID)
	if err != nil {
		return err
	}
	// The gather's plan may have been compiled for an earlier state of the source.
	target.Zone, target.Source = zone, src

	lease := ix.acquireSource(src.ID)
	defer lease.Release()
	// Adding the other live parts lets a segment count that also has some of those.
	coverage := segment.FindCoverage(lease.Segments, target.getSourceKey(), table.ListIndexedParts(), source.SpanDays(parts), columns)
	isRequested := map[string]bool{}
	for _, part := range parts {
		isRequested[part.ID] = true
	}
	missing := slices.DeleteFunc(coverage.MissingParts, func(part plan.Part) bool { return !isRequested[part.ID] })
	for _, group := range groupParts(missing) {
		if err := ix.build(ctx, ix.newJob(target, table, group, lease.Segments, columns), (*segment.Writer).Commit); err != nil {
			return err
		}
	}
	return nil
}

// target is the result of audience.get_index_target: what the index of a source should hold.
type target struct {
	Zone   plan.Zone   `json:"zone"`
	Source plan.Source `json:"source"`
	// Columns are indexed before any rule asks for them. ContactColumns names those that never are.
	Columns        []plan.Column `json:"columns"`
	ContactColumns []string      `json:"contact_columns"`
	// IsEnabled is audience.settings.use_index. IsActive is true if a gather has read the source within keep_index, or it is that new.
	IsEnabled  bool  `json:"is_enabled"`
	IsActive   bool  `json:"is_active"`
	PurgeCount int64 `json:"purge_count"`
	// KeySalt keys the hashes of a ReplacingMergeTree's sorting keys.
	KeySalt [2]int64 `json:"key_salt"`
}

func (t *target) getSourceKey() string { return segment.NewSourceKey(t.Source, t.Zone) }

func (t *target) isContact(column segment.ColumnSpec) bool {
	return column.Encoding != segment.Internal && (slices.Contains(t.ContactColumns, column.Column.Name) ||
		column.Column.Key != "" && slices.Contains(t.ContactColumns, column.Column.Name+"."+column.Column.Key))
}

func (ix *Indexer) readTarget(ctx context.Context, sourceID int) (t *target, err error) {
	if err := ix.Store.PG.QueryRow(ctx, "select audience.get_index_target($1)", sourceID).Scan(&t); err != nil {
		return nil, fmt.Errorf("read what the index of source %d should hold: %w", sourceID, err)
	} else if t == nil {
		return nil, errSourceRemoved
	}
	return t, nil
}

// listDefaultColumns returns the columns that every segment of a table has, apart from those found to be unsupported.
func (ix *Indexer) listDefaultColumns(t *target, table source.Table, existing []*segment.Segment) (columns []segment.ColumnSpec) {
	for _, column := range t.Columns {
		columns = append(columns, segment.NewValueSpec(column))
		if kind := column.ValueType().Kind; kind == plan.Float {
			columns = append(columns, segment.ColumnSpec{Column: column, Encoding: segment.Float})
		} else if kind == plan.Time {
			// A rule that compares a time with a date reads the time's day.
			column.As = plan.AsDay
			columns = append(columns, segment.NewValueSpec(column))
		}
	}
	if table.Replacing != nil {
		columns = append(columns, segment.PositionColumn)
	}
	return ix.filterColumns(t, columns, existing)
}

// filterColumns removes the columns that are duplicates, contacts, unsupported, volatile or no longer in the table.
func (ix *Indexer) filterColumns(t *target, columns []segment.ColumnSpec, existing []*segment.Segment) (kept []segment.ColumnSpec) {
	sourceKey := t.getSourceKey()
	for _, column := range columns {
		isUnsupported := slices.ContainsFunc(existing, func(s *segment.Segment) bool {
			return s.SourceKey == sourceKey && s.GetUnsupportedReason(column) != ""
		})
		isStable := column.Encoding == segment.Internal || ix.Snapshotter.IsStableColumn(t.Source, column.Column)
		if isStable && !isUnsupported && !t.isContact(column) && !slices.Contains(kept, column) {
			kept = append(kept, column)
		}
	}
	return kept
}
