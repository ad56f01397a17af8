package query

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// A snapshot lists every part that a plan reads, which may be thousands, so Postgres gets only its version: a digest.
// The runner that took the snapshot caches it. Another runner takes its own, which is the same unless the data has changed.
// A gather that has to wait for parents stores its snapshot as a set, since their results are keyed by its parts.

// snapshotKey is a key of the budget's cache: a snapshot's version.
type snapshotKey string

// TakeSnapshot returns the version of the data that a plan reads. Equal versions mean equal data.
func (e *Engine) TakeSnapshot(ctx context.Context, p *plan.Plan) (json.RawMessage, error) {
	_, version, err := e.takeSnapshot(ctx, p)
	return version, err
}

func (e *Engine) takeSnapshot(ctx context.Context, p *plan.Plan) (source.Snapshot, json.RawMessage, error) {
	snapshot, err := e.Snapshotter.TakeSnapshot(ctx, p.Zone, p.Reads())
	if err != nil {
		return nil, nil, err
	}
	const bytesPerPart = 128
	version, partCount := encodeVersion(snapshot), 0
	for _, table := range snapshot {
		partCount += len(table.ListIndexedParts())
	}
	e.Budget.Put(snapshotKey(version), snapshot, bytesPerPart*int64(partCount))
	return snapshot, version, nil
}

func encodeVersion(snapshot source.Snapshot) json.RawMessage {
	return json.RawMessage(`"` + plan.Key(snapshot) + `"`)
}

// takeNewerSnapshot returns the present snapshot for a gather, and notes if that is not the one of its version.
func (e *Engine) takeNewerSnapshot(ctx context.Context, gather *Gather) (source.Snapshot, error) {
	snapshot, version, err := e.takeSnapshot(ctx, gather.Plan)
	gather.ReadNewerData = gather.ReadNewerData || string(version) != string(gather.SnapshotVersion)
	return snapshot, err
}

// loadSnapshot returns the snapshot that an earlier attempt stored, or else that of the gather's version, or else a newer one.
func (e *Engine) loadSnapshot(ctx context.Context, gather *Gather) (source.Snapshot, error) {
	if gather.Resolver.HasParents {
		found, err := e.Sets.Find(ctx, gather.getStoredSnapshotKey())
		if err != nil {
			return nil, err
		}
		if found[0] != nil {
			chunks, err := e.Sets.Load(ctx, found[0], decodeSnapshot, 0)
			if _, isLost := errors.AsType[*setstore.SetUnavailableError](err); !isLost {
				gather.ReadNewerData = string(encodeVersion(chunks[0].Snapshot)) != string(gather.SnapshotVersion)
				return chunks[0].Snapshot, err
			}
		}
	}
	if snapshot, ok := e.Budget.Get[source.Snapshot](snapshotKey(gather.SnapshotVersion)); ok {
		return snapshot, nil
	}
	return e.takeNewerSnapshot(ctx, gather)
}

// getStoredSnapshotKey returns a key with the prefix by which audience.expire_sets knows a snapshot.
func (g *Gather) getStoredSnapshotKey() string {
	return "snapshot " + plan.Key(g.Resolver.ProcessID, g.SnapshotVersion)
}

// storeSnapshot keeps the snapshot for the gather's next attempt, unless an earlier one has.
func (ev *evaluation) storeSnapshot(ctx context.Context) error {
	key := ev.getStoredSnapshotKey()
	if ev.Resolver.HasParents {
		if found, err := ev.Sets.Find(ctx, key); err != nil || found[0] != nil {
			return err
		}
	}
	_, err := ev.Sets.Put(ctx, setstore.Entry{Set: setstore.Set{Key: key}}, snapshotChunk{ev.snapshot})
	return err
}

// snapshotChunk is a snapshot as the chunk of a set, in JSON.
type snapshotChunk struct{ source.Snapshot }

func (c snapshotChunk) AppendBinary(to []byte) ([]byte, error) {
	encoded, err := json.Marshal(c.Snapshot)
	return append(to, encoded...), err
}

func (c snapshotChunk) Size() int {
	encoded, _ := c.AppendBinary(nil)
	return len(encoded)
}

func decodeSnapshot(encoded []byte) (chunk snapshotChunk, _ error) {
	if err := json.Unmarshal(encoded, &chunk.Snapshot); err != nil {
		return chunk, fmt.Errorf("decode a snapshot: %w", err)
	}
	return chunk, nil
}
