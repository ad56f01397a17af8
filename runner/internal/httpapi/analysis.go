package httpapi

import (
	"context"
	"encoding/json"
)

// MembershipQuestion is the request to look one client up in a rule.
type MembershipQuestion struct {
	Client string `json:"client"`
	Question
}

// Membership says whether a client meets a rule.
type Membership struct {
	Member   bool      `json:"member"`
	Version  int       `json:"version,omitempty" doc:"The audience version. Absent for a rule."`
	Findings []Finding `json:"findings,omitempty" doc:"The result for each set of the rule. Absent for an audience."`
}

// Finding says whether a client is in one set of a rule.
type Finding struct {
	Path      string          `json:"path"`
	Holds     bool            `json:"holds"`
	Condition json.RawMessage `json:"condition,omitempty"`
}

// OverlapQuestion is the request for the pairwise intersections of rules.
type OverlapQuestion struct {
	Rules json.RawMessage `json:"rules" doc:"An array of rules."`
	Day
}

// Overlap is the matrix of pairwise intersection sizes.
type Overlap struct {
	Sizes [][]int64 `json:"sizes" nullable:"false" doc:"sizes[i][j] is how many clients meet both the ith rule and the jth."`
}

// BreakdownQuestion is the request to group a rule's clients by a column.
type BreakdownQuestion struct {
	Question
	Source string `json:"source"`
	Column string `json:"column"`
}

// Group counts the clients that have one value of the column.
type Group struct {
	Value   *string `json:"value" doc:"Null for the clients that have no value."`
	Clients int64   `json:"clients"`
}

func (s *Server) addAnalysisRoutes() {
	Handle(s, Route{Pattern: "POST /v1/membership", Scope: Read, Summary: "Look a client up in a rule"},
		func(ctx context.Context, in *Body[MembershipQuestion]) (*Body[Membership], error) {
			return s.lookUpClient(ctx, in.Body)
		})
	Handle(s, Route{Pattern: "GET /v1/audiences/{name}/members/{client}", Scope: Read, Summary: "Look a client up in a version"},
		func(ctx context.Context, in *struct {
			Published
			Client string `path:"client"`
		}) (*Body[Membership], error) {
			question, version, err := s.published(ctx, in.Published)
			if err != nil {
				return nil, err
			}
			out, err := s.lookUpClient(ctx, MembershipQuestion{in.Client, question})
			if err == nil {
				out.Body.Version, out.Body.Findings = version, nil
			}
			return out, err
		})
	Handle(s, Route{Pattern: "POST /v1/overlap", Scope: Read, Summary: "Count the overlap of rules"}, s.getOverlap)
	Handle(s, Route{
		Pattern: "POST /v1/breakdown", Scope: Read, Summary: "Break a rule down by a column",
		Description: "A column that contains contacts, or is computed from one, needs the scope " + string(Contacts) + ".",
	}, s.getBreakdown)
}

func (s *Server) lookUpClient(ctx context.Context, q MembershipQuestion) (*Body[Membership], error) {
	id, err := s.RunProcess(ctx, "select audience.submit_lookup($1, $2, $3)", q.Client, string(q.Rule), q.AsOf)
	if err != nil {
		return nil, err
	}
	return s.queryOne[Membership](ctx, `select bool_or(f.holds) filter (where f.path = 'result') as member,
		json_agg(json_strip_nulls(to_json(f))) as findings from audience.findings($1) f`, id)
}

func (s *Server) getOverlap(ctx context.Context, in *Body[OverlapQuestion]) (*Body[Overlap], error) {
	id, err := s.RunProcess(ctx, "select audience.submit_overlap($1, $2)", string(in.Body.Rules), in.Body.AsOf)
	if err != nil {
		return nil, err
	}
	return s.queryOne[Overlap](ctx, "select audience.overlap_matrix($1) as sizes", id)
}

func (s *Server) getBreakdown(ctx context.Context, in *Body[BreakdownQuestion]) (*Body[Items[Group]], error) {
	q := in.Body
	if _, err := s.execStatement(ctx, "select audience.check_column_scope($1, $2, $3)", getTokenName(ctx), q.Source, q.Column); err != nil {
		return nil, err
	}
	id, err := s.RunProcess(ctx, "select audience.submit_breakdown($1, $2, $3, $4)", string(q.Rule), q.Source, q.Column, q.AsOf)
	if err != nil {
		return nil, err
	}
	return s.queryItems[Group](ctx, "select value, clients from audience.groups($1)", id)
}
