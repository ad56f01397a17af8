package httpapi_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/runner/internal/httpapi"
)

func TestBreakdown_ContactColumnsNeedTheirScope(t *testing.T) {
	c := newFixture(t)
	c.CreateSource("people", "", `(id UInt64, raw String, city String, mail_count UInt8, properties Map(String, String),
		phone String materialized properties['phone']) engine MergeTree order by id`)
	c.ExecClickHouse("insert into %s select 1, 'Ann@example.com', 'Omsk', 2, map('phone', '+16505551212', 'color', 'red')", c.Table("people"))
	c.Register(source.Spec{Name: "same table", Table: "people", Client: "id"})
	c.ExecSQL("insert into audience.promoted_key select id, 'phone', 'properties', 'phone' from audience.source where name = 'people'")
	for _, column := range [][2]string{
		{"mail", "lower(raw)"}, {"loud", "upper(`raw`)"}, {"digits", "properties['phone']"}, {"town", "upper(city)"}, {"busy", "mail_count > 1"},
	} {
		c.ExecSQL("call audience.define_column('people', $1, $2)", column[0], column[1])
	}
	c.ExecSQL("call audience.mark_contacts('people', 'properties.phone', 'mail')")

	reader, writer, trusted := c.WithScopes("read"), c.WithScopes("write"), c.WithScopes("contacts")
	formatBody := func(source, column string) string {
		return fmt.Sprintf(`{"rule": {"everybody": true}, "source": %q, "column": %q}`, source, column)
	}
	for _, body := range []string{
		formatBody("people", "mail"), formatBody("people", "raw"), formatBody("people", "loud"), formatBody("people", "properties.phone"),
		formatBody("people", "phone"), formatBody("people", "digits"), formatBody("same table", "raw"),
	} {
		assert.Contains(t, reader.Call[httpapi.Problem](http.StatusForbidden, "POST /v1/breakdown", body).Detail, "lacks the scope contacts")
		assert.Equal(t, http.StatusForbidden, writer.Send("POST /v1/breakdown", body).Status, body)
		assert.Regexp(t, "(?i)ann@example.com|16505551212", trusted.Send("POST /v1/breakdown", body).Body)
	}
	for _, column := range []string{"city", "town", "busy", "properties.color"} {
		assert.Equal(t, http.StatusOK, reader.Send("POST /v1/breakdown", formatBody("people", column)).Status, column)
	}
}

func TestProcesses_ReadTokenSeesOnlyItsOwnResults(t *testing.T) {
	c := newFixture(t)
	owner, other := c.WithScopes("read"), c.WithScopes("read")
	counted := owner.Call[httpapi.Count](http.StatusOK, "POST /v1/count", `{"rule": `+teaRule+`}`)
	route := fmt.Sprint("GET /v1/processes/", counted.ProcessID)
	assert.Equal(t, &counted.Size, owner.Call[httpapi.ProcessDetail](http.StatusOK, route, "").Size)
	assert.Equal(t, &counted.Size, c.Call[httpapi.ProcessDetail](http.StatusOK, route, "").Size)
	detail := other.Call[httpapi.ProcessDetail](http.StatusOK, route, "")
	assert.Nil(t, detail.Size)
	assert.Equal(t, "COMPLETED", detail.Status)
	assert.NotEmpty(t, detail.Tasks)

	c.ExecSQL("call audience.define_column('orders', 'broken', $1)", "toUInt8(item)")
	started := owner.Call[httpapi.Started](http.StatusAccepted, "POST /v1/gathers", `{"rule": {"source": "orders", "where": {"broken": 1}}}`)
	_, err := c.PG.Exec(t.Context(), "call tq.wait($1)", started.ProcessID)
	assert.ErrorContains(t, err, "'tea'")
	for _, route := range []string{fmt.Sprint("GET /v1/processes/", started.ProcessID), "GET /v1/processes"} {
		assert.Contains(t, owner.Send(route, "").Body, "'tea'")
		assert.Contains(t, c.Send(route, "").Body, "'tea'")
		assert.NotContains(t, other.Send(route, "").Body, "'tea'")
		assert.Contains(t, other.Send(route, "").Body, "the error is hidden")
	}
}
