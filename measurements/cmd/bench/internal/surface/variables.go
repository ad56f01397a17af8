package surface

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/muster-engine/muster/measurements/dataset"
)

const quarter = `"source": "transactions", "during": {"previous": "3 months"}`

// expandVariable returns what $name stands for. Rules and entries are new each time, so that no result comes from the
// queue's cache. ${name.csv} is the path of a file that holds $name, and ${name.quoted} its items as JSON strings.
func (s *fixture) expandVariable(name string) string {
	s.serial++
	if name, extension, ok := strings.Cut(name, "."); extension == "quoted" {
		return `"` + strings.ReplaceAll(s.expandVariable(name), ",", `","`) + `"`
	} else if ok {
		return s.writeFile(name, extension)
	}
	switch name {
	case "id":
		return strconv.FormatInt(s.id, 10)
	case "n":
		return strconv.Itoa(s.round)
	case "dir":
		return s.directory
	case "client":
		return s.drawClientID()
	case "half":
		return `{"source": "clients", "where": {"age": {"lt": 48}}}`
	case "tenth":
		return `{"source": "clients", "where": {"age": {"lt": 24}}}`
	case "rule":
		return fmt.Sprintf(`{"all": [%s, {%s, "where": {"mcc": {"in": [5812, 5814]}}}]}`, s.newSpendCondition(), quarter)
	case "wide":
		return `{"any": [` + joinRepeated(s.size.width/2, ",", s.newBranch) + `]}`
	case "long":
		return `{"source": "transactions", "where": {"terminal": {"in": [` +
			joinRepeated(s.size.values, ",", func() string { return strconv.Itoa(rand.IntN(dataset.Terminals)) }) + `]}}}`
	case "sequence":
		return fmt.Sprintf(`{%s, "sequence": [{"mcc": 5411}, {"mcc": 5814}, {"mcc": 5499}], "within": "%d minutes"}`, quarter, 20_000+s.serial)
	case "graph":
		return "[" + joinRepeated(s.size.shortListLength, ",", func() string { s.serial++; return fmt.Sprintf(`{"name": "%d", "type": "step"}`, s.serial) }) + "]"
	case "few":
		return joinRepeated(s.size.shortListLength, ",", s.drawClientID)
	case "ids":
		return joinRepeated(s.size.entries, ",", s.drawClientID)
	case "phones":
		return joinRepeated(s.size.entries, ",", s.drawPhone)
	case "hashes":
		return joinRepeated(s.size.entries, ",", func() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s.drawPhone()))) })
	case "orders":
		return "client_id,time,amount\n" + joinRepeated(s.size.entries, "\n", func() string {
			return fmt.Sprintf("%s,%s,%.2f", s.drawClientID(), drawRecentTime().Format(time.DateTime), 1000*rand.Float64())
		})
	case "event":
		return s.newEvent()
	case "events":
		return joinRepeated(s.size.entries, "\n", s.newEvent)
	}
	panic("a script uses the unknown variable $" + name)
}

func (s *fixture) writeFile(name, extension string) string {
	content := s.expandVariable(name)
	if extension == "txt" {
		content = strings.ReplaceAll(content, ",", "\n")
	}
	path := filepath.Join(s.directory, fmt.Sprint(s.serial, ".", extension))
	_ = os.WriteFile(path, []byte(content), 0o600) // the command that is to read it reports the error
	return path
}

func (s *fixture) newSpendCondition() string {
	s.serial++
	return fmt.Sprintf(`{%s, "having": {"sum": "amount", "gt": %d.%06d}}`, quarter, 3000+rand.IntN(5000), s.serial)
}

func (s *fixture) newBranch() string {
	return fmt.Sprintf(`{"all": [%s, {"source": "clients", "where": {"age": %d}}]}`, s.newSpendCondition(), 18+rand.IntN(60))
}

// drawClientID returns an id as [dataset.Bank.FormatID] computes it.
func (s *fixture) drawClientID() string {
	return strconv.Itoa((rand.IntN(s.size.clients) + 1) * 2654435761 & 0xffffffffff)
}

func (s *fixture) drawPhone() string {
	return fmt.Sprint("+79", 100_000_000+rand.IntN(2*s.size.clients))
}

func (s *fixture) newEvent() string {
	return fmt.Sprintf(`{"event_id":"%x","client_id":%q,"time":%q,"name":"view","key%d":%d}`,
		rand.Uint64(), s.drawClientID(), drawRecentTime().Format(time.RFC3339), s.round, rand.IntN(50))
}

func drawRecentTime() time.Time { return time.Now().UTC().Add(-rand.N(30 * 24 * time.Hour)) }

func joinRepeated(count int, separator string, item func() string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}
