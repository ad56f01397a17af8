package oracle

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
)

// aggregate is "sum": "amount" or the like. Its compute function returns nil for null.
type aggregate struct {
	json    string
	compute func([]Row) *big.Rat
}

func (d *Dataset) newAggregate() aggregate {
	name := pickRandom(d, []string{"count", "count", "sum", "sum", "sum", "avg", "min", "max", "distinct"})
	if name == "count" {
		return aggregate{`"count": "*"`, func(rows []Row) *big.Rat { return big.NewRat(int64(len(rows)), 1) }}
	}
	column := pickRandom(d, []string{"amount", "amount", "qty", "total", "props.size"})
	if name == "distinct" {
		column = pickRandom(d, []string{"amount", "code"})
	}
	return aggregate{fmt.Sprintf("%q: %q", name, column), func(rows []Row) *big.Rat {
		var values []*big.Rat
		sum := new(big.Rat)
		for _, r := range rows {
			if value, ok := r.Numbers[column]; ok {
				values = append(values, value.Rat())
				sum.Add(sum, value.Rat())
			}
		}
		slices.SortFunc(values, (*big.Rat).Cmp)
		switch {
		case name == "sum":
			return sum
		case name == "distinct":
			return big.NewRat(int64(len(slices.CompactFunc(values, func(a, b *big.Rat) bool { return a.Cmp(b) == 0 }))), 1)
		case len(values) == 0:
			return nil
		case name == "avg":
			return sum.Quo(sum, big.NewRat(int64(len(values)), 1))
		case name == "min":
			return values[0]
		}
		return values[len(values)-1]
	}}
}

var operators = []string{"eq", "ne", "gt", "gte", "lt", "lte"}

// satisfies reports whether an operator holds, given the sign of left minus right.
func satisfies(op string, sign int) bool {
	return map[string]bool{"eq": sign == 0, "ne": sign != 0, "gt": sign > 0, "gte": sign >= 0, "lt": sign < 0, "lte": sign <= 0}[op]
}

type clientPredicate func(client string, from, to *time.Time) bool

func (d *Dataset) newHaving(where filter) (string, clientPredicate) {
	if d.oneIn(12) {
		return d.newFirstOrLastDayPredicate(where)
	}
	left := d.newAggregate()
	if d.oneIn(8) {
		return d.newRankPredicate(left, where)
	}
	texts := []string{left.json}
	var tests []clientPredicate
	for _, i := range d.Perm(len(operators))[:1+d.IntN(4)/3] {
		text, right := d.newThreshold()
		texts = append(texts, fmt.Sprintf("%q: %s", operators[i], text))
		tests = append(tests, func(c string, from, to *time.Time) bool {
			a, b := left.compute(d.listMatchingEvents(c, where, from, to)), right(c, from, to)
			return a != nil && b != nil && satisfies(operators[i], a.Cmp(b))
		})
	}
	return "{" + strings.Join(texts, ", ") + "}", func(c string, from, to *time.Time) bool {
		return !slices.ContainsFunc(tests, func(test clientPredicate) bool { return !test(c, from, to) })
	}
}

func (d *Dataset) newThreshold() (string, func(client string, from, to *time.Time) *big.Rat) {
	if !d.oneIn(4) {
		text := pickRandom(d, []string{"0", "0", "1", "1", "2", "3", "-1", "1.5", "10.1", "20.2", "20.199", "30.3", "-10.1", "50.5", "1e30"})
		value, _ := new(big.Rat).SetString(text)
		return text, func(string, *time.Time, *time.Time) *big.Rat { return value }
	}
	other, where, times := d.newAggregate(), d.newWhere(d.newEventFilter, d.IntN(2)), pickRandom(d, []string{"1", "0.5", "0.3", "2", "-1"})
	factor, _ := new(big.Rat).SetString(times)
	return fmt.Sprintf(`{%s, "where": %s, "times": %s}`, other.json, where.json, times), func(c string, from, to *time.Time) *big.Rat {
		if value := other.compute(d.listMatchingEvents(c, where, from, to)); value != nil {
			return new(big.Rat).Mul(value, factor)
		}
		return nil
	}
}

func (d *Dataset) newFirstOrLastDayPredicate(where filter) (string, clientPredicate) {
	name, op, daysAgo := pickRandom(d, []string{"min", "max"}), pickRandom(d, operators), d.IntN(100)
	return fmt.Sprintf(`{%q: "at", %q: "%d days ago"}`, name, op, daysAgo+1), func(c string, from, to *time.Time) bool {
		var all []time.Time
		for _, r := range d.listMatchingEvents(c, where, from, to) {
			if r.Time != nil {
				all = append(all, d.getDate(*r.Time))
			}
		}
		if slices.SortFunc(all, time.Time.Compare); name == "max" {
			slices.Reverse(all)
		}
		return len(all) > 0 && satisfies(op, all[0].Compare(d.getToday().AddDate(0, 0, -daysAgo-1)))
	}
}

func (d *Dataset) newRankPredicate(score aggregate, where filter) (string, clientPredicate) {
	side, n, percent := pickRandom(d, []string{"top", "bottom"}), 1+d.IntN(8), d.oneIn(2)
	text := fmt.Sprintf(`{%s, %q: %d}`, score.json, side, n)
	if percent {
		text = fmt.Sprintf(`{%s, %q: "%d%%"}`, score.json, side, n*10)
	}
	return text, func(c string, from, to *time.Time) bool {
		scores := map[string]*big.Rat{}
		for _, client := range d.Clients {
			if rows := d.listMatchingEvents(client, where, from, to); len(rows) > 0 && score.compute(rows) != nil {
				scores[client] = score.compute(rows)
			}
		}
		if scores[c] == nil {
			return false
		}
		betterCount := 0
		for _, other := range scores {
			if sign := other.Cmp(scores[c]); sign != 0 && (sign > 0) == (side == "top") {
				betterCount++
			}
		}
		return (percent && betterCount*10 < n*len(scores)) || (!percent && betterCount < n)
	}
}
