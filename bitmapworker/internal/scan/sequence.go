package scan

import (
	"fmt"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sequence"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

// buildSequenceQuery selects, in time order, each row that matches a step, with a mask whose bit i is set if it matches
// step i. The bit after the last step is for Unless.
func buildSequenceQuery(b *sqlgen.Builder, s *plan.Sequence) dictionary.Query {
	source := s.Rows.Source
	var stepConditions []string
	for _, step := range s.Steps {
		stepCondition := b.Predicates(step)
		if s.Until < s.Rows.Window.To {
			stepCondition = sqlgen.And([]string{stepCondition, b.Window(source.Time, plan.Window{From: plan.Earliest, To: s.Until})})
		}
		stepConditions = append(stepConditions, stepCondition)
	}
	if s.Unless != nil {
		stepConditions = append(stepConditions, b.Predicates(*s.Unless))
	}
	mask := make([]string, len(stepConditions))
	for i, stepCondition := range stepConditions {
		mask[i] = fmt.Sprintf("toInt64(ifNull(%s, 0)) * %d", stepCondition, int64(1)<<i)
	}
	client, clientType := b.Client(source)
	text := sqlgen.Select(client, "toInt64(assumeNotNull("+b.Integer(source.Time)+"))", strings.Join(mask, " + ")) +
		b.From(s.Rows, "("+strings.Join(stepConditions, " or ")+")")
	return dictionary.Query{
		Text: text, Params: b.Params, ClientType: clientType, ValueCount: 2, Sorted: true,
		Universe: []plan.RowFilter{dictionary.SelectAllRows(source)},
	}
}

// sequenceCollector takes the rows of [buildSequenceQuery], and collects the clients that satisfy the sequence.
type sequenceCollector struct {
	matcher *sequence.Matcher
	// client is the one whose rows are arriving.
	client  uint32
	matched setstore.Collector
}

func (c *sequenceCollector) Reset() {
	c.matcher.FinishClient()
	c.matched.Reset()
}

func (c *sequenceCollector) Add(clients []uint32, values [][]int64) {
	for row, client := range clients {
		if client != c.client {
			c.finishClient()
			c.client = client
		}
		c.matcher.AddRow(values[0][row], uint64(values[1][row]))
	}
}

func (c *sequenceCollector) finishClient() {
	if c.matcher.FinishClient() {
		c.matched.AddOne(c.client)
	}
}
