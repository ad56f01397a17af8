package httpapi_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/internal/httpapi"
)

func TestExplain_Waterfall(t *testing.T) {
	c := newFixture(t)
	rule := `{"all": [` + teaRule + `, {"source": "orders", "having": {"sum": "amount", "gt": 30.09}}]}`
	steps := c.Call[httpapi.Explanation](http.StatusOK, "POST /v1/explain", `{"analyze": true, "rule": `+rule+`}`).Steps
	require.Len(t, steps, 3)
	assert.Equal(t, int64(2), *steps[0].Size)
	assert.Equal(t, []int64{1, 3, 1, 2}, []int64{*steps[1].Removed, *steps[1].Remaining, *steps[2].Removed, *steps[2].Remaining})
}

func TestFunnel_StepCounts(t *testing.T) {
	c := newFixture(t)
	funnel := c.Call[httpapi.Funnel](http.StatusOK, "POST /v1/funnel",
		`{"rule": {"source": "orders", "sequence": [{"item": "tea"}, {"item": "cake"}]}}`)
	assert.Equal(t, []int64{3, 1}, funnel.Clients)
}

func TestMembers_Pagination(t *testing.T) {
	c := newFixture(t)
	for _, limit := range []int{1, 2, 3, 4} {
		var ids []string
		for page := (httpapi.Members{}); ids == nil || page.Next != ""; ids = append(ids, page.IDs...) {
			page = c.Call[httpapi.Members](http.StatusOK, fmt.Sprintf("POST /v1/members?limit=%d&after=%s", limit, page.Next), `{"rule": `+teaRule+`}`)
			assert.EqualValues(t, 3, page.Size)
			require.NotEmpty(t, page.IDs)
			assert.LessOrEqual(t, len(page.IDs), limit)
		}
		assert.ElementsMatch(t, []string{"1", "2", "4"}, ids)
	}
	assert.JSONEq(t, `{"size": 0, "ids": []}`, c.Send("POST /v1/members", `{"rule": {"not": {"everybody": true}}}`).Body)
	assert.Equal(t, http.StatusUnprocessableEntity, c.Send("POST /v1/members?after=-1", `{"rule": `+teaRule+`}`).Status)
}

func TestSources_ListAndGet(t *testing.T) {
	c := newFixture(t)
	sources := c.Call[httpapi.Items[httpapi.Source]](http.StatusOK, "GET /v1/sources", "").Items
	require.Len(t, sources, 1)
	assert.Equal(t, httpapi.Column{Name: "amount", Type: "Decimal(18, 2)", Kind: "decimal"}, sources[0].Columns[3])
	actual := c.Call[httpapi.Source](http.StatusOK, "GET /v1/sources/orders", "")
	actual.IndexedPercent = sources[0].IndexedPercent // Background indexing may advance between the two requests.
	assert.Equal(t, sources[0], actual)
	assert.Equal(t, `unknown source "a/b"`, c.Call[httpapi.Problem](http.StatusNotFound, "GET /v1/sources/a%2Fb", "").Detail)
}

func TestMembership_RuleAndVersion(t *testing.T) {
	c := newFixture(t)
	c.Call[httpapi.Audience](http.StatusOK, "PUT /v1/audiences/tea", `{"rule": `+teaRule+`}`)
	c.Call[httpapi.Refresh](http.StatusOK, "POST /v1/audiences/tea/refresh?wait=true", "")
	c.Insert("orders", `(3, '2025-04-01 10:00:00', 'tea', 1, 0)`)
	for client, expected := range map[string]struct{ now, published bool }{"1": {true, true}, "3": {true, false}, "nobody": {}} {
		found := c.Call[httpapi.Membership](http.StatusOK, "POST /v1/membership", `{"client": "`+client+`", "rule": `+teaRule+`}`)
		assert.Equal(t, expected.now, found.Member, client)
		assert.JSONEq(t, teaRule, string(found.Findings[len(found.Findings)-1].Condition))
		assert.Equal(t, httpapi.Membership{Member: expected.published, Version: 1},
			c.Call[httpapi.Membership](http.StatusOK, "GET /v1/audiences/tea/members/"+client, ""), client)
	}
}

func TestAnalysis_OverlapAndBreakdown(t *testing.T) {
	c := newFixture(t)
	assert.JSONEq(t, `{"sizes": [[3, 1], [1, 2]]}`,
		c.Send("POST /v1/overlap", `{"rules": [`+teaRule+`, {"source": "orders", "where": {"item": "cake"}}]}`).Body)
	assert.JSONEq(t, `{"items": [{"value": "tea", "clients": 3}, {"value": "cake", "clients": 1}]}`,
		c.Send("POST /v1/breakdown", `{"rule": `+teaRule+`, "source": "orders", "column": "item"}`).Body)
}

func TestMembers_RejectsInvalidUTF8(t *testing.T) {
	c := newFixture(t)
	c.CreateSource("binary", "", "(id String) engine MergeTree order by id")
	c.Insert("binary", `('\xff')`)
	assert.Contains(t, c.Call[httpapi.Problem](http.StatusUnprocessableEntity, "POST /v1/members", `{"rule": {"source": "binary"}}`).Detail, "not UTF-8")
}
