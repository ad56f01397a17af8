package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
)

// Question is a request with a rule and the day to compute it for.
type Question struct {
	Rule json.RawMessage `json:"rule" doc:"A rule, as docs/rules.md describes it. Its numbers are kept exactly."`
	Day
}

// Day is the day to compute for.
type Day struct {
	AsOf *string `json:"as_of,omitempty" format:"date" doc:"Evaluate as if this day were today, ignoring later rows."`
}

// Count is the size of a rule.
type Count struct {
	Size      int64 `json:"size"`
	ProcessID int64 `json:"process_id"`
}

// Started identifies a process that runs asynchronously.
type Started struct {
	ProcessID int64 `json:"process_id" doc:"For /v1/processes/{id}."`
}

// ExplainQuestion is the request for a rule's execution plan.
type ExplainQuestion struct {
	Question
	Analyze bool `json:"analyze,omitempty" doc:"Compute the rule, and add sizes, times and the waterfall."`
}

// Explanation says how each set of a rule is computed, starting with the root.
type Explanation struct {
	Steps     []Step `json:"steps" nullable:"false"`
	ProcessID int64  `json:"process_id"`
}

// Step is one set of a rule.
type Step struct {
	Path      string   `json:"path" doc:"The path of the set within the rule."`
	Operator  string   `json:"operator"`
	Reason    *string  `json:"reason,omitempty" doc:"Why no faster operator applied."`
	Size      *int64   `json:"size,omitempty"`
	Ms        *float64 `json:"ms,omitempty"`
	Remaining *int64   `json:"remaining,omitempty" doc:"The clients left after this operand of the outermost all."`
	Removed   *int64   `json:"removed,omitempty"`
}

// Funnel is how many clients are left after each step of a sequence.
type Funnel struct {
	Clients   []int64 `json:"clients" nullable:"false"`
	ProcessID int64   `json:"process_id"`
}

const submitCount = "select audience.gather($1, $2, keep => false)"

func (s *Server) addRuleRoutes() {
	Handle(s, Route{Pattern: "POST /v1/count", Scope: Read, Summary: "Count a rule"}, s.countRule)
	Handle(s, Route{Pattern: "POST /v1/explain", Scope: Read, Summary: "Explain a rule"}, s.explainRule)
	Handle(s, Route{Pattern: "POST /v1/funnel", Scope: Read, Summary: "Count a funnel"}, s.countFunnel)
	Handle(s, Route{
		Pattern: "POST /v1/gathers", Scope: Read, Summary: "Start a gather", Status: http.StatusAccepted,
		Description: "Counts with no time limit. The process has the size once it has completed.",
	}, func(ctx context.Context, in *Body[Question]) (*Body[Started], error) {
		id, err := s.submitProcess(ctx, submitCount, string(in.Body.Rule), in.Body.AsOf)
		return &Body[Started]{Started{id}}, err
	})
}

func (s *Server) countRule(ctx context.Context, in *Body[Question]) (*Body[Count], error) {
	id, err := s.RunProcess(ctx, submitCount, string(in.Body.Rule), in.Body.AsOf)
	if err != nil {
		return nil, err
	}
	return s.queryOne[Count](ctx, "select audience.size($1), $1 as process_id", id)
}

func (s *Server) explainRule(ctx context.Context, in *Body[ExplainQuestion]) (*Body[Explanation], error) {
	id, err := s.RunProcess(ctx, "select audience.submit_explain($1, $2, $3)", string(in.Body.Rule), in.Body.AsOf, in.Body.Analyze)
	if err != nil {
		return nil, err
	}
	steps, err := s.queryRows[Step](ctx, "select path, operator, reason, size, ms, remaining, removed from audience.explanation($1)", id)
	return &Body[Explanation]{Explanation{steps, id}}, err
}

func (s *Server) countFunnel(ctx context.Context, in *Body[Question]) (*Body[Funnel], error) {
	id, err := s.RunProcess(ctx, "select audience.submit_funnel($1, $2)", string(in.Body.Rule), in.Body.AsOf)
	if err != nil {
		return nil, err
	}
	return s.queryOne[Funnel](ctx, "select audience.sizes($1) as clients, $1 as process_id", id)
}
