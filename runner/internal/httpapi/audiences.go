package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
)

// AudienceOptions control how an audience is refreshed. An option that a [Definition] omits is unchanged.
type AudienceOptions struct {
	Description *string  `json:"description,omitempty"`
	Cron        *string  `json:"cron,omitempty" doc:"When to refresh it, such as '0 6 * * *'."`
	MaxAge      *string  `json:"max_age,omitempty" doc:"Refresh it when it is older than this, such as '24 hours'."`
	MinChange   *float64 `json:"min_change,omitempty" doc:"A smaller change is not published: 0.01 is 1%."`
	Guard       *bool    `json:"guard,omitempty" doc:"Whether a suspicious background refresh is held for approval."`
	MaxChange   *float64 `json:"max_change,omitempty" doc:"The guard holds a larger relative change for approval: 0.3 is 30%."`
}

// Definition creates or changes an audience.
type Definition struct {
	Rule json.RawMessage `json:"rule,omitempty" doc:"Required for a new audience."`
	AudienceOptions
	Unset []string `json:"unset,omitempty" enum:"description,cron,max_age,min_change" doc:"The options to clear."`
}

// Audience is a named rule whose members are published as versions.
type Audience struct {
	Name string          `json:"name"`
	Rule json.RawMessage `json:"rule"`
	AudienceOptions
	DateRefreshed *time.Time `json:"date_refreshed"`
	Current       *Version   `json:"current,omitempty" doc:"Absent until the first refresh."`
	Held          *Held      `json:"held,omitempty"`
	RecentSizes   []int64    `json:"recent_sizes" nullable:"false" doc:"The sizes of the last 30 versions, oldest first."`
}

// Change is the size of a set of members, and how it differs from the version before.
type Change struct {
	Size      int64 `json:"size"`
	Entered   int64 `json:"entered"`
	Exited    int64 `json:"exited"`
	ProcessID int64 `json:"process_id" doc:"The process of the refresh that computed it."`
}

// Version is a published version of an audience.
type Version struct {
	Version int `json:"version"`
	Change
	Cause         string    `json:"cause" enum:"refresh,approval,suppression"`
	DatePublished time.Time `json:"date_published"`
}

// Held is a refresh that waits for approval.
type Held struct {
	Reason string `json:"reason"`
	Change
	DateHeld time.Time `json:"date_held"`
}

// Refresh is a refresh that has been started. The fields other than ProcessID are set only with wait=true.
type Refresh struct {
	Started
	Outcome *string `json:"outcome,omitempty" doc:"published, unchanged, too small, held or superseded."`
	Version *int    `json:"version,omitempty" doc:"The version that was current after it."`
	Size    *int64  `json:"size,omitempty"`
	Reason  *string `json:"reason,omitempty"`
}

// Publishing is the input of a route that starts a process which may publish a version.
type Publishing struct {
	Named
	Wait bool `query:"wait" doc:"Respond with 200 when the process has finished, instead of 202 immediately. The process continues if the caller disconnects."`
}

type refreshRequest struct {
	Publishing
	AsOf  string `query:"as_of" format:"date"`
	Force bool   `query:"force" doc:"Override min_change and the guard, and let as_of rewind an audience that is delivered."`
}

type refreshResponse struct {
	Status int
	Body   Refresh
}

const selectAudiences = `
	select a.name, a.rule, a.description, a.cron, a.max_age::text, a.min_change, a.guard, a.max_change, a.date_refreshed,
		(select to_jsonb(v) - 'rule' from audience.version v where v.audience_id = a.id and v.version = a.version) as current,
		(select to_jsonb(h) from audience.held h where h.audience = a.name) as held,
		array(select v.size from audience.version v where v.audience_id = a.id and v.version > a.version - 30 order by v.version) as recent_sizes
	from `

func (s *Server) addAudienceRoutes() {
	Handle(s, Route{Pattern: "GET /v1/audiences", Scope: Read, Summary: "List audiences"},
		func(ctx context.Context, _ *struct{}) (*Body[Items[Audience]], error) {
			return s.queryItems[Audience](ctx, selectAudiences+"audience.audience a order by a.name")
		})
	Handle(s, Route{Pattern: "GET /v1/audiences/{name}", Scope: Read, Summary: "Get an audience"}, s.getAudience)
	Handle(s, Route{
		Pattern: "PUT /v1/audiences/{name}", Scope: Write, Summary: "Define an audience",
		Description: "Omitted fields are unchanged. Nothing is published until it is refreshed.",
	}, s.defineAudience)
	Handle(s, Route{Pattern: "DELETE /v1/audiences/{name}", Scope: Write, Summary: "Drop an audience", Status: http.StatusNoContent},
		func(ctx context.Context, in *Named) (*struct{}, error) {
			return s.execStatement(ctx, "select audience.drop($1)", in.Name)
		})
	Handle(s, Route{Pattern: "GET /v1/audiences/{name}/versions", Scope: Read, Summary: "List versions", Description: "Newest first."},
		func(ctx context.Context, in *struct {
			Named
			Before int32 `query:"before" doc:"The last version of the previous page."`
			Limit  int   `query:"limit" default:"100" minimum:"1" maximum:"10000"`
		}) (*Body[Items[Version]], error) {
			return s.queryItems[Version](ctx, `
				select v.version, v.size, v.entered, v.exited, v.process_id, v.cause, v.date_published
				from audience.version v
				where v.audience_id = (audience.find_audience($1)).id and ($2 = 0 or v.version < $2)
				order by v.version desc limit $3`, in.Name, in.Before, in.Limit)
		})

	Handle(s, Route{Pattern: "POST /v1/audiences/{name}/refresh", Scope: Write, Summary: "Refresh an audience", Status: http.StatusAccepted},
		func(ctx context.Context, in *refreshRequest) (*refreshResponse, error) {
			return s.submitPublication(ctx, in.Wait, "select audience.refresh($1, nullif($2, '')::date, $3)", in.Name, in.AsOf, in.Force)
		})
	Handle(s, Route{Pattern: "POST /v1/audiences/{name}/approve", Scope: Write, Summary: "Approve a held refresh", Status: http.StatusAccepted},
		func(ctx context.Context, in *Publishing) (*refreshResponse, error) {
			return s.submitPublication(ctx, in.Wait, "select audience.approve($1)", in.Name)
		})
	Handle(s, Route{Pattern: "POST /v1/audiences/{name}/reject", Scope: Write, Summary: "Reject a held refresh", Status: http.StatusNoContent},
		func(ctx context.Context, in *Named) (*struct{}, error) {
			return s.execStatement(ctx, "select audience.reject($1)", in.Name)
		})
}

func (s *Server) getAudience(ctx context.Context, in *Named) (*Body[Audience], error) {
	return s.queryOne[Audience](ctx, selectAudiences+"audience.find_audience($1) a", in.Name)
}

func (s *Server) defineAudience(ctx context.Context, in *namedBody[Definition]) (*Body[Audience], error) {
	d := in.Body
	var batch pgx.Batch // a batch is one transaction
	batch.Queue("select audience.define($1, nullif($2, '')::jsonb, $3, $4, $5, $6, $7, $8)",
		in.Name, string(d.Rule), d.Cron, d.MaxAge, d.MinChange, d.Guard, d.MaxChange, d.Description)
	if len(d.Unset) > 0 {
		batch.Queue("select audience.unset($1, variadic $2)", in.Name, d.Unset)
	}
	if err := s.Store.PG.SendBatch(ctx, &batch).Close(); err != nil {
		return nil, err
	}
	return s.getAudience(ctx, &in.Named)
}

// submitPublication runs the statement submit. It responds with 202 and the process id or, if wait is true, with 200 and the
// outcome.
func (s *Server) submitPublication(ctx context.Context, wait bool, submit string, args ...any) (*refreshResponse, error) {
	var started Started
	if err := s.Store.PG.QueryRow(ctx, submit, args...).Scan(&started.ProcessID); err != nil || !wait {
		return &refreshResponse{http.StatusAccepted, Refresh{Started: started}}, err
	}
	if err := s.WaitForProcess(ctx, started.ProcessID); err != nil {
		return nil, err
	}
	out, err := s.queryOne[Refresh](ctx, "select $1::bigint as process_id, outcome, version, size, reason from audience.outcome($1)", started.ProcessID)
	return &refreshResponse{http.StatusOK, out.Body}, err
}
