package httpapi_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/internal/httpapi"
	"github.com/muster-engine/muster/runner/server"
)

func TestList_Lifecycle(t *testing.T) {
	c := newFixture(t)
	assert.Equal(t, httpapi.ListReport{Rows: 3, Matched: 2, Unmatched: 1},
		c.Call[httpapi.ListReport](http.StatusOK, "PUT /v1/lists/vip", `{"entries": ["1", "2", "99"]}`))
	assert.Equal(t, httpapi.ListReport{Rows: 1, Matched: 1},
		c.Call[httpapi.ListReport](http.StatusOK, "POST /v1/lists/vip/entries", `{"entries": ["4"]}`))
	assert.Equal(t, []string{"1", "2", "4"}, c.ListMembers(`{"list": "vip"}`))
	list := c.Call[httpapi.List](http.StatusOK, "GET /v1/lists/vip", "")
	assert.EqualValues(t, 4, list.Entries)
	assert.Equal(t, []httpapi.List{list}, c.Call[httpapi.Items[httpapi.List]](http.StatusOK, "GET /v1/lists", "").Items)

	assert.Equal(t, http.StatusNoContent, c.Send("DELETE /v1/lists/vip", "").Status)
	assert.Equal(t, http.StatusNotFound, c.Send("GET /v1/lists/vip", "").Status)
	assert.Equal(t, http.StatusNotFound, c.Send("POST /v1/lists/vip/entries", `{"entries": ["4"]}`).Status)
}

func TestListFile_Upload(t *testing.T) {
	c := newFixture(t)
	assert.Equal(t, httpapi.ListFileReport{ListReport: httpapi.ListReport{Rows: 2, Matched: 2}, Columns: []string{"client_id"}},
		c.Call[httpapi.ListFileReport](http.StatusOK, "PUT /v1/lists/vip/file", "\ufeffname;client_id\r\nAnn;1\r\n\r\nBob;3\r\n"))
	for query, expectedText := range map[string]string{
		"column=nothing": "nothing", "kind=tea": "tea", "country=Narnia": "Narnia", "supression=true": "supression", "force=yes": "true or false",
		"kind=id;suppression=true": "unknown kind", "suppression=true%": "invalid URL escape",
	} {
		assert.Contains(t, c.Call[httpapi.Problem](http.StatusUnprocessableEntity, "PUT /v1/lists/vip/file?"+query, "id\n2\n").Detail, expectedText)
	}
	assert.Equal(t, []string{"1", "3"}, c.ListMembers(`{"list": "vip"}`))
}

func TestListFile_SemicolonSeparator(t *testing.T) {
	c := newFixture(t)
	// A tab would be preferred, if the separator were not read.
	c.Call[httpapi.ListFileReport](http.StatusOK, "PUT /v1/lists/vip/file?separator=;&column=1", "2;a\tb\n")
	assert.Equal(t, []string{"2"}, c.ListMembers(`{"list": "vip"}`))
}

func TestListFile_UploadTimeout(t *testing.T) {
	c := newFixtureWithOptions(t, server.Options{API: httpapi.Options{TimeLimit: time.Second}})
	body, rest := io.Pipe()
	defer rest.Close()
	response, err := http.DefaultClient.Do(c.Request("PUT /v1/lists/vip/file", io.MultiReader(strings.NewReader("id\n1\n"), body)))
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusGatewayTimeout, response.StatusCode)
}

func TestListFile_ServerErrorStatus(t *testing.T) {
	c := newFixture(t)
	c.ExecClickHouse("insert into %s (batch) select 999999", c.Table("list_entry")) // as if Postgres had been restored
	assert.Equal(t, http.StatusInternalServerError, c.Send("PUT /v1/lists/vip/file", "id\n2\n").Status)
}

func TestMembers_SuppressionBetweenPages(t *testing.T) {
	c := newFixture(t)
	all := c.Call[httpapi.Members](http.StatusOK, "POST /v1/members", `{"rule": `+teaRule+`}`).IDs
	first := c.Call[httpapi.Members](http.StatusOK, "POST /v1/members?limit=1", `{"rule": `+teaRule+`}`)
	c.Call[httpapi.ListReport](http.StatusOK, "PUT /v1/lists/stop", `{"suppression": true, "entries": ["`+all[1]+`"]}`)
	assert.Equal(t, all[2:], c.Call[httpapi.Members](http.StatusOK, "POST /v1/members?after="+first.Next, `{"rule": `+teaRule+`}`).IDs)

	assert.Equal(t, http.StatusConflict, c.Send("DELETE /v1/lists/stop", "").Status)
	assert.Equal(t, http.StatusNoContent, c.Send("DELETE /v1/lists/stop?force=true", "").Status)
}

func TestPutList_EmptyInputRequiresForceWhenAudienceUsesList(t *testing.T) {
	c := newFixture(t)
	c.Call[httpapi.ListReport](http.StatusOK, "PUT /v1/lists/vip", `{"entries": ["1"]}`)
	c.ExecSQL(`select audience.define('listed', '{"list": "vip"}')`)
	assert.Contains(t, c.Call[httpapi.Problem](http.StatusConflict, "PUT /v1/lists/vip/file", "client_id\n").Detail, `used by audience "listed"`)
	assert.Contains(t, c.Call[httpapi.Problem](http.StatusUnprocessableEntity, "PUT /v1/lists/vip", `{"entries": []}`).Detail, `used by audience "listed"`)
	assert.Equal(t, []string{"1"}, c.ListMembers(`{"list": "vip"}`))
	c.Call[httpapi.ListFileReport](http.StatusOK, "PUT /v1/lists/vip/file?force=true", "client_id\n")
	assert.Empty(t, c.ListMembers(`{"list": "vip"}`))
}
