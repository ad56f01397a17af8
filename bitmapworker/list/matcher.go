package list

import (
	"context"
	"math/bits"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/memory"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/resolver"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// MatchType is the type of the task that matches a list's entries with clients.
const MatchType = "audience.match"

// A stored match of contacts has two bitmaps: the clients, and then the rows of the list that name them.
const matchedRowsPosition = 1

// Matcher finds the clients that a list's entries name.
//
// Each batch of a list has a stored match with each part group of a source that has contacts, so an addition to
// the list, or an append to the source, costs a match of only what is new.
type Matcher struct {
	Store       *clickhouse.Store
	Sets        *setstore.Store
	Dictionary  *dictionary.Dictionary
	Snapshotter *source.Snapshotter
	Budget      *memory.Budget
}

// MatchParams ask for the clients that some entries name.
type MatchParams struct {
	Entries Selection `json:"entries"`
	// Contacts is nil for ids. Otherwise each of PartGroups gets a match of its own.
	Contacts   *plan.Contacts `json:"contacts,omitempty"`
	PartGroups [][]plan.Part  `json:"slices,omitempty"`
	// ScanReason says why the contacts must be hashed again instead of read from the contact index, if they must.
	ScanReason string      `json:"scan,omitempty"`
	Volatile   bool        `json:"volatile,omitempty"`
	LostIDs    []uuid.UUID `json:"lost,omitempty"`
}

// listKeys returns the key of the match with each part group, or the one key of a match of ids.
func (p *MatchParams) listKeys() []string {
	if p.Contacts == nil {
		return []string{plan.Key(MatchType, p.Entries)}
	}
	keys := make([]string, len(p.PartGroups))
	for i, parts := range p.PartGroups {
		keys[i] = plan.Key(MatchType, p.Entries, p.ScanReason, ListShards(*p.Contacts, parts)[0].Key(p.Entries.Form))
	}
	return keys
}

// Match is one of the stored sets whose union is a list's clients.
type Match struct {
	resolver.Resolution
	// Parent is the task that stores the set, if it is missing.
	Parent     task.Parent
	ScanReason string

	params *MatchParams
}

// FindMatches looks up the matches of a list with the data of a snapshot.
func (m *Matcher) FindMatches(ctx context.Context, r *resolver.Resolver, snapshot source.Snapshot, list *plan.List, useIndex bool) (matches []Match, _ error) {
	for _, params := range listMatchParams(snapshot, list, useIndex) {
		found, err := r.Find(ctx, params.listKeys()...)
		if err != nil {
			return nil, err
		}
		// One task computes all that are missing, so that it loads the entries once.
		missing := params
		missing.PartGroups = nil
		for i, resolution := range found {
			if missing.LostIDs = append(missing.LostIDs, resolution.LostIDs...); resolution.Set == nil && params.Contacts != nil {
				missing.PartGroups = append(missing.PartGroups, params.PartGroups[i])
			}
		}
		var parent task.Parent
		for _, resolution := range found {
			if resolution.Set == nil && parent.Name == "" {
				parent = resolver.NewParent(MatchType, missing)
			}
			matches = append(matches, Match{Resolution: resolution, Parent: parent, ScanReason: params.ScanReason, params: &params})
		}
	}
	return matches, nil
}

func listMatchParams(snapshot source.Snapshot, list *plan.List, useIndex bool) (all []MatchParams) {
	for _, ids := range SelectEntries(list, plan.AsID) {
		all = append(all, MatchParams{Entries: ids})
	}
	for _, contacts := range list.Contacts {
		table := snapshot[contacts.Source.Name]
		params := MatchParams{Contacts: &contacts, PartGroups: groupParts(table.Parts), Volatile: table.VolatileReason != "", ScanReason: table.VolatileReason}
		if !useIndex {
			params.ScanReason = "the index is turned off"
		}
		for _, form := range plan.HashForms {
			for _, params.Entries = range SelectEntries(list, form) {
				all = append(all, params)
			}
		}
	}
	return all
}

// groupParts divides a table's parts into groups of up to 32 that are of one month and of similar size. The groups depend
// only on the parts, so all runners agree on them. Appended rows make a small group, and leave the large ones as they are.
// Parts without names cannot be read separately, so they are one group.
func groupParts(parts []plan.Part) (groups [][]plan.Part) {
	const maxGroupParts = 32
	if len(parts) > 0 && parts[0].Name == "" {
		return [][]plan.Part{parts}
	}
	type class struct {
		month plan.Window
		size  int
	}
	openGroups := map[class]int{}
	for _, part := range parts {
		key := class{size: bits.Len64(uint64(part.Rows)>>16) / 3}
		if month := part.Days.From.Month(); month.Covers(part.Days) {
			key.month = month
		}
		index, ok := openGroups[key]
		if !ok || len(groups[index]) == maxGroupParts {
			index, groups = len(groups), append(groups, nil)
			openGroups[key] = index
		}
		groups[index] = append(groups[index], part)
	}
	return groups
}

// FindMatchedRows returns the rows of a list that name one of members by id, or any client by a contact.
func (m *Matcher) FindMatchedRows(ctx context.Context, matches []Match, members *roaring.Bitmap) (*roaring.Bitmap, error) {
	rows := roaring.New()
	for _, match := range matches {
		if match.params.Contacts == nil {
			collector := memberRowCollector{members: members}
			if err := match.params.Entries.ScanIDs(ctx, m.Store, m.Dictionary, &collector); err != nil {
				return nil, err
			}
			rows.Or(collector.Bitmap())
			continue
		}
		if match.Set == nil {
			return nil, &setstore.SetUnavailableError{Reason: "a match has just expired"}
		}
		chunks, err := m.Sets.Load(ctx, match.Set, setstore.DecodeBitmap, matchedRowsPosition)
		if err != nil {
			return nil, err
		}
		rows.Or(chunks[0].Clients)
	}
	return rows, nil
}

// memberRowCollector collects the rows of a list whose client is one of members.
type memberRowCollector struct {
	setstore.Collector

	members *roaring.Bitmap
}

func (c *memberRowCollector) Add(clients []uint32, values [][]int64) {
	for i, client := range clients {
		if c.members.Contains(client) {
			c.AddOne(uint32(values[0][i]))
		}
	}
}
