// Package sequence decides whether one client's rows satisfy a [plan.Sequence]. The scan and the index share it.
// ClickHouse's windowFunnel cannot serve: it misses chains when rows share a time, and has no negative step.
package sequence

import (
	"math"
	"math/bits"

	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// noTime marks a chain that has not started or ended.
const noTime = math.MinInt64

// Matcher takes the rows of one client at a time, in ascending order of time.
//
// A row is given by its roles: bit i is set if it satisfies step i, and the bit after the last step's if it satisfies Unless.
type Matcher struct {
	stepCount int
	// within is the longest duration of a chain, in the units of the time column.
	within uint64

	// time is that of the latest rows, and roles the union of theirs.
	time  int64
	roles uint64
	// unlessRowCount counts those of them that satisfy Unless. lastStepIsUnless is true if one is also the last step.
	unlessRowCount   int
	lastStepIsUnless bool
	// starts[i] is the latest start of a chain that had reached step i before time.
	starts []int64
	// end is the earliest end of a complete chain that no Unless row has followed.
	end       int64
	isMatched bool
}

// NewMatcher returns a Matcher that has seen no row.
func NewMatcher(s *plan.Sequence) *Matcher {
	m := &Matcher{stepCount: len(s.Steps), within: math.MaxUint64, starts: make([]int64, len(s.Steps))}
	if time := s.Rows.Source.Time.ValueType(); s.Within > 0 && time.Kind == plan.Date {
		m.within = uint64(s.Within) / (24 * 60 * 60)
	} else if overflow, ticks := bits.Mul64(uint64(s.Within), uint64(math.Pow10(time.Scale))); s.Within > 0 && overflow == 0 {
		m.within = ticks
	}
	m.FinishClient()
	return m
}

// MayMatch reports whether a client whose rows together have roles has a row for every step.
func (m *Matcher) MayMatch(roles uint64) bool { return ^roles&(1<<m.stepCount-1) == 0 }

// AddRow takes the client's next row.
func (m *Matcher) AddRow(time int64, roles uint64) {
	if time != m.time {
		m.finishTime()
		m.time = time
	}
	m.roles |= roles
	if roles>>m.stepCount != 0 {
		m.unlessRowCount++
		m.lastStepIsUnless = m.lastStepIsUnless || roles>>(m.stepCount-1)&1 != 0
	}
}

// finishTime processes the rows of one time together. Going from the last step to the first keeps any of them from being
// the step after another. An Unless row does follow a last step of the same time, unless it is that step's own row.
func (m *Matcher) finishTime() {
	if m.roles == 0 {
		return
	}
	if m.unlessRowCount > 0 && m.end != noTime {
		m.isMatched = m.isMatched || uint64(m.time-m.end) > m.within
		m.end = noTime
	}
	isFollowed := m.unlessRowCount > 1 || m.unlessRowCount == 1 && !m.lastStepIsUnless
	for step := m.stepCount - 1; step >= 0; step-- {
		start := m.time
		if step > 0 {
			start = m.starts[step-1]
		}
		if m.roles>>step&1 == 0 || start == noTime || uint64(m.time-start) > m.within {
			continue
		}
		m.starts[step] = start
		if step == m.stepCount-1 && m.end == noTime && !isFollowed {
			m.end = m.time
		}
	}
	m.roles, m.unlessRowCount, m.lastStepIsUnless = 0, 0, false
}

// FinishClient reports whether the rows since the last call satisfy the sequence.
func (m *Matcher) FinishClient() bool {
	m.finishTime()
	isMatched := m.isMatched || m.end != noTime
	m.isMatched, m.end = false, noTime
	for step := range m.starts {
		m.starts[step] = noTime
	}
	return isMatched
}
