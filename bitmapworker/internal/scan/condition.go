package scan

import (
	"fmt"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

func buildConditionQuery(b *sqlgen.Builder, c *plan.Condition) dictionary.Query {
	var q dictionary.Query
	for _, term := range c.Terms {
		q.Universe = append(q.Universe, dictionary.SelectAllRows(term.Rows.Source))
	}
	if c.IsPresence() {
		var client string
		client, q.ClientType = b.Client(c.Terms[0].Rows.Source)
		q.Text = sqlgen.Select(client) + b.From(c.Terms[0].Rows)
		q.Params = b.Params
		return q
	}

	arithmetic := c.ToArithmetic()
	var rows string
	rows, q.ClientType = buildMeasureRows(b, c.Terms, arithmetic.Measures)
	aggregates := make([]string, len(arithmetic.Measures))
	for i, measure := range arithmetic.Measures {
		aggregates[i] = buildAggregate(measure, sqlgen.ValueAlias(i))
	}
	grouped := fmt.Sprintf(" from (%s) group by %s", rows, sqlgen.ClientAlias)
	if c.Rank != nil {
		q.Text = buildRankQuery(b, c.Rank, aggregates, grouped)
	} else {
		bounds := make([]string, len(arithmetic.Bounds))
		for i, bound := range arithmetic.Bounds {
			bounds[i] = buildBoundCondition(b, bound, aggregates)
		}
		having := "ifNull(" + sqlgen.And(bounds) + ", 0)"
		if c.HoldsWithoutRows {
			having = "not " + having
		}
		q.Text = "select " + sqlgen.ClientAlias + grouped + " having " + having
	}
	q.Params = b.Params
	return q
}

// buildMeasureRows selects the rows of every term, with a value for each measure
// that is null in the rows of other terms.
func buildMeasureRows(b *sqlgen.Builder, terms []plan.Term, measures []plan.Measure) (text, clientType string) {
	clients := make([]string, len(terms))
	hasMixedTypes := false
	for i, term := range terms {
		var typ string
		clients[i], typ = b.Client(term.Rows.Source)
		hasMixedTypes, clientType = hasMixedTypes || (i > 0 && typ != clientType), typ
	}
	selects := make([]string, len(terms))
	for i, term := range terms {
		values := make([]string, len(measures))
		for j, measure := range measures {
			switch {
			case measure.TermIndex != i:
				values[j] = "null"
			case measure.Column == nil:
				values[j] = "1"
			default:
				values[j] = b.Comparable(measure.Column)
			}
		}
		if hasMixedTypes {
			clients[i], clientType = "toString("+clients[i]+")", "String"
		}
		selects[i] = sqlgen.Select(clients[i], values...) + b.From(term.Rows)
	}
	return strings.Join(selects, " union all "), clientType
}

// buildAggregate returns the aggregate of value for measure. A sum is taken in a type that 2^64 rows cannot overflow.
func buildAggregate(measure plan.Measure, value string) string {
	switch measure.Aggregate {
	case plan.Count:
		return "count(" + value + ")"
	case plan.Distinct:
		return "ifNull(uniqExact(" + value + "), 0)"
	case plan.Min, plan.Max:
		return fmt.Sprintf("%s(%s)", measure.Aggregate, value)
	}
	switch typ := measure.Column.ValueType(); {
	case typ.Digits <= 20:
		value = "toInt128(" + value + ")"
	case typ.Digits <= 39:
		value = "toInt256(" + value + ")"
	default:
		value = fmt.Sprintf("toInt256(%[1]s) + throwIf(abs(toFloat64(%[1]s)) > 1e39, 'a value is too large to be summed exactly')", value)
	}
	return "ifNull(sum(" + value + "), 0)"
}

func buildBoundCondition(b *sqlgen.Builder, bound plan.Bound, aggregates []string) string {
	value := aggregates[bound.Sum[0].Measures[0]]
	if !bound.IsPlain() {
		products := make([]string, len(bound.Sum))
		for i, product := range bound.Sum {
			products[i] = "toInt256(" + b.BigInt(product.Weight) + ")"
			for _, measure := range product.Measures {
				products[i] += " * toInt256(" + aggregates[measure] + ")"
			}
		}
		value = "(" + strings.Join(products, " + ") + ")"
	}
	var comparisons []string
	if bound.Min != nil {
		comparisons = append(comparisons, value+" >= "+b.BigInt(bound.Min))
	}
	if bound.Max != nil {
		comparisons = append(comparisons, value+" <= "+b.BigInt(bound.Max))
	}
	if bound.Outside {
		return "not " + sqlgen.And(comparisons)
	}
	return sqlgen.And(comparisons)
}

// buildRankQuery selects the clients whose rank is within rank.Count or rank.Percent, including ties.
func buildRankQuery(b *sqlgen.Builder, rank *plan.Rank, aggregates []string, grouped string) string {
	const score = "_m_score"
	value := aggregates[0]
	if len(aggregates) == 2 {
		// Two averages of under 10^9 values each differ by more than 10^-18, or not at all.
		value = fmt.Sprintf("intDiv(toInt256(%s) * toInt256(1e18), nullIf(%s, 0))", aggregates[0], aggregates[1])
	}
	scores := fmt.Sprintf("select %s, %s as %s%s having %[3]s is not null", sqlgen.ClientAlias, value, score, grouped)
	order := "order by " + score + " desc"
	if rank.Bottom {
		order = "order by " + score
	}
	if rank.Count > 0 {
		return fmt.Sprintf("select %s from (%s %s limit %s with ties)", sqlgen.ClientAlias, scores, order, b.Int(rank.Count))
	}
	share := rank.Percent.Shift(-2).Rat()
	return fmt.Sprintf("select %[1]s from (select %[1]s, rank() over (%s) - 1 as preceding_count, count() over () as client_count from (%s))"+
		" where preceding_count * %s < client_count * %s", sqlgen.ClientAlias, order, scores, b.BigInt(share.Denom()), b.BigInt(share.Num()))
}
