package planner_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/planner"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/internal/segment/segmenttest"
	"github.com/muster-engine/muster/bitmapworker/source"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

var (
	utc          = plan.Zone{Location: time.UTC}
	timeColumn   = plan.Column{Name: "day", Type: "Date"}
	amountColumn = plan.Column{Name: "amount", Type: "Int64"}
	cityColumn   = plan.Column{Name: "city", Type: "String"}
	// tillColumn is in the table and in none of its segments.
	tillColumn = plan.Column{Name: "till", Type: "UInt16"}
	purchases  = plan.Source{ID: 1, Name: "purchases", Client: &plan.Column{Name: "id", Type: "UInt64"}, Time: &timeColumn}

	january, february, march = plan.Window{From: 0, To: 30}, plan.Window{From: 31, To: 58}, plan.Window{From: 59, To: 89}
	indexedParts             = []plan.Part{newPart("january", january, 1_000_000), newPart("february", february, 1_000_000)}
)

func newPart(name string, days plan.Window, rowCount int64) plan.Part {
	return plan.Part{Name: name, ID: name, Days: days, Rows: rowCount}
}

// buildSegments returns one segment for each of indexedParts. Each has one row, with amount.
func buildSegments(t *testing.T, amount int64) (segments []*segment.Segment) {
	store := segmenttest.NewStore(t)
	for _, part := range indexedParts {
		metadata := segment.Metadata{
			SourceKey: segment.NewSourceKey(purchases, utc), Parts: []plan.Part{part}, IsSorted: true,
			Columns: []segment.ColumnSpec{segment.NewValueSpec(timeColumn), segment.NewValueSpec(amountColumn), segment.NewValueSpec(cityColumn)},
		}
		segments = append(segments, segmenttest.Build(t, store, metadata, 0, func(w *segment.Writer) {
			w.Rows.Add([]uint32{1}, [][]int64{{int64(part.Days.From)}, {amount}, {w.Rows.EncodeText(2, []byte("Oslo"))}})
		}))
	}
	return segments
}

func selectRows(window plan.Window, where ...plan.Predicate) plan.RowFilter {
	return plan.RowFilter{Source: purchases, Window: window, Where: where}
}

func newComparison(path string, rows plan.RowFilter, aggregate plan.Aggregate, column *plan.Column, threshold int64) plan.Node {
	return plan.Node{Path: path, Condition: &plan.Condition{
		Terms:       []plan.Term{{Rows: rows, Aggregate: aggregate, Column: column}},
		Comparisons: []plan.Comparison{{Op: plan.Gt, Value: decimal.NewFromInt(threshold)}},
	}}
}

func newSum(path string, rows plan.RowFilter) plan.Node {
	return newComparison(path, rows, plan.Sum, &amountColumn, 100)
}

func newPresence(path string, rows plan.RowFilter) plan.Node {
	return newComparison(path, rows, plan.Count, nil, 0)
}

// TestPlan_MatchesGoldenFiles plans each request until nothing more can be resolved, and compares all the rounds with a file.
func TestPlan_MatchesGoldenFiles(t *testing.T) {
	inOslo := plan.Predicate{Column: cityColumn, Op: plan.In, Values: []string{"Oslo"}}
	atTill := plan.Predicate{Column: tillColumn, Op: plan.In, Values: []string{"7"}}
	always := selectRows(plan.Always)
	addPart := func(rowCount int64) func(*planner.Request) {
		return func(r *planner.Request) {
			r.Snapshot["purchases"] = source.Table{Parts: append([]plan.Part{newPart("march", march, rowCount)}, indexedParts...)}
		}
	}
	eachMonth, topTen := newSum("$", selectRows(january.Span(march))), newSum("$", always)
	eachMonth.Condition.Each, eachMonth.Condition.AtLeast = []plan.Window{january, february, march}, 1
	topTen.Condition.Comparisons, topTen.Condition.Rank = nil, &plan.Rank{Count: 10}

	for name, c := range map[string]struct {
		root   plan.Node
		adjust func(*planner.Request)
	}{
		"filtered_sum":        {root: newSum("$", selectRows(february, inOslo))},
		"average":             {root: newComparison("$", always, plan.Avg, &amountColumn, 5)},
		"distinct":            {root: newComparison("$", always, plan.Distinct, &cityColumn, 1)},
		"rank":                {root: topTen},
		"each_month":          {root: eachMonth},
		"window_without_rows": {root: newSum("$", selectRows(march))},
		"sequence":            {root: plan.Node{Path: "$", Sequence: &plan.Sequence{Rows: always, Steps: [][]plan.Predicate{{inOslo}, {}}, Until: plan.Always.To}}},
		"cheap_operand_first": {root: plan.Node{Path: "$", All: []plan.Node{
			newSum("$.all[0]", always), {Path: "$.all[1]", Not: new(newPresence("$.all[1].not", selectRows(january, inOslo)))},
		}}},
		"ignore_case": {root: newPresence("$", selectRows(plan.Always, plan.Predicate{Column: cityColumn, Op: plan.In, Values: []string{"OSLO"}, IgnoreCase: true}))},

		"small_new_part":          {root: newSum("$", always), adjust: addPart(1000)},
		"large_new_part":          {root: newSum("$", always), adjust: addPart(1_000_000)},
		"new_part_outside_window": {root: newSum("$", selectRows(january)), adjust: addPart(1_000_000)},
		"column_not_indexed":      {root: newSum("$", selectRows(february, atTill))},
		"emptiness_before_scan":   {root: plan.Node{Path: "$", All: []plan.Node{newSum("$.all[0]", selectRows(february, atTill)), newSum("$.all[1]", always)}}},
		"index_turned_off":        {root: newSum("$", always), adjust: func(r *planner.Request) { r.Plan.UseIndex = false }},
		"sum_overflows":           {root: newSum("$", always), adjust: func(r *planner.Request) { r.Segments = buildSegments(t, segment.MaxValue-1) }},
		"volatile_source": {root: newSum("$", always), adjust: func(r *planner.Request) {
			r.Snapshot["purchases"] = source.Table{Parts: []plan.Part{{ID: "random", Days: plan.Always}}, VolatileReason: "it is a view"}
		}},
		"grouping_exceeds_memory": {
			root:   plan.Node{Path: "$", Sequence: &plan.Sequence{Rows: always, Steps: [][]plan.Predicate{{}, {}}, Until: plan.Always.To}},
			adjust: func(r *planner.Request) { r.MaxGroupedRows = 1 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			request := planner.Request{
				Plan:     &plan.Plan{Zone: utc, UseIndex: true, Root: c.root},
				Snapshot: source.Snapshot{"purchases": {Parts: indexedParts}}, Segments: buildSegments(t, 500), Inputs: planner.NewInputs(), MaxGroupedRows: 1000,
			}
			if c.adjust != nil {
				c.adjust(&request)
			}
			var actual strings.Builder
			for round, isResolved := 1, true; isResolved; round++ {
				result := planner.Plan(request)
				fmt.Fprintf(&actual, "round %d\n", round)
				describeResult(&actual, result)
				isResolved = resolveInputs(request.Inputs, &result.Missing)
			}
			path := filepath.Join("testdata", name+".txt")
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(actual.String()), 0o600))
			}
			expected, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, string(expected), actual.String())
		})
	}
}

// resolveInputs answers the requests that need no segment, and reports whether there were any.
// A set is pending when it is first asked for, and computed once only pending sets are missing.
func resolveInputs(inputs *planner.Inputs, missing *planner.Missing) bool {
	for _, request := range missing.Sets {
		inputs.Sets[request.Key] = planner.SetInput{Method: planner.ByScan, IsPending: true}
	}
	for _, request := range missing.Values {
		inputs.Values[request.Key] = []string{"Oslo"}
	}
	for _, request := range missing.Emptiness {
		inputs.IsEmpty[request.Group] = false
	}
	for i := 0; i < len(missing.PendingSets) && !missing.HasRequests(); i++ {
		inputs.Sets[missing.PendingSets[i]] = planner.SetInput{Method: planner.ByScan, Bitmaps: []*roaring.Bitmap{roaring.BitmapOf(1)}}
	}
	return !missing.IsEmpty() && len(missing.InlineBuilds) == 0
}

func describeResult(out *strings.Builder, result *planner.Result) {
	for _, step := range result.Steps {
		if step.Method != "" {
			fmt.Fprintln(out, strings.TrimSuffix(fmt.Sprintf("  step %s: %s, %s", step.Path, step.Method, step.Reason), ", "))
		}
	}
	describeBuilds := func(kind string, requests []planner.SegmentRequest) {
		for _, request := range requests {
			var columns []string
			for _, spec := range request.Columns {
				columns = append(columns, spec.Column.Name)
			}
			fmt.Fprintf(out, "  %s build: parts %v, columns %v\n", kind, source.ListPartNames(request.Parts), columns)
		}
	}
	describeBuilds("inline", result.Missing.InlineBuilds)
	describeBuilds("background", result.BackgroundBuilds)
	if m := result.Missing; !m.IsEmpty() {
		fmt.Fprintf(out, "  missing: %d sets, %d values, %d emptiness checks, %d pending sets\n", len(m.Sets), len(m.Values), len(m.Emptiness), len(m.PendingSets))
		return
	}
	describeOperator(out, result.Root, "  ")
}

func describeOperator(out *strings.Builder, operator exec.Operator, indent string) {
	fmt.Fprintf(out, "%s-> %s\n", indent, operator)
	for _, child := range operator.Children() {
		describeOperator(out, child, indent+"  ")
	}
}
