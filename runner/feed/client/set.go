package client

// idSet holds the members of one audience. Numeric ids are stored as integers, which take a third of the memory of
// strings and have no pointers for the garbage collector to scan.
type idSet struct {
	version int
	numbers map[uint64]struct{}
	texts   map[string]struct{}
}

func newIDSet() *idSet { return &idSet{numbers: map[uint64]struct{}{}, texts: map[string]struct{}{}} }

func (s *idSet) size() int { return len(s.numbers) + len(s.texts) }

func (s *idSet) contains(id string) (found bool) {
	if n, ok := parseCanonicalNumber(id); ok {
		_, found = s.numbers[n]
	} else {
		_, found = s.texts[id]
	}
	return found
}

func (s *idSet) apply(page *Page) {
	for _, id := range page.Exited {
		if n, ok := parseCanonicalNumber(id); ok {
			delete(s.numbers, n)
		} else {
			delete(s.texts, id)
		}
	}
	for _, id := range page.Entered {
		if n, ok := parseCanonicalNumber(id); ok {
			s.numbers[n] = struct{}{}
		} else {
			s.texts[id] = struct{}{}
		}
	}
	s.version = page.Version
}

// parseCanonicalNumber parses "7" but not "007", which is a different id.
func parseCanonicalNumber(id string) (n uint64, ok bool) {
	if id == "" || len(id) > 19 || id[0] == '0' {
		return 0, false
	}
	for _, digit := range []byte(id) {
		if digit < '0' || digit > '9' {
			return 0, false
		}
		n = n*10 + uint64(digit-'0')
	}
	return n, true
}
