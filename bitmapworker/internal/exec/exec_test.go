package exec_test

import (
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/memory"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/internal/segment/segmenttest"
)

// The columns of the test data, each with another width.
const (
	timeIndex = iota
	amountIndex
	categoryIndex
	terminalIndex
	cityIndex
)

var columns = []segment.ColumnSpec{
	{Column: plan.Column{Name: "at", Type: "DateTime"}, Encoding: segment.Integer},
	{Column: plan.Column{Name: "amount", Type: "Nullable(Int64)"}, Encoding: segment.Integer},
	{Column: plan.Column{Name: "category", Type: "UInt8"}, Encoding: segment.Integer},
	{Column: plan.Column{Name: "terminal", Type: "UInt16"}, Encoding: segment.Integer},
	{Column: plan.Column{Name: "city", Type: "String"}, Encoding: segment.Text},
}

// row has a value for each of columns. That of the city is a number, whose decimal digits are its text.
type row [5]int64

// dataset is random rows in several segments, and by client.
type dataset struct {
	*rand.Rand
	segments []*segment.Segment
	byClient map[uint32][]row
	end      int64
	executor *exec.Executor
}

// newDataset returns a segment for each of rowCounts. Their times overlap. Amounts have up to amountBits bits.
func newDataset(t testing.TB, seed uint64, clientCount uint32, amountBits int, rowCounts ...int) *dataset {
	d := &dataset{Rand: rand.New(rand.NewPCG(seed, 0)), byClient: map[uint32][]row{}, end: int64(clientCount), executor: exec.NewExecutor(memory.NewBudget(1 << 30))}
	store := segmenttest.NewStore(t)
	_, isBenchmark := t.(*testing.B)
	for _, rowCount := range rowCounts {
		metadata := segment.Metadata{Parts: []plan.Part{{Rows: int64(rowCount)}}, Columns: columns, IsSorted: true}
		d.segments = append(d.segments, segmenttest.Build(t, store, metadata, int64(rowCount)*40, func(w *segment.Writer) {
			values := make([][]int64, len(columns))
			for range rowCount {
				client := d.Uint32N(d.Uint32N(clientCount) + 1)
				r := row{d.Int64N(100_000), d.Int64N(1<<amountBits) - 1<<amountBits/8, d.Int64N(12), d.Int64N(5000), d.Int64N(80)}
				if d.IntN(10) == 0 && !isBenchmark {
					r[amountIndex] = segment.Null
				}
				for i := range values {
					values[i] = append(values[i][:0], r[i])
				}
				values[cityIndex][0] = w.Rows.EncodeText(cityIndex, fmt.Append(nil, r[cityIndex]))
				if w.Rows.Add([]uint32{client}, values); !isBenchmark {
					d.byClient[client] = append(d.byClient[client], r)
				}
			}
		}))
	}
	return d
}

// drawRows returns a random filter, as the executor takes it and as a function.
func (d *dataset) drawRows() (exec.Rows, func(row) bool) {
	rows, checks := exec.Rows{Segments: d.segments, FilterKey: fmt.Sprint(d.Uint64())}, []func(row) bool{}
	for index, limit := range []int64{100_000, 200, 12, 5000, 80} {
		if d.IntN(3) != 0 {
			continue
		}
		predicate, listed := exec.Predicate{Column: columns[index], IsNegated: d.IntN(3) == 0}, map[int64]bool{}
		low := d.Int64N(limit)
		span := exec.Range{Low: low / 2, High: low}
		if isList := index >= categoryIndex; isList {
			for range 1 + d.Int64N(limit/2) {
				listed[d.Int64N(limit)] = true
			}
			span = exec.Range{Low: 1}
			for _, value := range slices.Sorted(maps.Keys(listed)) {
				predicate.Ranges, predicate.Texts = append(predicate.Ranges, exec.Range{Low: value, High: value}), append(predicate.Texts, fmt.Sprint(value))
			}
		} else {
			predicate.Ranges = []exec.Range{span}
		}
		rows.Filter.Predicates = append(rows.Filter.Predicates, predicate)
		checks = append(checks, func(r row) bool {
			return (listed[r[index]] || r[index] >= span.Low && r[index] <= span.High) != predicate.IsNegated
		})
	}
	return rows, func(r row) bool {
		return !slices.ContainsFunc(checks, func(check func(row) bool) bool { return !check(r) })
	}
}

// aggregate returns the aggregate of a column over the client's rows that pass, or nil if it has no value.
func (d *dataset) aggregate(client uint32, passes func(row) bool, function plan.Aggregate, columnIndex int) *big.Rat {
	var values []int64
	var sum int64
	for _, r := range d.byClient[client] {
		if passes(r) && r[columnIndex] != segment.Null {
			values, sum = append(values, r[columnIndex]), sum+r[columnIndex]
		}
	}
	slices.Sort(values)
	switch {
	case function == plan.Count:
		return big.NewRat(int64(len(values)), 1)
	case function == plan.Distinct:
		return big.NewRat(int64(len(slices.Compact(values))), 1)
	case function == plan.Sum:
		return big.NewRat(sum, 1)
	case len(values) == 0:
		return nil
	case function == plan.Avg:
		return big.NewRat(sum, int64(len(values)))
	case function == plan.Min:
		return big.NewRat(values[0], 1)
	}
	return big.NewRat(values[len(values)-1], 1)
}

func newMeasures(condition *plan.Condition, rows exec.Rows, columnIndex int) (measures []*exec.Measure) {
	for _, measure := range condition.ToArithmetic().Measures {
		measures = append(measures, &exec.Measure{Rows: rows, Aggregate: measure.Aggregate, Column: &columns[columnIndex]})
	}
	return measures
}

// expect checks the clients of the operator that newOperator returns. It runs it three times: without a rollup, building one, and from it.
func (d *dataset) expect(t *testing.T, newOperator func() exec.Operator, isMember func(client uint32) bool) {
	t.Helper()
	expected := roaring.New()
	for client := range uint32(d.end) {
		if isMember(client) {
			expected.Add(client)
		}
	}
	for range 3 {
		execution, operator := d.executor.Begin(d.end), newOperator()
		actual, err := execution.Materialize(t.Context(), operator)
		execution.Close()
		require.NoError(t, err)
		actual.RemoveRange(uint64(d.end), 1<<32)
		require.True(t, expected.Equals(actual), "%s: expected %d clients, got %d", operator, expected.GetCardinality(), actual.GetCardinality())
	}
}

var aggregates = []struct {
	function    plan.Aggregate
	columnIndex int
}{
	{plan.Count, amountIndex}, {plan.Sum, amountIndex}, {plan.Avg, amountIndex}, {plan.Min, amountIndex}, {plan.Max, amountIndex},
	{plan.Distinct, categoryIndex}, {plan.Distinct, terminalIndex}, {plan.Distinct, cityIndex},
}

func addDatasetSeeds(f *testing.F) {
	f.Add(uint64(1), uint8(8))
	f.Add(uint64(2), uint8(36))
}

func newFuzzDataset(t *testing.T, seed uint64, amountBits uint8) *dataset {
	return newDataset(t, seed, 70_000, int(amountBits%40), 80_000, 20_000, 100)
}

func FuzzComparison_MatchesReference(f *testing.F) {
	addDatasetSeeds(f)
	f.Fuzz(func(t *testing.T, seed uint64, amountBits uint8) {
		d := newFuzzDataset(t, seed, amountBits)
		for _, a := range aggregates {
			rows, passes := d.drawRows()
			threshold := d.aggregate(d.Uint32N(1000), passes, a.function, a.columnIndex)
			if threshold == nil {
				threshold = new(big.Rat)
			}
			comparison := plan.Comparison{Op: []plan.Op{plan.Gt, plan.Lte, plan.Eq, plan.Ne}[d.IntN(4)], Value: decimal.NewFromBigRat(threshold, 1)}
			condition := &plan.Condition{Terms: []plan.Term{{Aggregate: a.function, Column: &columns[a.columnIndex].Column}}, Comparisons: []plan.Comparison{comparison}}
			// A sparse selection takes another path.
			step := []uint32{1, 50}[d.IntN(2)]
			selection := roaring.New()
			for client := uint32(0); int64(client) < d.end; client += step {
				selection.Add(client)
			}
			d.expect(t, func() exec.Operator {
				operator, ok := exec.NewComparison(newMeasures(condition, rows, a.columnIndex), condition.ToArithmetic().Bounds)
				require.True(t, ok)
				return exec.NewAnd(exec.NewBitmap(selection), operator)
			}, func(client uint32) bool {
				value := d.aggregate(client, passes, a.function, a.columnIndex)
				if value == nil || client%step != 0 {
					return false
				}
				order := value.Cmp(comparison.Value.Rat())
				return map[plan.Op]bool{plan.Gt: order > 0, plan.Lte: order <= 0, plan.Eq: order == 0, plan.Ne: order != 0}[comparison.Op]
			})
		}
	})
}

func FuzzRank_MatchesReference(f *testing.F) {
	addDatasetSeeds(f)
	f.Fuzz(func(t *testing.T, seed uint64, amountBits uint8) {
		d := newFuzzDataset(t, seed, amountBits)
		for _, a := range aggregates {
			rows, passes := d.drawRows()
			rank, scores := plan.Rank{Bottom: d.IntN(2) == 0, Percent: decimal.New(1+d.Int64N(1000), -1)}, map[uint32]*big.Rat{}
			for client, clientRows := range d.byClient {
				if score := d.aggregate(client, passes, a.function, a.columnIndex); score != nil && slices.ContainsFunc(clientRows, passes) {
					if scores[client] = score; !rank.Bottom {
						score.Neg(score)
					}
				}
			}
			ranked := slices.SortedFunc(maps.Values(scores), (*big.Rat).Cmp)
			keptCount := rank.Percent.Mul(decimal.New(int64(len(ranked)), -2)).Ceil().IntPart()
			condition := &plan.Condition{Terms: []plan.Term{{Aggregate: a.function, Column: &columns[a.columnIndex].Column}}}
			d.expect(t, func() exec.Operator {
				operator, ok := exec.NewRank(newMeasures(condition, rows, a.columnIndex), rank)
				require.True(t, ok)
				return operator
			}, func(client uint32) bool { return scores[client] != nil && scores[client].Cmp(ranked[keptCount-1]) <= 0 })
		}
	})
}

func FuzzSetOperators_MatchReference(f *testing.F) {
	addDatasetSeeds(f)
	f.Fuzz(func(t *testing.T, seed uint64, amountBits uint8) {
		d := newFuzzDataset(t, seed, amountBits)
		allRows, filters := make([]exec.Rows, 5), make([]func(row) bool, 5)
		for i := range allRows {
			allRows[i], filters[i] = d.drawRows()
		}
		for minCount := 1; minCount <= len(allRows); minCount++ {
			d.expect(t, func() exec.Operator {
				var operands []exec.Operator
				for _, rows := range allRows {
					operands = append(operands, exec.NewPresence(rows))
				}
				return exec.NewNot(exec.NewAtLeast(minCount, operands...))
			}, func(client uint32) bool {
				count := 0
				for _, passes := range filters {
					if slices.ContainsFunc(d.byClient[client], passes) {
						count++
					}
				}
				return count < minCount
			})
		}
	})
}

func FuzzSequence_MatchesReference(f *testing.F) {
	addDatasetSeeds(f)
	f.Fuzz(func(t *testing.T, seed uint64, amountBits uint8) {
		d := newFuzzDataset(t, seed, amountBits)
		definition := &plan.Sequence{Rows: plan.RowFilter{Source: plan.Source{Time: &columns[timeIndex].Column}}, Steps: make([][]plan.Predicate, 2), Within: 20_000}
		for range 4 {
			rows, passes := d.drawRows()
			first, isFirst := d.drawRows()
			second, isSecond := d.drawRows()
			d.expect(t, func() exec.Operator {
				return exec.NewSequence(definition, rows, columns[timeIndex], []exec.Filter{first.Filter, second.Filter})
			}, func(client uint32) bool {
				return slices.ContainsFunc(d.byClient[client], func(a row) bool {
					return passes(a) && isFirst(a) && slices.ContainsFunc(d.byClient[client], func(b row) bool {
						return passes(b) && isSecond(b) && b[timeIndex] > a[timeIndex] && b[timeIndex]-a[timeIndex] <= definition.Within
					})
				})
			})
		}
	})
}

func TestBreakDown_MatchesReference(t *testing.T) {
	d := newFuzzDataset(t, 3, 8)
	for _, columnIndex := range []int{categoryIndex, cityIndex} {
		members, isMember := d.drawRows()
		rows, passes := d.drawRows()
		expected := exec.Breakdown{Counts: map[exec.Value]uint64{}}
		for _, clientRows := range d.byClient {
			if !slices.ContainsFunc(clientRows, isMember) {
				continue
			}
			values := map[exec.Value]bool{}
			for _, r := range clientRows {
				if passes(r) && columnIndex == cityIndex {
					values[exec.Value{Text: fmt.Sprint(r[columnIndex])}] = true
				} else if passes(r) {
					values[exec.Value{Integer: r[columnIndex]}] = true
				}
			}
			if expected.MemberCount++; len(values) == 0 {
				expected.WithoutValue++
			}
			for value := range values {
				expected.Counts[value]++
			}
		}
		require.True(t, rows.IsEnumerable(columns[columnIndex], 100))
		execution := d.executor.Begin(d.end)
		actual, err := execution.BreakDown(t.Context(), exec.NewPresence(members), rows, columns[columnIndex])
		execution.Close()
		require.NoError(t, err)
		assert.Equal(t, expected, actual)
	}
	assert.False(t, (&exec.Rows{Segments: d.segments}).IsEnumerable(columns[terminalIndex], 2000))
}

func TestNewComparison_RefusesOverflow(t *testing.T) {
	d := newDataset(t, 1, 10, 60, 1000)
	condition := &plan.Condition{Terms: []plan.Term{{Aggregate: plan.Sum, Column: &columns[amountIndex].Column}}, Comparisons: []plan.Comparison{{Op: plan.Gt}}}
	_, ok := exec.NewComparison(newMeasures(condition, exec.Rows{Segments: d.segments}, amountIndex), condition.ToArithmetic().Bounds)
	assert.False(t, ok)
}

func BenchmarkComparison(b *testing.B) {
	const rowCount = 4_000_000
	d := newDataset(b, 1, 1_600_000, 21, rowCount)
	for _, a := range aggregates {
		b.Run(fmt.Sprint(a.function, " of ", columns[a.columnIndex].Column.Name), func(b *testing.B) {
			condition := &plan.Condition{Terms: []plan.Term{{Aggregate: a.function, Column: &columns[a.columnIndex].Column}}, Comparisons: []plan.Comparison{{Op: plan.Gt, Value: decimal.New(3, 0)}}}
			for b.Loop() {
				rows := exec.Rows{Segments: d.segments, FilterKey: fmt.Sprint(d.Uint64())}
				operator, _ := exec.NewComparison(newMeasures(condition, rows, a.columnIndex), condition.ToArithmetic().Bounds)
				execution := d.executor.Begin(d.end)
				_, err := execution.Count(b.Context(), operator)
				execution.Close()
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/rowCount, "ns/row")
		})
	}
}
