// Package setstore stores immutable sets that every runner can load: results, audience versions, list matches, contact
// hashes and sample hashes.
//
// A set is a row of audience.stored_set in Postgres and a few checksummed chunks in ClickHouse. The chunks are written
// first, and [Store.DeleteOrphanChunks] deletes those that have no row. A durable set is synced to disk. Any other can
// be recomputed, and is discarded if it is missing or corrupt. Decoded chunks are cached in a [memory.Budget].
package setstore

import (
	"context"
	"encoding"
	"fmt"
	"time"
	"uuid"

	"github.com/jackc/pgx/v5"
	"github.com/maypok86/otter/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/memory"
)

// Set is a stored set.
type Set struct {
	ID uuid.UUID `json:"id"`
	// Key is the digest of all that the content depends on. Without one, the set is found only by its ID.
	Key        string  `json:"key,omitempty"`
	Summary    Summary `json:"summary"`
	ChunkCount int     `json:"chunks"`
	Bytes      int64   `json:"bytes"`
	// Durable has ClickHouse sync the chunks, for a set that cannot be recomputed.
	Durable bool `json:"durable"`
}

// Positions returns those of all the set's chunks.
func (s *Set) Positions() []int {
	positions := make([]int, s.ChunkCount)
	for i := range positions {
		positions[i] = i
	}
	return positions
}

// Summary is what is known of a set without loading it.
type Summary struct {
	// BaseSetID is set if this set is stored as its XOR with that base set.
	BaseSetID uuid.UUID `json:"patches,omitzero"`
}

// Entry is a set that is about to be stored.
type Entry struct {
	Set

	// SourceID and Parts are the set's inputs. It expires when they are removed.
	SourceID int      `json:"source_id,omitempty"`
	Parts    []string `json:"parts,omitempty"`
	// SkipsCache keeps the chunks out of the cache, for a set of which few will be read.
	SkipsCache bool `json:"-"`
}

// Chunk is a decoded part of a set. It is shared, and never changed.
type Chunk interface {
	encoding.BinaryAppender
	// Size is about how many bytes of memory it takes.
	Size() int
}

// Store stores and loads sets. It is safe for concurrent use.
type Store struct {
	store    *clickhouse.Store
	setCache *otter.Cache[string, *Set]
	budget   *memory.Budget
}

type chunkKey struct {
	set      uuid.UUID
	position int
}

// New returns a Store that caches chunks in budget. With nil, it caches none.
func New(store *clickhouse.Store, budget *memory.Budget) *Store {
	if budget == nil {
		budget = memory.NewBudget(0)
	}
	return &Store{
		store: store,
		// An expired entry is read from Postgres again, which updates the set's time of last use.
		setCache: otter.Must(&otter.Options[string, *Set]{
			MaximumSize:      50_000,
			ExpiryCalculator: otter.ExpiryWriting[string, *Set](30 * time.Minute),
		}),
		budget: budget,
	}
}

// Close stops the cache's background work.
func (s *Store) Close() { s.setCache.StopAllGoroutines() }

// CachedBytes returns the memory that the budget's cache takes.
func (s *Store) CachedBytes() int64 { return s.budget.CachedBytes() }

func (s *Store) cacheChunk(key chunkKey, chunk Chunk) { s.budget.Put(key, chunk, int64(chunk.Size())) }

// Put stores a set, under a new ID, and returns it.
func (s *Store) Put(ctx context.Context, entry Entry, chunks ...Chunk) (*Set, error) {
	var err error
	entry.ID, entry.ChunkCount = uuid.NewV7(), len(chunks)
	if entry.Bytes, err = s.insertSet(ctx, &entry.Set, chunks); err != nil {
		return nil, fmt.Errorf("store a set: %w", err)
	}
	// If this fails, DeleteOrphanChunks deletes the chunks.
	if _, err := s.store.PG.Exec(ctx, "select audience.record_set($1)", entry); err != nil {
		return nil, fmt.Errorf("record a set: %w", err)
	}
	set := entry.Set
	for position, chunk := range chunks {
		if !entry.SkipsCache {
			s.cacheChunk(chunkKey{set.ID, position}, chunk)
		}
	}
	s.cacheSet(&set)
	return &set, nil
}

func (s *Store) cacheSet(set *Set) {
	s.setCache.Set(set.ID.String(), set)
	if set.Key != "" {
		s.setCache.Set(set.Key, set)
	}
}

// Find returns the set with each key, or nil where there is none.
func (s *Store) Find(ctx context.Context, keys ...string) ([]*Set, error) {
	found := make([]*Set, len(keys))
	var uncachedKeys []string
	for i, key := range keys {
		if found[i], _ = s.setCache.GetIfPresent(key); found[i] == nil {
			uncachedKeys = append(uncachedKeys, key)
		}
	}
	if len(uncachedKeys) == 0 {
		return found, nil
	}
	sets, err := s.querySets(ctx, uncachedKeys, nil)
	byKey := map[string]*Set{}
	for _, set := range sets {
		byKey[set.Key] = set
	}
	for i, key := range keys {
		if found[i] == nil {
			found[i] = byKey[key]
		}
	}
	return found, err
}

// Get returns the set with an ID, or a [*SetUnavailableError].
func (s *Store) Get(ctx context.Context, id uuid.UUID) (*Set, error) {
	if set, ok := s.setCache.GetIfPresent(id.String()); ok {
		return set, nil
	}
	sets, err := s.querySets(ctx, nil, []uuid.UUID{id})
	if err != nil {
		return nil, err
	}
	if len(sets) == 0 {
		return nil, &SetUnavailableError{id, "it has expired"}
	}
	return sets[0], nil
}

func (s *Store) querySets(ctx context.Context, keys []string, ids []uuid.UUID) ([]*Set, error) {
	rows, _ := s.store.PG.Query(ctx, "select id, coalesce(key, ''), summary, chunks, bytes, durable from audience.find_sets($1, $2)", keys, ids)
	sets, err := pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[Set])
	if err != nil {
		return nil, fmt.Errorf("find stored sets: %w", err)
	}
	for _, set := range sets {
		s.cacheSet(set)
	}
	return sets, nil
}

// SetUnavailableError reports that a set cannot be loaded. Its key no longer finds it, so the next request recomputes
// it.
type SetUnavailableError struct {
	ID     uuid.UUID
	Reason string
}

func (e *SetUnavailableError) Error() string {
	return fmt.Sprintf("stored set %s is unavailable: %s", e.ID, e.Reason)
}

// Discard retires a set, and returns a [*SetUnavailableError] on success.
func (s *Store) Discard(ctx context.Context, set *Set, reason string) error {
	if _, err := s.store.PG.Exec(ctx, "select audience.retire_set($1)", set.ID); err != nil {
		return fmt.Errorf("retire a set: %w", err)
	}
	s.setCache.Invalidate(set.ID.String())
	s.setCache.Invalidate(set.Key)
	return &SetUnavailableError{set.ID, reason}
}
