package refresh_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAudienceCommand_MirrorsSQL(t *testing.T) {
	f := newFixture(t)
	runAudienceCommand := func(args ...string) string {
		stdout, stderr := f.RunMuster(append([]string{"audience"}, args...)...)
		return strings.Join(strings.Fields(stdout+" "+stderr), " ")
	}

	f.insertOrders(1, 10)
	runAudienceCommand("define", "buyers", buyers, "--min-change", "1%", "--max-age", "6h", "--cron", "0 7 * * *", "--no-guard")
	assert.Contains(t, runAudienceCommand("show", "buyers"), "cron 0 7 * * * max_age 06:00:00 min_change 0.01 guard false max_change 0.3")
	runAudienceCommand("define", "buyers", "--guard", "--max-change", "0.5")
	runAudienceCommand("unset", "buyers", "max-age", "cron")
	runAudienceCommand("activation", "buyers", "sale", "2030-04-01 09:00")
	assert.Contains(t, runAudienceCommand("show", "buyers"), `"orders"} min_change 0.01 guard true max_change 0.5 offers {"sale"`)
	runAudienceCommand("activation", "buyers", "sale", "--off")
	runAudienceCommand("max-lag", "orders", "26 hours")
	assert.Equal(t, "26:00:00", f.QueryValue[string]("select max_lag::text from audience.source_lag"))

	assert.Equal(t, "published: version 1 has 10 clients", runAudienceCommand("refresh", "buyers"))
	f.insertOrders(11, 30)
	runAudienceCommand("refresh", "buyers", "--deadline", "2030-03-01 13:00")
	f.waitUntilIdle()
	assert.Contains(t, runAudienceCommand("list"), "held: 20 clients would enter")
	assert.Contains(t, runAudienceCommand("held"), "buyers 30 20 0")
	assert.Equal(t, "published: version 2 has 30 clients", runAudienceCommand("approve", "buyers"))
	assert.Contains(t, runAudienceCommand("versions", "buyers"), "2 30 20 0 approval")
	assert.Equal(t, "published: version 3 has 0 clients", runAudienceCommand("refresh", "buyers", "--as-of", "2030-02-01"))

	runAudienceCommand("drop", "buyers")
	assert.Contains(t, f.RunMusterExpectingError("audience", "versions", "buyers"), `unknown audience "buyers"`)
}
