package query

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/planner"
	"github.com/muster-engine/muster/bitmapworker/internal/scan"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// Breakdown is the result of [Engine.BreakDown].
type Breakdown struct {
	Size   uint64  `json:"size"`
	Groups []Group `json:"groups"`
}

// Group counts the members that have a value, or with nil, those that have none.
type Group struct {
	Value   *string `json:"value"`
	Clients uint64  `json:"clients"`
}

// BreakDown is the task that counts a plan's members under each value of its By.
func (e *Engine) BreakDown(ctx context.Context, t *task.Task, p *plan.Plan) (*Breakdown, error) {
	return e.evaluateTask(ctx, t, p, func(ev *evaluation) (*Breakdown, error) {
		breakDown := ev.breakDownByIndex
		if ev.physical.BreakdownRows == nil {
			breakDown = ev.breakDownByScan
		}
		size, counts, err := breakDown(ctx)
		result := &Breakdown{Size: size, Groups: []Group{}}
		for value, count := range counts.ByValue {
			result.Groups = append(result.Groups, Group{new(formatValue(&p.By.Column, value)), count})
		}
		if counts.WithoutValue > 0 {
			result.Groups = append(result.Groups, Group{nil, counts.WithoutValue})
		}
		return result, err
	})
}

func (ev *evaluation) breakDownByIndex(ctx context.Context) (size uint64, _ scan.ValueCounts, _ error) {
	breakdown, err := ev.execution.BreakDown(ctx, ev.physical.Root, *ev.physical.BreakdownRows, ev.physical.BreakdownColumn)
	counts := scan.ValueCounts{ByValue: map[string]uint64{}, WithoutValue: breakdown.WithoutValue}
	for value, count := range breakdown.Counts {
		if ev.Plan.By.Column.ValueType().Kind != plan.Text {
			value = exec.Value{Text: strconv.FormatInt(value.Integer, 10)}
		}
		counts.ByValue[value.Text] = count
	}
	return breakdown.MemberCount, counts, err
}

func (ev *evaluation) breakDownByScan(ctx context.Context) (size uint64, _ scan.ValueCounts, _ error) {
	members, err := ev.execution.Materialize(ctx, ev.physical.Root)
	if err != nil {
		return 0, scan.ValueCounts{}, err
	}
	defer ev.Indexer.BeginScan()()
	by := ev.Plan.By
	ctx = ev.Snapshotter.WithLatestData(ctx, ev.Plan.Zone, by.Rows.AppendReads(nil, &by.Column))
	counts, err := scan.CountByValue(ctx, ev.Dictionary, ev.Plan.Zone, by, members, planner.MaxBreakdownValues)
	if errors.Is(err, scan.ErrTooManyValues) {
		err = failure.NewPermanentError("cannot group by column %q: it has more than 2,000 distinct values; define a column that puts them in bands", by.Column.Name)
	}
	return members.GetCardinality(), counts, err
}

// formatValue writes a value, given as text or as a decimal integer, as a rule would.
func formatValue(column *plan.Column, value string) string {
	switch column.ValueType().Kind {
	case plan.Boolean:
		return strconv.FormatBool(value != "0")
	case plan.Date:
		if day, err := strconv.Atoi(value); err == nil {
			return plan.Day(day).Date().Format(time.DateOnly)
		}
	}
	// Postgres accepts neither invalid UTF-8 nor a zero byte.
	return strings.ReplaceAll(strings.ToValidUTF8(value, "\uFFFD"), "\x00", "\uFFFD")
}
