// Package delivery_test covers exports, destinations, the Kafka relay and the change feed.
package delivery_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

const webhookSecret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"

func TestMain(m *testing.M) {
	if err := os.Setenv("MUSTER_WEBHOOK_SECRET", webhookSecret); err != nil {
		panic(err)
	}
	testenv.Main(m)
}

// fixture is an installation in which a test sets the members of each audience explicitly.
type fixture struct {
	*testenv.Installation

	ruleCount int
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	c := newFixtureWithoutRunner(t)
	c.StartRunner(server.Options{})
	return c
}

func newFixtureWithoutRunner(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	c := &fixture{Installation: testenv.NewWithoutRunner(t)}
	c.CreateSource("memberships", "", "(rule_id UInt32, id String) engine = MergeTree order by rule_id")
	c.ExecSQL("update audience.settings set use_index = false")
	// Schedules go by the real clock, and would take locks and tasks at any point of a test.
	c.ExecSQL("delete from tq.chore where name = 'fire_schedules'")
	return c
}

// stopClock keeps a delivery from being retried before the test requests it.
func (c *fixture) stopClock() { c.ExecSQL("select tq.set_clock(now())") }

// createRule returns a rule that exactly these clients meet.
func (c *fixture) createRule(ids []string) string {
	c.T.Helper()
	c.ruleCount++
	batch, err := c.CH.PrepareBatch(c.T.Context(), "insert into "+c.Table("memberships"))
	require.NoError(c.T, err)
	for _, id := range ids {
		require.NoError(c.T, batch.Append(uint32(c.ruleCount), id))
	}
	require.NoError(c.T, batch.Send())
	return fmt.Sprintf(`{"source": "memberships", "where": {"rule_id": %d}}`, c.ruleCount)
}

// publish makes these clients the next version of an audience.
func (c *fixture) publish(audience string, ids []string) {
	c.T.Helper()
	c.ExecSQL("select audience.define($1, $2)", audience, c.createRule(ids))
	c.RunProcess("select audience.refresh($1)", audience)
}

// subscribe adds the destination "out", which gets an audience.
func (c *fixture) subscribe(audience string, target destination) {
	c.T.Helper()
	c.ExecSQL("select audience.add_destination('out', $1, $2)", target.target, target.options)
	c.ExecSQL("select audience.subscribe('out', $1)", audience)
}

func (c *fixture) waitUntilDelivered() {
	c.T.Helper()
	c.WaitUntilSQL("select bool_and(status = 'current') from audience.delivery_status")
}

// waitUntilFailing returns the error of a delivery, and pauses the destination to prevent retries.
func (c *fixture) waitUntilFailing() string {
	c.T.Helper()
	c.WaitUntilSQL("select bool_and(status = 'failing') from audience.delivery_status")
	c.ExecSQL("select audience.pause_destination('out')")
	return c.QueryValue[string]("select error from audience.delivery_status")
}

func (c *fixture) resumeDestination() {
	c.T.Helper()
	c.ExecSQL("select audience.resume_destination('out')")
	c.waitUntilDelivered()
}

// runForStdout runs a command that must succeed, and returns its standard output.
func (c *fixture) runForStdout(args ...string) string {
	c.T.Helper()
	stdout, _ := c.RunMuster(args...)
	return stdout
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(testenv.Timeout):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

// makeIDRange returns the ids from first to last, sorted as text.
func makeIDRange(first, last int) []string {
	ids := []string{}
	for id := first; id <= last; id++ {
		ids = append(ids, strconv.Itoa(id))
	}
	return sortIDs(ids)
}

func sortIDs(ids []string) []string { return append([]string{}, slices.Sorted(slices.Values(ids))...) }

// memberSet is a receiver's copy of an audience.
type memberSet map[string]bool

func (m memberSet) apply(entered, exited []string) {
	for _, id := range exited {
		delete(m, id)
	}
	for _, id := range entered {
		m[id] = true
	}
}

func (m memberSet) listIDs() []string { return sortIDs(slices.Collect(maps.Keys(m))) }

func decodeJSON[T any](t require.TestingT, text []byte) (value T) {
	require.NoError(t, json.Unmarshal(text, &value), "%s", text)
	return value
}

// edgeCaseIDs are those that a format or a spreadsheet might change.
var edgeCaseIDs = sortIDs([]string{
	"-1", "0", "007", "7", "4294967297", "18446744073709551615", "18446744073709551616", "=1+1", "+7", "@a", "-x", "'=x", "'a",
	"a,b", `say "hi"`, " padded ", "two\nlines", "tab\there", "Ünïcode", "<b>",
})

// suppress makes these clients the suppression list "stop".
func (c *fixture) suppress(ids ...string) {
	c.T.Helper()
	put := c.Command("list", "put", "stop", "-", "--kind", "id", "--suppression")
	put.Stdin = strings.NewReader(strings.Join(ids, "\n"))
	out, err := put.CombinedOutput()
	require.NoError(c.T, err, "%s", out)
}
