package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/muster-engine/muster/tests/testenv"
)

// sales is a source that `muster load` appends to repeatedly, and replaces with every tenth file.
type sales struct {
	*cluster

	random *rand.Rand
	// people are the clients whose totals are checked. The other clients are new in each file, so runners race to number them.
	people              []string
	spent               map[string]int
	fileCount, rowCount int
}

func newSales(c *cluster, people []string) *sales {
	return &sales{cluster: c, random: rand.New(rand.NewPCG(*seed, 2)), people: slices.Clone(people)}
}

const rowsPerFile = 40

// loadNextFile loads the next file, retrying until it succeeds. A quarter of the attempts are killed within 400 ms.
func (s *sales) loadNextFile() bool {
	mode := "--append"
	if s.fileCount%10 == 0 {
		mode, s.spent, s.rowCount = "--replace", map[string]int{}, 0
	}
	s.fileCount, s.rowCount = s.fileCount+1, s.rowCount+rowsPerFile
	var file strings.Builder
	file.WriteString("id,day,amount\n")
	for i := range rowsPerFile / 2 {
		person, amount := s.people[s.random.IntN(len(s.people))], 1+s.random.IntN(9)
		s.spent[person] += amount
		fmt.Fprintf(&file, "%s,2024-0%d-15,%d\nnew-%d-%d,2024-01-15,1\n", person, 1+i%3, amount, s.fileCount, i)
	}
	return s.retry("load", func(ctx context.Context) error {
		cmd := s.newCommand("load", "sales", "-", "--client", "id", "--time", "day", mode)
		var out strings.Builder
		cmd.Stdin, cmd.Stderr = strings.NewReader(file.String()), &out
		if err := cmd.Start(); err != nil {
			return err
		}
		timeout := testenv.Timeout
		if s.random.IntN(4) == 0 {
			timeout = time.Duration(s.random.IntN(400)) * time.Millisecond
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("%w: %s", err, strings.TrimSpace(out.String()))
		}
		return nil
	})
}

// getExpectedResult returns a rule whose result a lost or duplicated file would change, and its members.
func (s *sales) getExpectedResult() (rule string, members []string, onlyCount bool) {
	threshold := 1 + s.rowCount/rowsPerFile
	members = []string{}
	for person, spent := range s.spent {
		if spent >= threshold {
			members = append(members, person)
		}
	}
	slices.Sort(members)
	return fmt.Sprintf(`{"source": "sales", "having": {"sum": "amount", "gte": %d}}`, threshold), members, false
}
