package source

import "github.com/muster-engine/muster/bitmapworker/internal/plan"

// CorrectSource sets source.ReadMode to the mode that its table had at the time of the snapshot.
func (s Snapshot) CorrectSource(source *plan.Source) {
	if mode := s[source.Name].ReadMode; mode != nil {
		source.ReadMode = *mode
	}
}

func (s Snapshot) hasCorrections() bool {
	for _, table := range s {
		if table.ReadMode != nil {
			return true
		}
	}
	return false
}

// CorrectPlan applies CorrectSource to every source of a plan, so that a plan compiled before a change of engine still runs.
func (s Snapshot) CorrectPlan(p *plan.Plan) {
	s.correctNode(&p.Root)
	s.correctNode(p.Everybody)
	s.correctNodes(p.Report)
	if p.By != nil {
		s.correctRowFilter(&p.By.Rows)
	}
}

func (s Snapshot) correctNodes(nodes []plan.Node) {
	for i := range nodes {
		s.correctNode(&nodes[i])
	}
}

func (s Snapshot) correctNode(n *plan.Node) {
	switch {
	case n == nil:
	case n.Condition != nil:
		for i := range n.Condition.Terms {
			s.correctRowFilter(&n.Condition.Terms[i].Rows)
		}
	case n.Sequence != nil:
		s.CorrectSource(&n.Sequence.Rows.Source)
		s.correctPredicates(n.Sequence.WithAllPredicates().Where)
	case n.List != nil:
		for i := range n.List.Contacts {
			s.CorrectSource(&n.List.Contacts[i].Source)
		}
	case n.Sample != nil:
		s.correctNode(&n.Sample.Population)
	default:
		s.correctNodes(n.All)
		s.correctNodes(n.Any)
		s.correctNode(n.Not)
	}
}

func (s Snapshot) correctRowFilter(rows *plan.RowFilter) {
	s.CorrectSource(&rows.Source)
	s.correctPredicates(rows.Where)
}

func (s Snapshot) correctPredicates(predicates []plan.Predicate) {
	for _, predicate := range predicates {
		if predicate.Lookup != nil {
			s.correctRowFilter(&predicate.Lookup.Rows)
		}
	}
}
