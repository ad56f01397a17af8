package query

import (
	"context"
	"slices"
	"time"
	"uuid"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/planner"
	"github.com/muster-engine/muster/bitmapworker/internal/resolver"
	"github.com/muster-engine/muster/bitmapworker/internal/scan"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// ScanType is the type of the task that computes a condition or a sequence in ClickHouse.
const ScanType = "audience.scan"

// maxRecordedParts bounds the part IDs in a scan's catalog entry. The clean-up retires the entry once one of them is gone.
const maxRecordedParts = 8

// ScanParams ask for the clients of one condition or sequence.
type ScanParams struct {
	Zone plan.Zone `json:"zone"`
	Node plan.Node `json:"node"`
	// Version has one element: the digest of the parts that the gather's snapshot has of what the node reads.
	Version  []string    `json:"version"`
	Volatile bool        `json:"volatile,omitempty"`
	LostIDs  []uuid.UUID `json:"lost,omitempty"`
}

func (p *ScanParams) getKey() string { return plan.Key(ScanType, p.Zone, p.Node, p.Version) }

func digestVersion(snapshot source.Snapshot, reads []plan.Read) []string {
	return []string{plan.Key(snapshot.ListPartIDs(reads))}
}

func (ev *evaluation) resolveScan(ctx context.Context, node plan.Node) (*resolvedSet, error) {
	reads := node.Reads()
	params := ScanParams{Zone: ev.Plan.Zone, Node: node, Version: digestVersion(ev.snapshot, reads), Volatile: ev.snapshot.GetVolatileReason(reads) != ""}
	found, err := ev.Resolver.Find(ctx, params.getKey())
	if err != nil {
		return nil, err
	}
	set := &resolvedSet{SetInput: planner.SetInput{Method: planner.ByScan}}
	if params.LostIDs = found[0].LostIDs; found[0].IsCached {
		set.Method = planner.ByCache
	}
	set.add(found[0], func() task.Parent { return resolver.NewParent(ScanType, params) })
	return set, nil
}

// Scan is the task that computes a condition or a sequence with one query.
func (e *Engine) Scan(ctx context.Context, t *task.Task, p *ScanParams) (*resolver.BuildResult, error) {
	defer e.Indexer.BeginScan()()
	started, reads := time.Now(), p.Node.Reads()
	// The last read is of the node's own source. The others are of its lookups and thresholds.
	own := reads[len(reads)-1:]
	var ownParts []string
	proof := &source.Proof{Zone: p.Zone, Reads: reads, AllowsMismatch: true, Matches: func(now source.Snapshot) bool {
		ownParts = now.ListPartIDs(own)
		return !p.Volatile && slices.Equal(digestVersion(now, reads), p.Version)
	}}
	clients, err := scan.Run(e.Snapshotter.WithProof(ctx, proof), e.Dictionary, p.Zone, &p.Node)
	if err != nil {
		return nil, err
	}

	// The scan saw the snapshot's data or newer. Either answers the gather, but only the same data may be cached.
	var entry setstore.Entry
	if proof.IsSatisfied() {
		entry = setstore.Entry{Set: setstore.Set{Key: p.getKey()}, SourceID: own[0].Source.ID, Parts: ownParts[max(len(ownParts)-maxRecordedParts, 0):]}
	} else {
		t.DoNotCache()
	}
	set, err := e.Sets.Put(ctx, entry, setstore.Bitmap{Clients: clients})
	if err != nil {
		return nil, err
	}
	result := resolver.NewBuildResult(p.getKey(), set, started)
	result.SourceChanged = !proof.IsSatisfied()
	return result, nil
}
