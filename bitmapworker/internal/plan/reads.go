package plan

import "slices"

// Read is what some part of a plan reads from one source.
type Read struct {
	Source  Source
	Window  Window
	Columns []Column
}

// Reads returns all that the plan reads.
func (p *Plan) Reads() []Read {
	all := Node{All: append([]Node{p.Root}, p.Report...), Not: p.Everybody}
	if p.By != nil {
		return p.By.Rows.AppendReads(all.Reads(), &p.By.Column)
	}
	return all.Reads()
}

// Reads returns all that the node reads, lookup tables included.
func (n *Node) Reads() []Read { return n.appendReads(nil) }

func (n *Node) appendReads(reads []Read) []Read {
	for _, operands := range [][]Node{n.All, n.Any} {
		for i := range operands {
			reads = operands[i].appendReads(reads)
		}
	}
	if n.Not != nil {
		reads = n.Not.appendReads(reads)
	}
	if n.Condition != nil {
		for _, term := range n.Condition.Terms {
			reads = term.Rows.AppendReads(reads, term.Column)
		}
	}
	if n.Sample != nil {
		reads = n.Sample.Population.appendReads(reads)
	}
	if n.List != nil {
		for _, contacts := range n.List.Contacts {
			reads = contacts.AppendReads(reads)
		}
	}
	if n.Sequence != nil {
		reads = n.Sequence.WithAllPredicates().AppendReads(reads, nil)
	}
	return reads
}

// WithAllPredicates returns s.Rows with the predicates of every step added, for listing the columns and tables that s
// reads.
func (s *Sequence) WithAllPredicates() RowFilter {
	rows := s.Rows
	rows.Where = slices.Concat(append([][]Predicate{rows.Where}, s.Steps...)...)
	if s.Unless != nil {
		rows.Where = append(rows.Where, *s.Unless...)
	}
	return rows
}

// AppendReads appends the reads of the filter and of column, which may be nil.
func (r RowFilter) AppendReads(reads []Read, column *Column) []Read {
	read := Read{Source: r.Source, Window: r.Window}
	for _, c := range []*Column{r.Source.Client, r.Source.Time, column} {
		if c != nil {
			read.Columns = append(read.Columns, *c)
		}
	}
	for _, predicate := range r.Where {
		read.Columns = append(read.Columns, predicate.Column)
		if predicate.Near != nil {
			read.Columns = append(read.Columns, predicate.Near.Longitude)
		}
		if predicate.Lookup != nil {
			reads = predicate.Lookup.Rows.AppendReads(reads, &predicate.Lookup.Column)
		}
	}
	return append(reads, read)
}
