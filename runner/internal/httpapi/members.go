package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/muster-engine/muster/bitmapworker/client"
)

// Paging holds the pagination parameters of a list of members.
type Paging struct {
	Limit int    `query:"limit" default:"1000" minimum:"1" maximum:"100000"`
	After string `query:"after" doc:"The field next of the previous page."`
}

// Published identifies a version of an audience.
type Published struct {
	Named
	Version int32 `query:"version" minimum:"1" doc:"Default: the current one."`
}

// Members is a page of client ids.
type Members struct {
	Size    uint64   `json:"size" doc:"The number of members in all pages."`
	IDs     []string `json:"ids" nullable:"false"`
	Version int      `json:"version,omitempty" doc:"The audience's version. Pass it with the request for the next page."`
	Next    string   `json:"next,omitempty" doc:"Absent on the last page."`
}

func (s *Server) addMemberRoutes() {
	Handle(s, Route{Pattern: "POST /v1/members", Scope: Read, Summary: "List members of a rule"},
		func(ctx context.Context, in *struct {
			Paging
			Body Question
		}) (*Body[Members], error) {
			return s.listMembers(ctx, in.Body, in.Paging)
		})
	Handle(s, Route{Pattern: "GET /v1/audiences/{name}/members", Scope: Read, Summary: "List members of a version"},
		func(ctx context.Context, in *struct {
			Published
			Paging
		}) (*Body[Members], error) {
			question, version, err := s.published(ctx, in.Published)
			if err != nil {
				return nil, err
			}
			out, err := s.listMembers(ctx, question, in.Paging)
			if err == nil {
				out.Body.Version = version
			}
			return out, err
		})
}

// published returns the rule that names a version, and the version.
func (s *Server) published(ctx context.Context, in Published) (question Question, version int, err error) {
	err = s.Store.PG.QueryRow(ctx, `
		select jsonb_build_object('audience', a.name, 'version', v.version), v.version
		from audience.find_audience($1) a, coalesce(nullif($2, 0), a.version) v (version)`, in.Name, in.Version).Scan(&question.Rule, &version)
	if err == nil && version == 0 {
		err = NewProblem(http.StatusConflict, fmt.Sprintf("audience %q has no version yet", in.Name), "Refresh it first.")
	}
	return question, version, err
}

// listMembers gathers again for each page, which the queue's result cache makes cheap, so a client who was suppressed
// meanwhile is on no later page. The cursor is a client number, so no client is repeated and no remaining member is
// skipped.
func (s *Server) listMembers(ctx context.Context, question Question, paging Paging) (*Body[Members], error) {
	var first uint64
	if paging.After != "" {
		var err error
		if first, err = strconv.ParseUint(paging.After, 36, 32); err != nil {
			return nil, NewProblem(http.StatusUnprocessableEntity, "query.after: this is not a place in the members",
				"Pass the `next` of the page before, as it came.")
		}
	}
	clients, err := client.ReadMembers(ctx, s.Store.PG, s.sets, func() (int64, error) {
		return s.RunProcess(ctx, "select audience.gather($1, $2)", string(question.Rule), question.AsOf)
	})
	if err != nil {
		return nil, err
	}

	numbers, next := client.GetPage(clients, uint32(first), uint64(paging.Limit))
	page := Members{Size: clients.GetCardinality(), IDs: make([]string, 0, numbers.GetCardinality())}
	if next != nil {
		page.Next = strconv.FormatUint(uint64(*next), 36)
	}
	err = client.ForEachID(ctx, s.Store, numbers, func(id []byte) error {
		if !utf8.Valid(id) {
			return NewProblem(http.StatusUnprocessableEntity, fmt.Sprintf("the client id %q is not UTF-8, so JSON cannot hold it", id),
				"`muster members` prints ids as they are.")
		}
		page.IDs = append(page.IDs, string(id))
		return nil
	})
	return &Body[Members]{page}, err
}
