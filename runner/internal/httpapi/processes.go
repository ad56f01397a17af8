package httpapi

import (
	"context"
	"time"
)

// Process is one submitted graph of tasks.
type Process struct {
	ID           int64      `json:"id"`
	Type         string     `json:"type"`
	Status       string     `json:"status" enum:"NEW,IN_PROGRESS,COMPLETED,FAILED,TIMEOUT,CANCELLED"`
	Priority     int        `json:"priority" doc:"Lower runs first."`
	DateCreated  time.Time  `json:"date_created"`
	DateStarted  *time.Time `json:"date_started"`
	DateFinished *time.Time `json:"date_finished"`
	Ms           float64    `json:"ms" doc:"Milliseconds from its submission to its end, or to now if it has not finished."`
	Error        *string    `json:"error,omitempty"`
}

// ProcessDetail is a process with its tasks.
type ProcessDetail struct {
	Process
	Size      *int64 `json:"size,omitempty" doc:"The number of clients of a completed gather. Requires the token that submitted it, or the scope write."`
	TaskCount int    `json:"task_count"`
	Tasks     []Task `json:"tasks" nullable:"false" doc:"The first 1,000 tasks."`
}

// Task is a task of a process. Its params and result are omitted, since they may contain contacts.
type Task struct {
	ID       int64   `json:"id"`
	Name     string  `json:"name"`
	Type     string  `json:"type"`
	Queue    string  `json:"queue"`
	Status   string  `json:"status" enum:"NEW,READY,IN_PROGRESS,COMPLETED,FAILED,TIMEOUT,CANCELLED"`
	ServedBy string  `json:"served_by" enum:"handler,leader,cache"`
	Parents  []int64 `json:"parents" nullable:"false"`
	Failures int     `json:"failures"`
	Error    *string `json:"error,omitempty"`
	Spans    []Span  `json:"spans" nullable:"false"`
}

// Span is one phase of a task, in milliseconds since its process was submitted.
type Span struct {
	Phase  string  `json:"phase" enum:"blocked,queued,running"`
	FromMs float64 `json:"from_ms"`
	ToMs   float64 `json:"to_ms"`
}

// Cancellation is the outcome of cancelling a process.
type Cancellation struct {
	Cancelled bool `json:"cancelled" doc:"False if it had already finished."`
}

type processFilter struct {
	Type   string `query:"type"`
	Status string `query:"status" enum:"NEW,IN_PROGRESS,COMPLETED,FAILED,TIMEOUT,CANCELLED"`
	Before int64  `query:"before" doc:"The id of the last process of the previous page."`
	Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"1000"`
}

type processPath struct {
	ID int64 `path:"id"`
}

// processColumns needs the token's name as $1.
const processColumns = `p.id, p.type, p.status, p.priority, p.date_created, p.date_started, p.date_finished,
	tq.mask_error(p.error, audience.can_token_read_process($1, p.on_behalf_of)) as error,
	extract(epoch from coalesce(p.date_finished, tq.now()) - p.date_created) * 1000 as ms`

func (s *Server) addProcessRoutes() {
	Handle(s, Route{Pattern: "GET /v1/processes", Scope: Read, Summary: "List processes", Description: "Newest first."},
		func(ctx context.Context, in *processFilter) (*Body[Items[Process]], error) {
			return s.queryItems[Process](ctx, "select "+processColumns+` from tq.process p
				where $2 in ('', p.type) and $3 in ('', p.status) and p.id < coalesce(nullif($4::bigint, 0), 9223372036854775807)
				order by p.id desc limit $5`, getTokenName(ctx), in.Type, in.Status, in.Before, in.Limit)
		})
	Handle(s, Route{Pattern: "GET /v1/processes/{id}", Scope: Read, Summary: "Get a process"}, s.getProcess)
	Handle(s, Route{Pattern: "POST /v1/processes/{id}/cancel", Scope: Write, Summary: "Cancel a process"},
		func(ctx context.Context, in *processPath) (*Body[Cancellation], error) {
			return s.queryOne[Cancellation](ctx, "select tq.cancel($1) as cancelled", in.ID)
		})
}

func (s *Server) getProcess(ctx context.Context, in *processPath) (*Body[ProcessDetail], error) {
	return s.queryOne[ProcessDetail](ctx, `
		with access as (
			select audience.can_token_read_process($1, p.on_behalf_of) as is_visible from audience.find_process($2) p
		), spans as (
			select l.task_id as id, json_agg(l order by l.from_ms) as spans from audience.timeline($2) l group by l.task_id
		), tasks as (
			select t.id, t.name, t.type, t.queue, t.status, t.failures, tq.mask_error(t.error, is_visible) as error, timed.served_by,
				coalesce(t.parents, '{}') as parents, coalesce(spans.spans, '[]') as spans
			from access, tq.task t join tq.task_time timed using (id) left join spans using (id)
			where t.process_id = $2 and timed.process_id = $2 order by t.id limit 1000
		)
		select `+processColumns+`,
			(select audience.size(p.id) from access, tasks where is_visible and type = 'audience.evaluate' and name = 'evaluate' limit 1) as size,
			(select count(*) from tq.task t where t.process_id = p.id) as task_count,
			(select coalesce(json_agg(tasks order by id), '[]') from tasks) as tasks
		from audience.find_process($2) p`, getTokenName(ctx), in.ID)
}
