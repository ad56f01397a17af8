package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/muster-engine/muster/measurements"
)

// Queues is the state of the task queue now.
type Queues struct {
	Queues  []Queue  `json:"queues" nullable:"false"`
	Runners []Runner `json:"runners" nullable:"false"`
}

// Queue is one queue.
type Queue struct {
	Name          string   `json:"name"`
	MaxRunning    *int     `json:"max_running" doc:"Null means unlimited."`
	Paused        bool     `json:"paused"`
	Running       int64    `json:"running"`
	Ready         int64    `json:"ready" doc:"Tasks that wait for a slot."`
	LongestWaitMs *float64 `json:"longest_wait_ms"`
}

// Runner is a running runner.
type Runner struct {
	Name     string    `json:"name"`
	DateSeen time.Time `json:"date_seen"`
}

// Report names a report.
type Report struct {
	Name        string `json:"name"`
	Description string `json:"description"`
}

// Table is a report's result, as text.
type Table struct {
	Columns []string   `json:"columns" nullable:"false"`
	Rows    [][]string `json:"rows" nullable:"false"`
}

type reportRequest struct {
	Named
	Period  string `query:"period" doc:"The period to report on, such as '7 days'. Default: 24 hours."`
	Process int64  `query:"process" doc:"The process for the report critical-path. Default: the latest."`
}

func (s *Server) addQueueRoutes() {
	Handle(s, Route{Pattern: "GET /v1/queues", Scope: Read, Summary: "List queues and runners"}, s.getQueues)
	Handle(s, Route{Pattern: "GET /v1/reports", Scope: Read, Summary: "List reports"},
		func(context.Context, *struct{}) (*Body[Items[Report]], error) {
			out := &Body[Items[Report]]{}
			for _, report := range measurements.Reports() {
				out.Body.Items = append(out.Body.Items, Report{report.Name, report.Description})
			}
			return out, nil
		})
	Handle(s, Route{Pattern: "GET /v1/reports/{name}", Scope: Read, Summary: "Run a report"}, s.runReport)
}

func (s *Server) getQueues(ctx context.Context, _ *struct{}) (*Body[Queues], error) {
	queues, err := s.queryRows[Queue](ctx, `select queue as name, max_running, is_paused as paused, running, ready,
		extract(epoch from longest_wait) * 1000 as longest_wait_ms from tq.backlog where queue <> '' order by queue`)
	if err != nil {
		return nil, err
	}
	runners, err := s.queryRows[Runner](ctx, "select name, date_seen from tq.live_runner order by name")
	return &Body[Queues]{Queues{queues, runners}}, err
}

func (s *Server) runReport(ctx context.Context, in *reportRequest) (*Body[Table], error) {
	report, err := measurements.Find(in.Name)
	if err != nil {
		return nil, NewProblem(http.StatusNotFound, err.Error(), "")
	}
	if in.Process != 0 {
		if _, err := s.execStatement(ctx, "select audience.find_process($1)", in.Process); err != nil {
			return nil, err
		}
	}
	table, err := report.Run(ctx, s.Store.PG, measurements.Options{Period: in.Period, Process: in.Process})
	return &Body[Table]{Table(table)}, err
}
