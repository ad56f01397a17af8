package httpapi_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/internal/httpapi"
)

func TestAudience_Lifecycle(t *testing.T) {
	c := newFixture(t)
	const path = "/v1/audiences/tea%2Fhot"
	defined := c.Call[httpapi.Audience](http.StatusOK, "PUT "+path, `{"rule": `+teaRule+`, "max_age": "2 days", "min_change": 0.01}`)
	assert.Equal(t, "tea/hot", defined.Name)
	assert.JSONEq(t, teaRule, string(defined.Rule))
	assert.Equal(t, 0.01, *defined.MinChange)
	changed := c.Call[httpapi.Audience](http.StatusOK, "PUT "+path, `{"description": "Tea", "unset": ["max_age"]}`)
	assert.Nil(t, changed.MaxAge)
	assert.Equal(t, defined.MinChange, changed.MinChange)

	c.WaitForProcess(c.Call[httpapi.Refresh](http.StatusAccepted, "POST "+path+"/refresh", "").ProcessID)
	c.Insert("orders", `(5, '2025-04-01 10:00:00', 'tea', 1, 0)`)
	refresh := c.Call[httpapi.Refresh](http.StatusOK, "POST "+path+"/refresh?wait=true&force=true", "")
	assert.Equal(t, []any{"published", 2}, []any{*refresh.Outcome, *refresh.Version})

	versions := c.Call[httpapi.Items[httpapi.Version]](http.StatusOK, "GET "+path+"/versions", "").Items
	require.Len(t, versions, 2)
	assert.Equal(t, httpapi.Change{Size: 4, Entered: 1, ProcessID: refresh.ProcessID}, versions[0].Change)
	assert.Equal(t, versions[1:], c.Call[httpapi.Items[httpapi.Version]](http.StatusOK, "GET "+path+"/versions?before=2", "").Items)
	listed := c.Call[httpapi.Items[httpapi.Audience]](http.StatusOK, "GET /v1/audiences", "").Items
	assert.Equal(t, []int64{3, 4}, listed[0].RecentSizes)
	assert.Equal(t, versions[0].Change, listed[0].Current.Change)

	members := c.Call[httpapi.Members](http.StatusOK, "GET "+path+"/members", "")
	assert.Equal(t, 2, members.Version)
	assert.ElementsMatch(t, []string{"1", "2", "4", "5"}, members.IDs)
	assert.ElementsMatch(t, []string{"1", "2", "4"}, c.Call[httpapi.Members](http.StatusOK, "GET "+path+"/members?version=1", "").IDs)

	assert.Equal(t, http.StatusNoContent, c.Send("DELETE "+path, "").Status)
	for _, suffix := range []string{"", "/versions", "/members"} {
		assert.Equal(t, http.StatusNotFound, c.Send("GET "+path+suffix, "").Status, suffix)
	}
}

func TestAudience_InvalidRequests(t *testing.T) {
	c := newFixture(t)
	c.Call[httpapi.Audience](http.StatusOK, "PUT /v1/audiences/tea", `{"rule": `+teaRule+`}`)
	c.Call[httpapi.Audience](http.StatusOK, "PUT /v1/audiences/user", `{"rule": {"audience": "tea"}}`)
	for _, test := range []struct {
		route, body  string
		status       int
		expectedText string
	}{
		{"PUT /v1/audiences/tea", `{"rule": {"audience": "user"}}`, 422, "a cycle"},
		{"PUT /v1/audiences/tea", `{"rule": null}`, 422, "null"},
		{"PUT /v1/audiences/tea", `{"cron": "often"}`, 422, "cron"},
		{"PUT /v1/audiences/tea", `{"max_age": "old"}`, 422, "old"},
		{"PUT /v1/audiences/new", `{}`, 404, "unknown audience"},
		{"GET /v1/audiences/%00%ff", ``, 422, "encoding"},
		{"GET /v1/audiences/tea/members", ``, 409, "no version yet"},
		{"GET /v1/audiences/tea/members?version=7", ``, 422, "no version 7"},
		{"DELETE /v1/audiences/tea", ``, 409, `"user"`},
	} {
		assert.Contains(t, c.Call[httpapi.Problem](test.status, test.route, test.body).Detail, test.expectedText)
	}
}

func TestHeldRefresh_RejectAndApprove(t *testing.T) {
	c := newFixture(t)
	c.Call[httpapi.Audience](http.StatusOK, "PUT /v1/audiences/tea", `{"rule": `+teaRule+`}`)
	c.Call[httpapi.Refresh](http.StatusOK, "POST /v1/audiences/tea/refresh?wait=true", "")
	c.ExecClickHouse("alter table %s delete where id != 1 settings mutations_sync = 1", c.Table("orders"))
	getHeldRefresh := func() *httpapi.Held { return c.Call[httpapi.Audience](http.StatusOK, "GET /v1/audiences/tea", "").Held }
	triggerHold := func() {
		c.RunProcess("select audience.refresh('tea', deadline => now())")
		require.NotNil(t, getHeldRefresh())
		assert.EqualValues(t, 2, getHeldRefresh().Exited)
	}

	triggerHold()
	assert.Contains(t, c.Send("GET /metrics", "").Body, "\nmuster_held_refreshes 1\n")
	assert.Equal(t, http.StatusNoContent, c.Send("POST /v1/audiences/tea/reject", "").Status)
	assert.Nil(t, getHeldRefresh())
	triggerHold()
	assert.EqualValues(t, 1, *c.Call[httpapi.Refresh](http.StatusOK, "POST /v1/audiences/tea/approve?wait=true", "").Size)
	assert.Nil(t, getHeldRefresh())
}

func TestMetrics_DeliveryLag(t *testing.T) {
	c := newFixture(t)
	c.Call[httpapi.Audience](http.StatusOK, "PUT /v1/audiences/tea", `{"rule": `+teaRule+`}`)
	c.ExecSQL("select audience.add_destination('crm', $1), audience.pause_destination('crm'), audience.subscribe('crm', 'tea')", t.TempDir())
	c.Call[httpapi.Refresh](http.StatusOK, "POST /v1/audiences/tea/refresh?wait=true", "")
	c.ExecSQL("select tq.set_clock(date_published + '90 seconds') from audience.version")
	text := c.Send("GET /metrics", "").Body
	assert.Contains(t, text, "\nmuster_delivery_lag_seconds{destination=\"crm\"} 90\n")
	assert.Contains(t, text, "\nmuster_feed_lag_seconds ")
}
