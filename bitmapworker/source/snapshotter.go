package source

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/maypok86/otter/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// Snapshotter takes snapshots of sources. It caches each table's description until its definition changes, and each
// part's date range by part ID. It is safe for concurrent use.
type Snapshotter struct {
	// Validate, if set, is called with each snapshot before TakeSnapshot returns it. If it returns false, the snapshot is taken again.
	Validate func(ctx context.Context, reads []plan.Read, snapshot Snapshot) (isValid bool, err error)

	store          *clickhouse.Store
	partDateRanges *otter.Cache[string, plan.Window]
	// completeParts has a key for each combination of parts and columns where every part stores every column.
	completeParts *otter.Cache[string, struct{}]

	mu           sync.Mutex
	descriptions map[int]*tableDescription
}

// NewSnapshotter returns a Snapshotter with empty caches.
func NewSnapshotter(store *clickhouse.Store) *Snapshotter {
	return &Snapshotter{
		store:          store,
		partDateRanges: otter.Must(&otter.Options[string, plan.Window]{MaximumSize: 100_000}),
		completeParts:  otter.Must(&otter.Options[string, struct{}]{MaximumSize: 1_000}),
		descriptions:   map[int]*tableDescription{},
	}
}

// TakeSnapshot returns the current parts that reads select, including the inserts that other replicas have
// acknowledged. It fails if a column of reads has been dropped or has changed its type.
func (s *Snapshotter) TakeSnapshot(ctx context.Context, zone plan.Zone, reads []plan.Read) (Snapshot, error) {
	for {
		snapshot, err := s.takeSyncedSnapshot(ctx, zone, reads)
		if err != nil || s.Validate == nil {
			return snapshot, err
		}
		if isValid, err := s.Validate(ctx, reads, snapshot); isValid || err != nil {
			return snapshot, err
		}
	}
}

func (s *Snapshotter) takeSyncedSnapshot(ctx context.Context, zone plan.Zone, reads []plan.Read) (snapshot Snapshot, err error) {
	syncAndTake := func(ctx context.Context) (err error) {
		if err = waitForReplicas(ctx, s.store, s.getReplicatedTables(reads)); err == nil {
			snapshot, err = s.takeSnapshot(ctx, zone, reads)
		}
		return err
	}
	if len(s.getReplicatedTables(reads)) > 0 {
		// After an error from the server, the descriptions may be outdated: a table is no longer replicated, or a replica is unreachable.
		if err = s.store.OnOneConnection(ctx, syncAndTake); !isServerError(err) {
			return snapshot, err
		}
	}
	// Taking a snapshot describes the tables, which may turn out to be replicated.
	if snapshot, err = s.takeSnapshot(ctx, zone, reads); err == nil && len(s.getReplicatedTables(reads)) > 0 {
		err = s.store.OnOneConnection(ctx, syncAndTake)
	}
	return snapshot, err
}

// getReplicatedTables returns the replicated tables behind the reads, as last described.
func (s *Snapshotter) getReplicatedTables(reads []plan.Read) (tables []storedTable) {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := map[int]bool{}
	for _, read := range reads {
		if d := s.descriptions[read.Source.ID]; d != nil && !seen[read.Source.ID] {
			seen[read.Source.ID], tables = true, append(tables, d.storage.replicated...)
		}
	}
	return tables
}

// takeSnapshot is TakeSnapshot without waiting for replication or calling Validate.
func (s *Snapshotter) takeSnapshot(ctx context.Context, zone plan.Zone, reads []plan.Read) (Snapshot, error) {
	bySource := map[string][]plan.Read{}
	var sources []plan.Source
	for _, read := range reads {
		if bySource[read.Source.Name] == nil {
			sources = append(sources, read.Source)
		}
		bySource[read.Source.Name] = append(bySource[read.Source.Name], read)
	}
	tables, err := listTables(ctx, s.store, sources)
	if err != nil {
		return nil, err
	}
	snapshot := Snapshot{}
	for _, source := range sources {
		reads := bySource[source.Name]
		table, err := s.snapshotTable(ctx, zone, reads, tables[getTableName(source)])
		if err != nil {
			return nil, err
		}
		// A change to a part that no read selects must not change the snapshot.
		table.Parts = slices.DeleteFunc(table.Parts, func(p plan.Part) bool {
			return !slices.ContainsFunc(reads, func(r plan.Read) bool { return !p.Days.Intersect(r.Window).IsEmpty() })
		})
		snapshot[source.Name] = table
	}
	return snapshot, nil
}

func (s *Snapshotter) snapshotTable(ctx context.Context, zone plan.Zone, reads []plan.Read, listed *listedTable) (Table, error) {
	source := reads[0].Source
	if listed == nil || listed.definition == "" {
		return Table{}, newTableNotFoundError(source)
	}
	d, err := s.getDescription(ctx, reads, listed)
	if err != nil {
		return Table{}, err
	}
	table, err := s.fingerprintTable(ctx, zone, reads, d, listed)
	if d.ReadMode != source.ReadMode {
		table.ReadMode = &d.ReadMode
	}
	return table, err
}

func (s *Snapshotter) fingerprintTable(ctx context.Context, zone plan.Zone, reads []plan.Read, d *tableDescription, listed *listedTable) (Table, error) {
	source, stored := reads[0].Source, d.storage.parts
	switch {
	case stored == nil:
		return newVolatileTable(fmt.Sprintf("source %q %s", source.Name, d.storage.volatileReason)), nil
	case d.shadowsPartColumns:
		return newVolatileTable(fmt.Sprintf("source %q %s", source.Name, opaqueReason)), nil
	case listed.hasRowPolicy:
		return newVolatileTable(fmt.Sprintf("source %q has a row policy, or its query plan cannot be checked for one", source.Name)), nil
	case listed.definition != d.table.Definition:
		return newVolatileTable(fmt.Sprintf("the definition of source %q changed while it was being read", source.Name)), nil
	}
	var used dependencies
	for _, read := range reads {
		for _, c := range read.Columns {
			if used.merge(d.findColumn(c.Name).dependencies); used.isVolatile {
				return newVolatileTable(fmt.Sprintf("column %q may change while its row does not", c.Name)), nil
			}
		}
	}
	if stored.location.isRemote() {
		listed = &listedTable{definition: d.storage.getDefinition()}
		if err := (tableListing{stored.tableName: listed}).readParts(ctx, s.store, stored.location); isServerError(err) {
			return newVolatileTable(fmt.Sprintf("a server of source %q is unreachable", source.Name)), nil
		} else if err != nil {
			return Table{}, err
		}
	}
	parts := listed.fingerprintParts()
	if reason, err := s.findUnstoredColumns(ctx, *stored, parts, used.storedColumns); err != nil || reason != "" {
		return newVolatileTable(reason), err
	}
	if d.Final {
		// A row in any part may replace one in any other.
		return Table{Parts: mergeVirtualParts(parts), Replacing: d.describeReplacing(parts)}, nil
	}
	if source.Time != nil && d.isPartitionedBy(source.Time) {
		listed.setDateRanges(parts, zone, source.Time)
	}
	if stored.location.isRemote() {
		return Table{Parts: mergeVirtualParts(parts)}, nil
	}
	if source.Time == nil {
		return Table{Parts: parts}, nil
	}
	return Table{Parts: parts}, s.loadPartDateRanges(ctx, zone, source, parts)
}

func newVolatileTable(reason string) Table {
	return Table{VolatileReason: reason, Parts: []plan.Part{{ID: rand.Text(), Days: plan.Always}}}
}

// mergeVirtualParts combines parts that cannot be read individually into one virtual part for each month that they
// overlap, or into a single one if the date range of any part is unknown.
func mergeVirtualParts(parts []plan.Part) []plan.Part {
	hasDateRanges := !slices.ContainsFunc(parts, func(p plan.Part) bool { return p.Days == plan.Always })
	groups := map[plan.Window][]plan.Part{}
	for _, part := range parts {
		if !hasDateRanges {
			groups[plan.Always] = append(groups[plan.Always], part)
			continue
		}
		for day := part.Days.From; day <= part.Days.To; day = day.Month().To + 1 {
			groups[day.Month()] = append(groups[day.Month()], part)
		}
	}
	var virtualParts []plan.Part
	for days, group := range groups {
		ids := ListPartIDs(group)
		slices.Sort(ids)
		virtualParts = append(virtualParts, plan.Part{ID: plan.Key(days, ids), Rows: CountRows(group), Days: days})
	}
	slices.SortFunc(virtualParts, func(a, b plan.Part) int { return int(a.Days.From - b.Days.From) })
	return virtualParts
}

// getDescription returns the table's description, and checks reads against it. On a cache miss it also updates the
// source in Postgres, so that later rules are compiled against the table's current definition.
func (s *Snapshotter) getDescription(ctx context.Context, reads []plan.Read, listed *listedTable) (*tableDescription, error) {
	checkReads := func(d *tableDescription) error {
		for _, read := range reads {
			if err := d.checkColumns(read); err != nil {
				return err
			}
		}
		return nil
	}
	source := reads[0].Source
	s.mu.Lock()
	d := s.descriptions[source.ID]
	s.mu.Unlock()
	if d != nil && d.table.Definition == listed.definition && d.table.Version == listed.serverVersion && d.ReadMode == source.ReadMode && checkReads(d) == nil {
		// A table behind a wrapper can change while the wrapper does not.
		current, err := resolveStorage(ctx, s.store, &d.table)
		if err != nil {
			return nil, fmt.Errorf("source %q: %w", source.Name, err)
		}
		if current.getDefinition() == d.storage.getDefinition() && current.mode == d.ReadMode && current.volatileReason == d.storage.volatileReason {
			return d, nil
		}
	}

	expressions, err := readExpressions(ctx, s.store.PG, source.Name)
	if err != nil {
		return nil, err
	}
	if d, err = describeTable(ctx, s.store, source, expressions); err != nil {
		return nil, err
	}
	if _, err := s.store.PG.Exec(ctx, "select audience.update_source($1, $2)", source, d); err != nil {
		return nil, fmt.Errorf("record the columns of source %q: %w", source.Name, err)
	}
	s.mu.Lock()
	s.descriptions[source.ID] = d
	s.mu.Unlock()
	return d, checkReads(d)
}

// IsStableColumn reports whether source had the column c at its last snapshot, and c's values change only with its
// rows.
func (s *Snapshotter) IsStableColumn(source plan.Source, c plan.Column) bool {
	s.mu.Lock()
	d := s.descriptions[source.ID]
	s.mu.Unlock()
	return d != nil && d.checkColumns(plan.Read{Source: source, Columns: []plan.Column{c}}) == nil && !d.findColumn(c.Name).dependencies.isVolatile
}
