package console_test

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/measurements/dataset"
)

var clients = flag.Int("clients", 5000, "the number of clients in the data set of the test of every page")

const diners = `{"all": [
	{"source": "transactions", "during": {"previous": "3 months"}, "having": {"sum": "amount", "gt": 5000}},
	{"source": "transactions", "during": {"last": "90 days"}, "where": {"mcc": {"in": [5812, 5814]}}},
	{"source": "clients", "where": {"age": {"gte": 25}}},
	{"not": {"list": "opted_out"}}]}`

// setUpBankDataset creates the bank data set, a list, three audiences with several versions and a held refresh, and signs in.
func (b browser) setUpBankDataset() {
	today := time.Now().UTC()
	require.NoError(b.T, dataset.Bank{Database: b.Database, Clients: *clients, Transactions: 10 * *clients, LastMonth: today}.
		Generate(b.T.Context(), b.Store, func() {}))
	b.ExecSQL(`call audience.put_list('opted_out', $1, 'id')`,
		b.Call[struct{ IDs []string }](http.StatusOK, fmt.Sprint("POST /v1/members?limit=", min(*clients/20, 100000)),
			`{"rule": {"source": "clients", "where": {"segment": "affluent"}}}`).IDs)
	b.ExecSQL(`select
		audience.define('Big diners', $1, description => 'For the restaurant cashback offer'),
		audience.define('Flyers', '{"source": "transactions", "during": {"last": "6 months"}, "where": {"mcc": 4511}}', cron => '0 6 1 1 *'),
		audience.define('Kazan', '{"source": "clients", "where": {"region": "Kazan"}}')`, diners)
	refresh := func(name string, daysAgo int) {
		b.Call[struct{ Outcome string }](http.StatusOK, fmt.Sprintf("POST /v1/audiences/%s/refresh?wait=true&as_of=%s",
			name, today.AddDate(0, 0, -daysAgo).Format(time.DateOnly)), "")
	}
	for daysAgo := 280; daysAgo >= 0; daysAgo -= 40 {
		refresh("Big%20diners", daysAgo)
		refresh("Flyers", daysAgo)
	}
	refresh("Kazan", 0)
	b.ExecSQL(`select audience.define('Kazan', '{"source": "clients", "where": {"region": "Kazan", "age": {"lt": 30}}}')`)
	b.ExecSQL("call tq.wait($1)", b.QueryValue[int64]("select audience.refresh('Kazan', deadline => now())"))
	b.Token = b.QueryValue[string]("select audience.create_token('marketing', '{write}')")
	b.signIn()
}

func testEveryPage(b browser) {
	b.setUpBankDataset()
	count := func(rule string) string {
		return humanize.Comma(b.Call[struct{ Size int64 }](http.StatusOK, "POST /v1/count", `{"rule": `+rule+`}`).Size)
	}

	b.openPage("build/Big%20diners")
	b.fillField("Value", "21")
	b.waitForSize(count(strings.Replace(diners, `"gte": 25`, `"gte": 21`, 1)))
	b.fillField("Value", "25")
	b.waitForSize(count(diners))
	b.takeScreenshot("build")

	b.openPage("audiences")
	b.waitForText(".overlap strong", count(b.QueryValue[string](`
		select jsonb_build_object('all', jsonb_agg(jsonb_build_object('audience', name, 'version', version)))::text
		from audience.audience where name <> 'Flyers'`)))
	b.takeScreenshot("audiences")
	b.pressControl("Approve")
	b.waitForText("dialog", "published and delivered")
	b.pressControl("Approve")
	b.waitUntil(`!document.querySelector(".held")`)
	b.openPage("audiences/Kazan")
	b.waitForText("td", "approval")
	b.waitForSize(count(`{"audience": "Kazan"}`))

	b.openPage("audiences/Big%20diners")
	assert.Equal(b.T, b.QueryValue[int]("select version from audience.audience where name = 'Big diners'"),
		eval[int](b, `document.querySelectorAll(".history .column").length`))
	b.selectOption("Break down by", "clients: region")
	b.waitForText(".bars li", "Kazan"+count(`{"all": [{"audience": "Big diners"}, {"source": "clients", "where": {"region": "Kazan"}}]}`))
	b.fillField("Client id", b.Call[struct{ IDs []string }](http.StatusOK, "GET /v1/audiences/Big%20diners/members?limit=1", "").IDs[0])
	b.waitForText(".findings li", "Yesis in the current version")
	b.waitForText(".findings li", "Noin list opted_out")
	b.takeScreenshot("audience")
	b.pressControl("Timeline")
	b.waitForText(".timeline", "publish")
	b.takeScreenshot("process")

	b.openPage("funnel")
	for _, code := range []string{"4511", "7011", "5812"} {
		if code == "5812" {
			b.pressControl("+ Step")
		}
		b.waitUntil(`(document.querySelector(".step:not(:has(select)) .button").click(), true)`)
		b.selectOption("Column", "mcc")
		b.fillField("Value", code)
	}
	b.fillField("Time limit", "90")
	b.waitForText(".funnel li:last-child strong",
		count(`{"source": "transactions", "sequence": [{"mcc": 4511}, {"mcc": 7011}, {"mcc": 5812}], "within": "90 days"}`))
	b.takeScreenshot("funnel")

	for page, text := range map[string]string{"lists": "opted_out", "sources": "Decimal(18, 2)", "processes": "Completed", "reports": "execution"} {
		b.openPage(page)
		b.waitForText("td", text)
		b.takeScreenshot(page)
	}

	b.openPage("queues")
	b.ExecSQL(`select tq.set_queue('heavy', 0),
		tq.submit('idle', (select jsonb_agg(jsonb_build_object('name', 't' || n, 'type', 'idle', 'queue', 'heavy')) from generate_series(1, 37) n))`)
	b.waitForText("td .badge", "37")
	b.takeScreenshot("queues")

	b.runActions(chromedp.EmulateViewport(420, 800))
	b.openPage("build/Big%20diners")
	b.takeScreenshot("narrow")
}
