package erase

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
	"github.com/muster-engine/muster/bitmapworker/list"
)

// erasureScope is what audience.get_erasure_scope returns.
type erasureScope struct {
	Contacts []plan.Contacts `json:"contacts"`
	Owned    []plan.Source   `json:"owned"`
	Sources  []plan.Source   `json:"sources"`
}

func (h Handler) readScope(ctx context.Context) (scope erasureScope, err error) {
	err = h.Store.PG.QueryRow(ctx, "select audience.get_erasure_scope()").Scan(&scope)
	return scope, err
}

// purge deletes all data that identifies the clients of ids. Each step is idempotent, and its input is deleted only by
// a later step, so a retry can restart from the beginning.
func (h Handler) purge(ctx context.Context, erasureIDs []int64, ids []string) error {
	scope, err := h.readScope(ctx)
	if err != nil {
		return err
	}
	contacts, exclusiveContacts, err := h.readContacts(ctx, scope.Contacts, ids)
	if err != nil {
		return err
	}
	if err := h.purgeLists(ctx, ids, exclusiveContacts); err != nil {
		return err
	}
	finder := newTraceFinder(ids, contacts)
	if err := h.purgeTexts(ctx, finder); err != nil {
		return err
	}
	if err := h.purgeRejectedEvents(ctx, finder, ids); err != nil {
		return err
	}
	var ownedTables []string
	for _, source := range scope.Owned {
		var b sqlgen.Builder
		client := formatClientID(&b, source)
		err := sourcetable.DeleteRows(ctx, h.Store, source.Name, func() error { return h.mutate(ctx, sqlgen.QuoteTable(source), "delete", client, b.Params, ids) })
		if err != nil {
			return err
		}
		ownedTables = append(ownedTables, source.Table)
	}
	if err := h.mutate(ctx, h.Store.Table("client"), "delete", "id", nil, ids); err != nil {
		return err
	}
	// This follows the deletions: before them, runners would assign numbers to the clients' rows and index them again.
	if _, err := h.Store.PG.Exec(ctx, "select audience.record_purge()"); err != nil {
		return err
	}
	if err := h.purgeSets(ctx, erasureIDs); err != nil {
		return err
	}
	return h.purgeDisk(ctx, ownedTables)
}

// formatClientID returns the expression of a source's client id as a String.
func formatClientID(b *sqlgen.Builder, source plan.Source) string {
	client, _ := b.Client(source)
	return "toString(" + client + ")"
}

// readContacts returns every spelling of the contacts of ids, and those of them that no other client has.
func (h Handler) readContacts(ctx context.Context, contactSources []plan.Contacts, ids []string) (all, exclusive []string, err error) {
	erased, err := dictionary.ReadErased(ctx, h.Store.PG)
	if err != nil {
		return nil, nil, err
	}
	found := map[string]bool{}
	for _, c := range contactSources {
		var b sqlgen.Builder
		condition := dictionary.MatchSalted(&b.Params, formatClientID(&b, c.Source), ids)
		err := list.ReadContacts(ctx, h.Store, &b, &c, []string{condition}, func(_ []byte, spellings []string) {
			for _, spelling := range spellings {
				found[spelling] = true
			}
		})
		if err != nil {
			return nil, nil, err
		}
	}
	all = slices.Sorted(maps.Keys(found))
	for i := 0; i < len(contactSources) && len(found) > 0; i++ {
		err := list.ReadContacts(ctx, h.Store, new(sqlgen.Builder), &contactSources[i], nil, func(id []byte, spellings []string) {
			for _, spelling := range spellings {
				// The user's tables still have the rows of erased clients.
				if found[spelling] && !erased.Contains(string(id)) {
					delete(found, spelling)
				}
			}
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return all, slices.Sorted(maps.Keys(found)), nil
}

// purgeLists blanks the entries that hold one of ids, or a hash of one of contacts. A contact that
// another client has too must not be among those, or that client would leave a suppression list.
func (h Handler) purgeLists(ctx context.Context, ids, contacts []string) error {
	// An entry is stored as it was written, and ids has the lower-case form of every UUID.
	const foldedID = "if(match(id, '^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$'), lower(id), id)"
	table := h.Store.Table("list_entry")
	if err := h.mutate(ctx, table, "update id = ''", foldedID, nil, ids); err != nil {
		return err
	}
	return h.mutate(ctx, table, "update digest = toFixedString('', 16)", "lower(hex(digest))", nil, hashContacts(contacts))
}

// hashContacts returns the first 16 bytes of each hash of each contact, in lower-case hex.
func hashContacts(contacts []string) (digests []string) {
	for _, contact := range contacts {
		for _, form := range plan.HashForms {
			digests = append(digests, fmt.Sprintf("%x", list.ComputeDigest(form, contact)))
		}
	}
	return digests
}

// purgeSets deletes this runner's segments that have the clients' rows, and the sets of the contact index that have their contacts.
func (h Handler) purgeSets(ctx context.Context, erasureIDs []int64) error {
	if err := h.Indexer.RemoveErased(ctx); err != nil {
		return err
	}
	_, hidden, err := h.loadHiddenClients(ctx)
	if err != nil {
		return err
	}
	type hashSet struct {
		setstore.Set

		IsRetired bool
	}
	rows, _ := h.Store.PG.Query(ctx, `select id, key, summary, chunks, bytes, durable, date_retired is not null
		from audience.stored_set where chunks > 0 and starts_with(key, $1)`, list.KeyPrefix)
	hashSets, err := pgx.CollectRows(rows, pgx.RowToStructByPos[hashSet])
	if err != nil {
		return err
	}
	// Bypass the cache, so that this single pass over all hash sets does not evict entries in use.
	uncachedSets := setstore.New(h.Store, nil)
	defer uncachedSets.Close()
	var setIDsToDelete []string
	for _, p := range hashSets {
		mustDelete := p.IsRetired
		if !mustDelete {
			mustDelete, err = list.HashSetContainsAny(ctx, uncachedSets, &p.Set, hidden)
		}
		if _, isUnavailable := errors.AsType[*setstore.SetUnavailableError](err); mustDelete || isUnavailable {
			setIDsToDelete, err = append(setIDsToDelete, p.ID.String()), nil
		} else if err != nil {
			return err
		}
	}
	if err := h.Store.PG.QueryRow(ctx, "select audience.delete_client_data($1, $2::text[]::uuid[])::text[]", erasureIDs, setIDsToDelete).Scan(&setIDsToDelete); err != nil {
		return err
	}
	h.Sets.ClearCache()
	return h.Sets.Delete(ctx, false, setIDsToDelete)
}
