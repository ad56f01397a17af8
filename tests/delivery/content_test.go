package delivery_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/server"
)

func (c *fixture) refreshAudience() (outcome string) {
	c.T.Helper()
	processID := c.QueryValue[int64]("select audience.refresh('vip')")
	c.ExecSQL("call tq.wait($1, '2 minutes')", processID)
	return c.QueryValue[string]("select outcome from audience.outcome($1)", processID)
}

func (c *fixture) setEmail(clientID int, email string) {
	c.T.Helper()
	c.ExecClickHouse("alter table %s update email = '%s' where id = %d settings mutations_sync = 1", c.Table("people"), email, clientID)
}

// addPeople registers the source "people" with the clients 1 to 3, of whom 1 and 2 are in the audience "vip".
func (c *fixture) addPeople() {
	c.CreateSource("people", "", "(id UInt8, email String) engine = MergeTree order by id")
	c.Insert("people", "(1, 'a@example.com'), (2, 'b@example.com'), (3, 'c@example.com')")
	c.runForStdout("source", "contacts", "people", "--email", "email")
	c.publish("vip", makeIDRange(1, 2))
}

// readDeliveries returns the content of entered.csv for each delivery in outputDirectory, oldest first.
func readDeliveries(t *testing.T, outputDirectory string) (contents []string) {
	manifests, err := filepath.Glob(filepath.Join(outputDirectory, "vip", "*", "manifest.json"))
	require.NoError(t, err)
	for _, manifest := range manifests {
		contents = append(contents, string(readFile(t, filepath.Join(filepath.Dir(manifest), "entered.csv"))))
	}
	return contents
}

func hashEmail(email string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(email))) }

func TestDelivery_SendsChangedValuesOfUnchangedMembers(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		flags       []string
		formatEmail func(string) string
	}{
		"columns": {[]string{"--source", "people", "--columns", "email"}, func(email string) string { return email }},
		"for":     {[]string{"--for", "meta"}, hashEmail},
	} {
		t.Run(name, func(t *testing.T) {
			c, outputDirectory := newFixture(t), t.TempDir()
			c.addPeople()
			c.runForStdout(append([]string{"destination", "add", "out", outputDirectory, "--audience", "vip"}, test.flags...)...)
			c.waitUntilDelivered()
			assertDelivered := func(deliveryCount int, email string) {
				t.Helper()
				c.waitUntilDelivered()
				contents := readDeliveries(t, outputDirectory)
				require.Len(t, contents, deliveryCount)
				assert.Contains(t, contents[deliveryCount-1], test.formatEmail(email))
				assert.Len(t, strings.Fields(contents[deliveryCount-1]), 3)
			}

			c.setEmail(3, "non-member@example.com")
			require.Equal(t, "unchanged", c.refreshAudience())
			assertDelivered(1, "a@example.com")

			c.ExecSQL("select tq.pause('delivery')")
			c.setEmail(1, "new@example.com")
			require.Equal(t, "unchanged", c.refreshAudience())
			assert.Equal(t, "behind", c.QueryValue[string]("select status from audience.delivery_status"))
			c.ExecSQL("select tq.resume('delivery')")
			assertDelivered(2, "new@example.com")

			c.refreshAudience()
			assertDelivered(2, "new@example.com")

			c.setEmail(1, "a@example.com")
			c.ExecSQL("select audience.define('vip', $1, min_change => 1)", c.createRule(makeIDRange(1, 3)))
			require.Equal(t, "too small", c.refreshAudience())
			assertDelivered(3, "a@example.com")
		})
	}
}

func TestDelivery_RechecksValuesChangedWhileItRuns(t *testing.T) {
	c, target := newFixture(t), newS3Destination(t)
	c.addPeople()
	target.options.Source, target.options.Columns = "people", []string{"email"}
	c.subscribe("vip", target)
	c.waitUntilDelivered()

	// The manifest with the new value is stored, and its acknowledgement never arrives.
	target.breakpoint.countdown.Store(2)
	c.setEmail(1, "new@example.com")
	c.refreshAudience()
	receive(t, target.breakpoint.reached)
	interruptedDelivery := c.QueryValue[int64]("select delivery from audience.subscription")
	c.setEmail(1, "a@example.com")
	c.refreshAudience()
	c.resumeDestination()
	assert.Greater(t, c.QueryValue[int64]("select delivery from audience.subscription"), interruptedDelivery)
}

func TestDelivery_DropsAddressSharedWithSuppressedNonMember(t *testing.T) {
	c, outputDirectory := newFixture(t), t.TempDir()
	c.addPeople()
	c.setEmail(3, "a@example.com")
	c.runForStdout("destination", "add", "out", outputDirectory, "--audience", "vip", "--for", "meta")
	c.waitUntilDelivered()
	c.suppress("3")
	c.RunProcess("select audience.enforce_suppression()")
	c.waitUntilDelivered()
	contents := readDeliveries(t, outputDirectory)
	require.Len(t, contents, 2)
	assert.Equal(t, []string{"email,phone", hashEmail("b@example.com") + ","}, strings.Fields(contents[1]))
}

func TestRefresh_RewindOfSubscribedAudienceRequiresForce(t *testing.T) {
	c, e := newFeedFixture(t, server.FeedOptions{}), newEndpoint(t)
	c.ExecSQL("select tq.set_clock('2030-03-10 12:00Z')")
	c.CreateSource("orders", "day", "(id UInt8, day Date) engine = MergeTree order by id")
	c.Insert("orders", "(1, '2030-03-01'), (2, '2030-03-05'), (3, '2030-03-09')")
	c.ExecSQL(`select audience.define('vip', '{"source": "orders"}')`)
	c.refreshAudience()

	c.ExecSQL("select tq.pause('publish')")
	submittedEarlier := c.QueryValue[int64]("select audience.refresh('vip', '2030-03-02')")
	c.subscribe("vip", e.newDestination())
	c.ExecSQL("select tq.resume('publish')")
	const refusal = `as_of 2030-03-02 is before 2030-03-10, and would rewind audience "vip", which is delivered to "out"`
	_, err := c.PG.Exec(t.Context(), "call tq.wait($1, '2 minutes')", submittedEarlier)
	require.ErrorContains(t, err, refusal)

	assert.Contains(t, c.RunMusterExpectingError("audience", "refresh", "vip", "--as-of", "2030-03-02"), refusal)
	assert.Contains(t, c.RunMusterExpectingError("audience", "refresh", "vip", "--as-of", "2030-03-02", "--deadline", "2030-03-11"), refusal)
	assert.Equal(t, http.StatusConflict, c.http.Send("POST /v1/audiences/vip/refresh?as_of=2030-03-02", "").Status)
	assert.Contains(t, c.runForStdout("audience", "refresh", "vip", "--as-of", "2030-03-10"), "unchanged: version 1")

	c.runForStdout("audience", "refresh", "vip", "--as-of", "2030-03-02", "--force")
	c.waitUntilDelivered()
	assert.Equal(t, makeIDRange(1, 1), e.readMembers("vip"))
	c.runForStdout("audience", "refresh", "vip", "--as-of", "2030-03-06")
	c.waitUntilDelivered()
	assert.Equal(t, makeIDRange(1, 2), e.readMembers("vip"))
	assert.Contains(t, c.RunMusterExpectingError("audience", "refresh", "vip", "--as-of", "2030-03-05"), "is before 2030-03-06")
}
