package oracle

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// NewRule returns a random rule, nested at most depth levels.
func (d *Dataset) NewRule(depth int) Rule {
	switch kind := d.IntN(12); {
	case depth > 0 && kind < 4:
		return d.newGroupRule(depth)
	case depth > 0 && kind < 6:
		inner := d.NewRule(depth - 1)
		return Rule{`{"not": ` + inner.JSON + `}`, func(c string) bool { return !inner.matches(c) }}
	}
	switch kind := d.IntN(14); {
	case kind < 3:
		return d.newAttributeRule()
	case kind < 5:
		return d.newSequenceRule()
	case kind < 6 && d.oneIn(2):
		return Rule{`{"list": "ids"}`, func(c string) bool { return slices.Contains(d.listMembers, c) }}
	case kind < 6:
		return Rule{`{"list": "hashes"}`, func(c string) bool {
			return slices.Contains(d.listMembers, c) && slices.ContainsFunc(d.People, func(r Row) bool { return r.Client == c })
		}}
	}
	return d.newConditionRule()
}

func (d *Dataset) newGroupRule(depth int) Rule {
	var operands []Rule
	var texts []string
	for range 1 + d.IntN(3) {
		operand := d.NewRule(depth - 1)
		operands, texts = append(operands, operand), append(texts, operand.JSON)
	}
	isAny := d.oneIn(2)
	return Rule{
		fmt.Sprintf(`{%q: [%s]}`, map[bool]string{true: "any", false: "all"}[isAny], strings.Join(texts, ", ")),
		func(c string) bool {
			return slices.ContainsFunc(operands, func(r Rule) bool { return r.matches(c) == isAny }) == isAny
		},
	}
}

func (d *Dataset) newAttributeRule() Rule {
	where := d.newWhere(d.newPeopleFilter, d.IntN(4))
	text := `{"source": "people", "where": ` + where.json
	near := filter{matches: func(Row) bool { return true }}
	if d.oneIn(6) {
		near = d.newNearFilter()
		text += `, "near": ` + near.json
	}
	return Rule{text + "}", func(c string) bool {
		return slices.ContainsFunc(d.People, func(r Row) bool { return r.Client == c && where.matches(r) && near.matches(r) })
	}}
}

// period is a `during`. Its bounds are computed at evaluation, since they depend on as_of.
type period struct {
	json string
	// getBounds returns nil for an open bound.
	getBounds func() (from, to *time.Time)
}

func (d *Dataset) newPeriod(needsBothBounds bool) period {
	n := 1 + d.IntN(3)
	switch kind := d.IntN(8); {
	case kind == 0:
		return period{fmt.Sprintf(`{"last": "%d days"}`, n*20), func() (_, _ *time.Time) {
			return new(d.getToday().AddDate(0, 0, 1-n*20)), new(d.getToday())
		}}
	case kind == 1:
		return period{fmt.Sprintf(`{"previous": "%d months"}`, n), func() (_, _ *time.Time) {
			first := d.getToday().AddDate(0, 0, 1-d.getToday().Day())
			return new(first.AddDate(0, -n, 0)), new(first.AddDate(0, 0, -1))
		}}
	case kind == 2:
		return period{fmt.Sprintf(`{"previous": "%d weeks"}`, n*3), func() (_, _ *time.Time) {
			monday := d.getToday().AddDate(0, 0, -(int(d.getToday().Weekday())+6)%7)
			return new(monday.AddDate(0, 0, -21*n)), new(monday.AddDate(0, 0, -1))
		}}
	case kind == 3 && !needsBothBounds:
		return period{fmt.Sprintf(`{"from": "%d days ago"}`, n*15), func() (_, _ *time.Time) { return new(d.getToday().AddDate(0, 0, -n*15)), nil }}
	case kind == 4 && !needsBothBounds:
		to := Start.AddDate(0, 0, d.IntN(dayCount))
		return period{fmt.Sprintf(`{"to": %q}`, to.Format(time.DateOnly)), func() (_, _ *time.Time) { return nil, &to }}
	}
	from := Start.AddDate(0, d.IntN(3), 0)
	to := from.AddDate(0, n, -1)
	if d.oneIn(2) {
		from = Start.AddDate(0, 0, d.IntN(dayCount))
		to = from.AddDate(0, 0, d.IntN(70))
	}
	return period{
		fmt.Sprintf(`{"from": %q, "to": %q}`, from.Format(time.DateOnly), to.Format(time.DateOnly)),
		func() (_, _ *time.Time) { return &from, &to },
	}
}

// newOptionalPeriod returns a period whose JSON is either `, "during": ...` or empty.
func (d *Dataset) newOptionalPeriod(needsBothBounds bool) period {
	if !needsBothBounds && d.oneIn(4) {
		return period{"", func() (_, _ *time.Time) { return nil, nil }}
	}
	p := d.newPeriod(needsBothBounds)
	p.json = `, "during": ` + p.json
	return p
}

func (d *Dataset) isInRange(r Row, from, to *time.Time) bool {
	if from == nil && to == nil {
		return true
	}
	return r.Time != nil && (from == nil || !d.getDate(*r.Time).Before(*from)) && (to == nil || !d.getDate(*r.Time).After(*to))
}

func (d *Dataset) newConditionRule() Rule {
	each := d.oneIn(4)
	where, during := d.newWhere(d.newEventFilter, d.IntN(5)/2), d.newOptionalPeriod(each)
	text := `{"source": "events", "where": ` + where.json + during.json
	test := func(c string, from, to *time.Time) bool { return len(d.listMatchingEvents(c, where, from, to)) > 0 }
	if !d.oneIn(4) {
		var having string
		having, test = d.newHaving(where)
		text += `, "having": ` + having
	}
	if !each {
		return Rule{text + "}", func(c string) bool {
			from, to := during.getBounds()
			return test(c, from, to)
		}}
	}

	text += `, "each": "month"`
	atLeast := 0
	if from, to := during.getBounds(); d.oneIn(2) && strings.Contains(during.json, "from") {
		atLeast = 1 + d.IntN(len(splitByMonth(*from, *to)))
		text += fmt.Sprintf(`, "at_least": %d`, atLeast)
	}
	return Rule{text + "}", func(c string) bool {
		from, to := during.getBounds()
		all := splitByMonth(*from, *to)
		passed := slices.DeleteFunc(slices.Clone(all), func(m [2]time.Time) bool { return !test(c, &m[0], &m[1]) })
		return len(passed) == len(all) || (atLeast > 0 && len(passed) >= atLeast)
	}}
}

// splitByMonth returns the first and last date of the range in each calendar month that it overlaps.
func splitByMonth(from, to time.Time) (all [][2]time.Time) {
	for day := from; !day.After(to); day = day.AddDate(0, 0, 1) {
		if day.Equal(from) || day.Day() == 1 {
			all = append(all, [2]time.Time{day, day})
		}
		all[len(all)-1][1] = day
	}
	return all
}

func (d *Dataset) listMatchingEvents(client string, where filter, from, to *time.Time) []Row {
	return filterRows(d.listVisibleEvents(client), func(r Row) bool { return where.matches(r) && d.isInRange(r, from, to) })
}

func (d *Dataset) newSequenceRule() Rule {
	var steps []filter
	var texts []string
	for range 1 + d.IntN(3) {
		step := d.newWhere(d.newEventFilter, d.IntN(2))
		steps, texts = append(steps, step), append(texts, step.json)
	}
	during := d.newOptionalPeriod(false)
	text := `{"source": "events", "sequence": [` + strings.Join(texts, ", ") + "]" + during.json
	within := 1000 * 24 * time.Hour
	if !d.oneIn(4) {
		hours := pickRandom(d, []int{12, 24, 24 * 7, 24 * 30})
		within, text = time.Duration(hours)*time.Hour, text+fmt.Sprintf(`, "within": "%d hours"`, hours)
	}
	notFollowedBy := filter{matches: func(Row) bool { return false }}
	if d.oneIn(3) {
		notFollowedBy = d.newWhere(d.newEventFilter, d.IntN(2))
		text += `, "not_followed_by": ` + notFollowedBy.json
	}

	return Rule{text + "}", func(c string) bool {
		from, to := during.getBounds()
		rows := filterRows(d.listVisibleEvents(c), func(r Row) bool { return r.Time != nil })
		var canComplete func(chain []time.Time) bool
		canComplete = func(chain []time.Time) bool {
			return slices.ContainsFunc(rows, func(r Row) bool {
				at := *r.Time
				if !steps[len(chain)].matches(r) || !d.isInRange(r, from, to) ||
					(len(chain) > 0 && (!at.After(chain[len(chain)-1]) || at.Sub(chain[0]) > within)) {
					return false
				}
				if len(chain)+1 < len(steps) {
					return canComplete(append(slices.Clone(chain), at))
				}
				return !slices.ContainsFunc(rows, func(other Row) bool {
					return other.Key != r.Key && notFollowedBy.matches(other) && !other.Time.Before(at) && other.Time.Sub(at) <= within
				})
			})
		}
		return canComplete(nil)
	}}
}
