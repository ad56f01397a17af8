package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// maxListBodyBytes is enough for about 250,000 SHA-256 hashes.
const maxListBodyBytes = 16 << 20

// List is a list, without its entries.
type List struct {
	Name        string    `json:"name"`
	Entries     int64     `json:"entries"`
	Kinds       []string  `json:"kinds" nullable:"false"`
	Suppression bool      `json:"suppression" doc:"Its clients are subtracted from every result."`
	Version     int64     `json:"version"`
	DateChanged time.Time `json:"date_changed"`
}

// Entries is the request to add entries to a list.
type Entries struct {
	Entries []string `json:"entries" nullable:"false" doc:"Client ids, phones, e-mail addresses or their hashes."`
	Kind    *string  `json:"kind,omitempty" enum:"id,phone,email,md5,sha256,sha512" doc:"Required only if the kind of the entries is ambiguous."`
	Country *string  `json:"country,omitempty" doc:"The country of phones with no country code."`
}

// WholeList is the request to replace a list.
type WholeList struct {
	Entries
	Suppression bool `json:"suppression,omitempty" doc:"Subtract the list from every result. Replacing the list later does not clear this."`
	Force       bool `json:"force,omitempty" doc:"Let a suppression list shrink to less than half, or a list that an audience uses become empty."`
}

// ListReport counts the entries that were sent.
type ListReport struct {
	Rows      int64 `json:"rows"`
	Matched   int64 `json:"matched"`
	Unmatched int64 `json:"unmatched"`
	Invalid   int64 `json:"invalid"`
}

type namedBody[T any] struct {
	Named
	Body T
}

const (
	selectLists      = "select name, entries, kinds, is_suppression as suppression, version, date_changed from audience.list_summary "
	selectListReport = "select rows, matched, unmatched, invalid from audience.get_list_report($1)"
)

func (s *Server) addListRoutes() {
	s.limitListDecoding()
	Handle(s, Route{Pattern: "GET /v1/lists", Scope: Read, Summary: "List lists"},
		func(ctx context.Context, _ *struct{}) (*Body[Items[List]], error) {
			return s.queryItems[List](ctx, selectLists+"order by name")
		})
	Handle(s, Route{Pattern: "GET /v1/lists/{name}", Scope: Read, Summary: "Get a list"},
		func(ctx context.Context, in *Named) (*Body[List], error) {
			return s.queryOne[List](ctx, selectLists+"where name = (select l.name from audience.find_list($1) l)", in.Name)
		})
	Handle(s, Route{Pattern: "PUT /v1/lists/{name}", Scope: Write, Summary: "Put a list", MaxBody: maxListBodyBytes},
		func(ctx context.Context, in *namedBody[WholeList]) (*Body[ListReport], error) {
			return s.changeList(ctx, in.Name, &in.Body, true)
		})
	s.addListFileRoute()
	Handle(s, Route{Pattern: "POST /v1/lists/{name}/entries", Scope: Write, Summary: "Add to a list", MaxBody: maxListBodyBytes},
		func(ctx context.Context, in *namedBody[Entries]) (*Body[ListReport], error) {
			list := &WholeList{Entries: in.Body}
			in.Body.Entries = nil // so that releaseEntries drops the last reference
			return s.changeList(ctx, in.Name, list, false)
		})
	Handle(s, Route{Pattern: "DELETE /v1/lists/{name}", Scope: Write, Summary: "Remove a list", Status: http.StatusNoContent},
		func(ctx context.Context, in *struct {
			Named
			Force bool `query:"force" doc:"Remove it even if it is a suppression list."`
		}) (*struct{}, error) {
			return s.execStatement(ctx, "select audience.remove_list($1, $2)", in.Name, in.Force)
		})
}

// changeList submits the change and waits for it, as audience.put_list does. The change continues if the caller disconnects.
func (s *Server) changeList(ctx context.Context, name string, list *WholeList, replaces bool) (*Body[ListReport], error) {
	var requestID int64
	err := s.Store.PG.QueryRow(ctx, "select audience.request_list_change($1, $2, $3, $4, $5, $6, $7)",
		name, list.Entries.Entries, list.Kind, list.Country, replaces, list.Suppression, list.Force).Scan(&requestID)
	releaseEntries(ctx, &list.Entries)
	var receipt json.RawMessage
	for err == nil && receipt == nil {
		var processID int64
		err = s.Store.PG.QueryRow(ctx, "select process_id, receipt from audience.get_list_request_progress($1)", requestID).Scan(&processID, &receipt)
		if err == nil {
			err = s.WaitForProcess(ctx, processID)
		}
	}
	if err != nil {
		return nil, err
	}
	return s.queryOne[ListReport](ctx, selectListReport, receipt)
}
