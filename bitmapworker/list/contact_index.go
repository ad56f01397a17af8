package list

import (
	"context"
	"errors"
	"time"
	"uuid"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/resolver"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// The contact index is a stored set of sorted hashes for each shard of a source's contacts and each hash function.

// HashType is the type of the task that adds a shard to the contact index.
const HashType = "audience.hash_contacts"

// maxIndexAttempts bounds the retries of IndexContacts on a table whose parts keep changing.
const maxIndexAttempts = 4

// HashParams ask for a shard's sets of the contact index.
type HashParams struct {
	Shard   Shard       `json:"shard"`
	Forms   []plan.Form `json:"forms"`
	LostIDs []uuid.UUID `json:"lost,omitempty"`
}

// readZone returns the zone that gathers use. Snapshots taken in it have the same part groups as theirs.
func (m *Matcher) readZone(ctx context.Context) (zone plan.Zone, err error) {
	err = m.Store.PG.QueryRow(ctx, "select to_jsonb(time_zone) from audience.settings").Scan(&zone)
	return zone, err
}

// requireParts returns a context in which a read of contacts fails with [source.ErrSnapshotMismatch] unless its server has parts.
func (m *Matcher) requireParts(ctx context.Context, zone plan.Zone, contacts *plan.Contacts, parts []plan.Part) context.Context {
	return m.Snapshotter.WithProof(ctx, &source.Proof{Zone: zone, Reads: contacts.AppendReads(nil), Matches: func(now source.Snapshot) bool {
		table := now[contacts.Source.Name]
		// A read of parts that have no names returns the whole table.
		return table.HasParts(parts) && (parts[0].Name != "" || len(table.Parts) == len(parts))
	}})
}

// findHashSets returns the shards' sets of the contact index by key, or a [*task.WaitError] for those that are missing.
func (m *Matcher) findHashSets(ctx context.Context, t *task.Task, shards []Shard, forms ...plan.Form) (map[string]*setstore.Set, error) {
	r, err := resolver.New(ctx, m.Sets, t.ProcessID, t.Inputs)
	if err != nil {
		return nil, err
	} else if r.SourceChanged {
		return nil, source.ErrSnapshotMismatch
	}
	hashSets := map[string]*setstore.Set{}
	var parents []task.Parent
	for _, shard := range shards {
		missing := HashParams{Shard: shard}
		for _, form := range forms {
			key := shard.Key(form)
			found, err := r.Find(ctx, key)
			if err != nil {
				return nil, err
			}
			if hashSets[key] = found[0].Set; found[0].Set == nil {
				missing.Forms, missing.LostIDs = append(missing.Forms, form), append(missing.LostIDs, found[0].LostIDs...)
			}
		}
		if missing.Forms != nil {
			parents = append(parents, resolver.NewParent(HashType, missing))
		}
	}
	if parents != nil {
		return nil, &task.WaitError{Parents: parents}
	}
	return hashSets, nil
}

// HashContacts is the task that adds a shard to the contact index.
func (m *Matcher) HashContacts(ctx context.Context, t *task.Task, p *HashParams) (*resolver.BuildResult, error) {
	started := time.Now()
	release, err := m.Budget.Reserve(ctx, p.Shard.EstimateBytes(len(p.Forms)))
	if err != nil {
		return nil, err
	}
	defer release()
	zone, err := m.readZone(ctx)
	if err != nil {
		return nil, err
	}
	hashed, err := p.Shard.Hash(m.requireParts(ctx, zone, &p.Shard.Contacts, p.Shard.Parts), m.Store, m.Dictionary, p.Forms)
	if errors.Is(err, source.ErrSnapshotMismatch) {
		t.DoNotCache()
		return &resolver.BuildResult{SourceChanged: true}, nil
	} else if err != nil {
		return nil, err
	}

	result := &resolver.BuildResult{Sets: map[string]uuid.UUID{}}
	for i, form := range p.Forms {
		var chunks []setstore.Chunk
		for _, chunk := range hashed[i] {
			chunks = append(chunks, chunk)
		}
		entry := setstore.Entry{Set: setstore.Set{Key: p.Shard.Key(form)}, SourceID: p.Shard.Contacts.Source.ID, Parts: source.ListPartIDs(p.Shard.Parts)}
		// The forms after the first are stored for later matches, and stay out of the cache until one needs them.
		entry.SkipsCache = i > 0
		set, err := m.Sets.Put(ctx, entry, chunks...)
		if err != nil {
			return nil, err
		}
		result.Sets[entry.Key] = set.ID
	}
	result.Ms = resolver.MillisecondsSince(started)
	return result, nil
}

// ContactIndexStatus is the result of [Matcher.IndexContacts].
type ContactIndexStatus struct {
	SetCount int   `json:"pieces"`
	Bytes    int64 `json:"bytes"`
	// Note says why the contacts are not indexed, if they are not.
	Note string `json:"note,omitempty"`
}

// IndexContacts is the task that brings a source's contact index up to date.
func (m *Matcher) IndexContacts(ctx context.Context, t *task.Task, contacts *plan.Contacts) (status ContactIndexStatus, _ error) {
	zone, err := m.readZone(ctx)
	if err != nil {
		return status, err
	}
	snapshot, err := m.Snapshotter.TakeSnapshot(ctx, zone, contacts.AppendReads(nil))
	snapshot.CorrectSource(&contacts.Source)
	table := snapshot[contacts.Source.Name]
	if err != nil || table.VolatileReason != "" {
		return ContactIndexStatus{Note: table.VolatileReason}, err
	}
	var shards []Shard
	for _, parts := range groupParts(table.Parts) {
		shards = append(shards, ListShards(*contacts, parts)...)
	}
	hashSets, err := m.findHashSets(ctx, t, shards, plan.HashForms...)
	if _, isWaiting := errors.AsType[*task.WaitError](err); errors.Is(err, source.ErrSnapshotMismatch) || isWaiting && t.Attempt > maxIndexAttempts {
		return ContactIndexStatus{Note: "the table changed while it was being indexed"}, nil
	}
	for _, set := range hashSets {
		status.SetCount, status.Bytes = status.SetCount+1, status.Bytes+set.Bytes
	}
	return status, err
}
