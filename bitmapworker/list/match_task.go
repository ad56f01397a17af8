package list

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/resolver"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// searchConcurrency is how many shards a match searches at once.
var searchConcurrency = min(runtime.GOMAXPROCS(0), 4)

// Match is the task that matches a list's entries with clients.
func (m *Matcher) Match(ctx context.Context, t *task.Task, p *MatchParams) (*resolver.BuildResult, error) {
	started := time.Now()
	if p.Contacts == nil {
		var clients setstore.Collector
		if err := p.Entries.ScanIDs(ctx, m.Store, m.Dictionary, &clients); err != nil {
			return nil, err
		}
		key := p.listKeys()[0]
		set, err := m.Sets.Put(ctx, setstore.Entry{Set: setstore.Set{Key: key}}, setstore.Bitmap{Clients: clients.Bitmap()})
		if err != nil {
			return nil, err
		}
		return resolver.NewBuildResult(key, set, started), nil
	}

	zone, err := m.readZone(ctx)
	if err != nil {
		return nil, err
	}
	result, err := m.matchPartGroups(ctx, t, zone, p)
	if errors.Is(err, source.ErrSnapshotMismatch) {
		t.DoNotCache()
		result, err = m.matchWholeSource(ctx, zone, p)
	}
	if err != nil {
		return nil, err
	}
	result.Ms = resolver.MillisecondsSince(started)
	return result, nil
}

// matchPartGroups stores a match for each part group. It returns [source.ErrSnapshotMismatch] if they cannot be read.
func (m *Matcher) matchPartGroups(ctx context.Context, t *task.Task, zone plan.Zone, p *MatchParams) (_ *resolver.BuildResult, err error) {
	if p.Volatile {
		return nil, source.ErrSnapshotMismatch
	}
	shards := make([][]Shard, len(p.PartGroups))
	for i, parts := range p.PartGroups {
		shards[i] = ListShards(*p.Contacts, parts)
	}
	var hashSets map[string]*setstore.Set
	if p.ScanReason == "" {
		if hashSets, err = m.findHashSets(ctx, t, slices.Concat(shards...), p.Entries.Form); err != nil {
			return nil, err
		}
	}
	probe, release, err := m.loadProbe(ctx, p.Entries)
	if err != nil {
		return nil, err
	}
	defer release()

	result := &resolver.BuildResult{Sets: map[string]uuid.UUID{}}
	for i, key := range p.listKeys() {
		chunks, err := m.searchShards(m.requireParts(ctx, zone, p.Contacts, p.PartGroups[i]), probe, p.Entries.Form, shards[i], hashSets)
		if _, isLost := errors.AsType[*setstore.SetUnavailableError](err); isLost {
			return nil, source.ErrSnapshotMismatch
		} else if err != nil {
			return nil, err
		}
		set, err := m.Sets.Put(ctx, setstore.Entry{Set: setstore.Set{Key: key}, SourceID: p.Contacts.Source.ID, Parts: source.ListPartIDs(p.PartGroups[i])}, chunks...)
		if err != nil {
			return nil, err
		}
		result.Sets[key] = set.ID
	}
	return result, nil
}

// matchWholeSource hashes the source as it is now. The one set answers for every part group, but only in this gather.
func (m *Matcher) matchWholeSource(ctx context.Context, zone plan.Zone, p *MatchParams) (*resolver.BuildResult, error) {
	shards, err := ShardWholeSource(ctx, m.Store, *p.Contacts)
	if err != nil {
		return nil, err
	}
	probe, release, err := m.loadProbe(ctx, p.Entries)
	if err != nil {
		return nil, err
	}
	defer release()
	chunks, err := m.searchShards(m.Snapshotter.WithLatestData(ctx, zone, p.Contacts.AppendReads(nil)), probe, p.Entries.Form, shards, nil)
	if err != nil {
		return nil, err
	}
	set, err := m.Sets.Put(ctx, setstore.Entry{}, chunks...)
	if err != nil {
		return nil, err
	}
	result := &resolver.BuildResult{Sets: map[string]uuid.UUID{}, SourceChanged: true}
	for _, key := range p.listKeys() {
		result.Sets[key] = set.ID
	}
	return result, nil
}

func (m *Matcher) loadProbe(ctx context.Context, entries Selection) (probe *Probe, release func(), err error) {
	const shardBytes = 48 << 20
	if release, err = m.Budget.Reserve(ctx, entries.Count*ProbeBytes+int64(searchConcurrency)*shardBytes); err != nil {
		return nil, nil, err
	}
	if probe, err = entries.Load(ctx, m.Store); err != nil {
		release()
	}
	return probe, release, err
}

// searchShards returns the chunks of a match with shards. It hashes those that have no entry in hashSets.
func (m *Matcher) searchShards(ctx context.Context, probe *Probe, form plan.Form, shards []Shard, hashSets map[string]*setstore.Set) ([]setstore.Chunk, error) {
	workerCount := min(searchConcurrency, len(shards))
	clients, rows := make([]*roaring.Bitmap, workerCount), make([]*roaring.Bitmap, workerCount)
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for worker := range workerCount {
		group.Go(func() error {
			hits := probe.NewHits()
			for i := int(next.Add(1)) - 1; i < len(shards); i = int(next.Add(1)) - 1 {
				if err := m.searchShard(ctx, hits, probe.Positions(), form, &shards[i], hashSets[shards[i].Key(form)]); err != nil {
					return err
				}
			}
			clients[worker], rows[worker] = hits.Finish()
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return []setstore.Chunk{setstore.Bitmap{Clients: roaring.FastOr(clients...)}, setstore.Bitmap{Clients: roaring.FastOr(rows...)}}, nil
}

func (m *Matcher) searchShard(ctx context.Context, hits *Hits, positions []int, form plan.Form, shard *Shard, hashSet *setstore.Set) error {
	if hashSet == nil {
		hashed, err := shard.Hash(ctx, m.Store, m.Dictionary, []plan.Form{form})
		if err != nil {
			return err
		}
		for _, position := range positions {
			hits.Search(position, hashed[0][position])
		}
		return nil
	}
	chunks, err := m.Sets.Load(ctx, hashSet, DecodeChunk, positions...)
	for i, chunk := range chunks {
		hits.Search(positions[i], chunk)
	}
	return err
}
