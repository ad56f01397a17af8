package console_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// setUpOrders creates four clients with orders, and signs in.
func (b browser) setUpOrders() {
	b.CreateSource("orders", "at", `(id UInt64, at DateTime('UTC'), item String, amount Decimal(18, 2), code UInt64, paid Bool,
		tags Map(String, String)) engine MergeTree order by id`)
	b.Insert("orders", `
		(1, '2025-01-01 10:00:00', 'tea', 10.10, 9007199254740992, true, {}), (1, '2025-01-02 10:00:00', 'cake', 20, 0, true, {}),
		(2, '2025-01-01 10:00:00', 'tea', 5, 9007199254740993, false, {'by': 'app'}),
		(3, '2025-02-01 10:00:00', 'cake', 7, 9007199254740993, true, {}),
		(4, '2025-03-01 10:00:00', 'tea', 100, 0, true, {})`)
	b.signIn()
}

func (b browser) waitForSize(size string) {
	b.T.Helper()
	b.waitUntil(`!document.querySelector("[aria-busy]") && document.querySelector("output")?.textContent === %s`, size)
}

func (b browser) assertStoredRule(name, rule string) {
	b.T.Helper()
	assert.Equal(b.T, b.QueryValue[string]("select $1::jsonb::text", rule),
		b.QueryValue[string]("select rule::text from audience.audience where name = $1", name))
}

func testBuilding(b browser) {
	b.setUpOrders()
	assert.NotContains(b.T, eval[string](b, "location.href"), b.Token)
	b.waitForSize("4")

	// Focus moves to whatever is added, so that Tab leads through its controls.
	b.pressControl("+ Condition")
	b.pressControl("+ Filter")
	b.typeKeys(kb.Tab, kb.Tab, "tea")
	b.waitForSize("3")
	b.pressControl("+ Condition")
	b.focusControl("Measure")
	b.typeKeys("s", kb.Tab, kb.Tab, kb.Tab, "30.09")
	b.waitForSize("2")
	assert.Equal(b.T, []string{"everybody4", "orders: item is tea−13", "orders: sum of amount is over 30.09−12"},
		eval[[]string](b, `[...document.querySelectorAll(".bars li")].map((e) => e.textContent)`))

	b.typeKeys("x")
	b.waitForText("[role=alert]", `$.all[1].having.gt: expected a number, not "30.09x"`)
	b.waitForText(".invalid", "sum of")
	b.typeKeys(kb.Backspace)
	b.waitForSize("2")

	b.pressControl("Save audience")
	b.typeKeys("Tea lovers", kb.Enter)
	b.waitForText("h1", "Tea lovers")
	b.waitForSize("2")
	b.assertStoredRule("Tea lovers", `{"all": [
		{"source": "orders", "where": {"item": "tea"}}, {"source": "orders", "having": {"sum": "amount", "gt": 30.09}}]}`)
	assert.Equal(b.T, []string{"1", "4"}, b.ListMembers(`{"audience": "Tea lovers", "version": 1}`))

	b.pressControl("Timeline")
	b.waitForText(".timeline .task", "publish")
	assert.NotEqual(b.T,
		eval[string](b, `getComputedStyle(document.querySelector(".span.queued")).backgroundColor`),
		eval[string](b, `getComputedStyle(document.querySelector(".span.running")).backgroundColor`))
}

func testEditing(b browser) {
	b.setUpOrders()
	const rule = `{"any": [
		{"source": "orders", "where": {"code": {"in": [9007199254740993]}, "paid": true, "tags.by": {"is_set": false}}},
		{"not": {"source": "orders", "during": {"from": "2025-01-01", "to": "2025-02-28"}, "having": {"sum": "amount", "gt": 0.10},
			"each": "month", "at_least": 1}},
		{"source": "orders", "sequence": [{"item": "tea"}, {"item": "cake"}], "within": "1 day", "not_followed_by": {"item": "jam"}},
		{"source": "orders", "where": {"item": {"in": ["a, b"]}}},
		{"source": "orders", "where": {"item": {"eq": "JAM", "ignore_case": true}, "code": 18446744073709551615}}]}`
	b.ExecSQL("select audience.define('exact', $1, max_age => '2 days')", rule)
	b.openPage("build/exact")
	b.waitForSize("3")
	assert.Equal(b.T, []string{"condition", "condition", "sequence", "json", "json"},
		eval[[]string](b, `[...document.querySelectorAll(".set")].map((e) => e.ariaLabel)`))
	b.takeScreenshot("build-every-kind")
	b.pressControl("JSON")
	b.waitForText("textarea", "9007199254740993")
	b.takeScreenshot("build-json")
	b.pressControl("Builder")
	b.pressControl("Save audience")
	b.fillField("Name", "copy")
	b.pressControl("Save and refresh")
	b.waitForText("h1", "copy")
	b.assertStoredRule("copy", rule)
	assert.Equal(b.T, "2 days", b.QueryValue[string]("select max_age::text from audience.audience where name = 'copy'"))
}

func testRejectedSaves(b browser) {
	b.ExecSQL(`select audience.define('taken', '{"everybody": true}')`)
	b.setUpOrders()
	b.pressControl("+ Condition")
	b.pressControl("+ Filter")
	b.waitForText(".notice", "still empty")
	b.pressControl("Save audience")
	b.typeKeys("taken", kb.Enter)
	b.waitForText("dialog", "Part of the rule is still empty")
	b.takeScreenshot("save")
	b.typeKeys(kb.Escape)
	b.fillField("Value", "tea")
	b.pressControl("Save audience")
	b.typeKeys("taken", kb.Enter)
	b.waitForText("dialog", "There is already an audience")
	b.assertStoredRule("taken", `{"everybody": true}`)
}

func testMarkup(b browser) {
	const markup = `<img src=x onerror=alert(1)>/<b>#?%"'&amp;`
	b.CreateSource(markup, "", "(id UInt64, `<b>column</b>` String) engine MergeTree order by id")
	b.Insert(markup, `(1, '<b>value</b>'), (2, '')`)
	b.signIn()
	assertShownAsText := func(selector, text string) {
		b.T.Helper()
		b.waitForText(selector, text)
		assert.Zero(b.T, eval[int](b, `document.querySelectorAll("main img, main b").length`))
	}

	b.pressControl("+ Condition")
	b.pressControl("+ Filter")
	b.fillField("Value", "<b>value</b>")
	b.waitForSize("1")
	assertShownAsText(".bars", markup+": <b>column</b> is <b>value</b>")
	b.pressControl("Save audience")
	b.fillField("Name", markup)
	b.fillField("Description", markup)
	b.pressControl("Save and refresh")
	assertShownAsText("h1", markup)
	b.waitForSize("1")
	b.openPage("audiences")
	assertShownAsText("td a", markup)
	b.openPage("sources")
	assertShownAsText("td", "<b>column</b>")
	b.openPage("audiences/" + url.PathEscape("<b>nobody</b>"))
	assertShownAsText("[role=alert]", `unknown audience "<b>nobody</b>"`)

	file := filepath.Join(b.T.TempDir(), "list.csv")
	require.NoError(b.T, os.WriteFile(file, []byte("client_id\n1\n7\n"), 0o600))
	b.openPage("lists")
	b.pressControl("Upload a list")
	b.fillField("Name", markup)
	b.runActions(chromedp.SetUploadFiles("input[type=file]", []string{file}))
	b.pressControl("Upload")
	assertShownAsText("[role=status]", markup+": 2 rows read, 1 matched")
	assertShownAsText("td", markup)
}

func testSigningIn(b browser) {
	page := b.Send("GET /", "")
	assert.Equal(b.T, http.StatusOK, page.Status)
	assert.Contains(b.T, page.Header.Get("Content-Security-Policy"), "default-src 'none'")

	b.runActions(chromedp.Navigate(b.URL))
	b.fillField("Token", "muster_wrong")
	b.typeKeys(kb.Enter)
	b.waitForText("[role=alert]", "the token is unknown")
	b.takeScreenshot("sign-in")
	b.fillField("Token", b.WithScopes("read").Token)
	b.typeKeys(kb.Enter)
	b.waitForText(".empty", "muster load")
	b.takeScreenshot("empty")
	assert.Empty(b.T, eval[string](b, "document.cookie"), "a cookie would go along with another site's requests")

	b.runActions(chromedp.Reload())
	b.waitForText("nav", "Read only")
	for _, path := range []string{"audiences", "funnel", "lists", "sources", "nowhere"} {
		b.openPage(path)
		b.waitForText(".empty", "")
	}
	b.openPage("queues")
	b.ExecSQL("select audience.revoke_token(name) from audience.token")
	b.waitForText("h1", "Sign in")
}
