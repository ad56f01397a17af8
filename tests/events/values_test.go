package events_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestIngest_MapsFieldsToColumnsAndProperties(t *testing.T) {
	f := newFixture(t).createSource("amount:decimal2", "name:text")
	assert.Equal(t, newResult(3, 0), f.postEvents(
		`{"id":1,"at":"2025-03-01T10:00:00.250+03:00","amount":12.50,"color":"red","page":{"url":"/a"},"tags":[1,"b"],"none":null}`,
		`{"ID":"007","At":1740823200,"name":"top","type":"track","properties":{"name":"inner","amount":"7","type":"shoe","event_id":5}}`,
		`{"id":3.0,"at":"2025-03-01","name":"é'\\\"","":"x"}`))
	assert.Equal(t, []string{
		"007\t2025-03-01 10:00:00.000\t7\ttop\t\\N\t{'name':'inner','amount':'7','type':'shoe','event_id':'5','type':'track'}",
		"1\t2025-03-01 07:00:00.250\t12.5\t\\N\t\\N\t{'color':'red','page.url':'/a','tags':'[1,\"b\"]'}",
		"3\t2025-03-01 00:00:00.000\t\\N\té'\\\"\t\\N\t{'':'x'}",
	}, f.readRows("id, at, amount, name, event_id, properties"))
	f.ExpectMembers(`{"source": "clicks", "where": {"properties.type": "shoe"}}`, "007")
	f.ExpectMembers(`{"source": "clicks", "where": {"properties.page.url": "/a"}, "having": {"sum": "amount", "eq": 12.5}}`, "1")

	f.postEvents(`{"id":"now"}`)
	assert.Equal(t, []string{"now"}, f.queryClickHouse("select id from $clicks where abs(dateDiff('minute', at, now())) < 10"))
}

func TestIngest_RejectsInexactValues(t *testing.T) {
	f := newFixture(t)
	f.ExecSQL("update audience.settings set time_zone = 'America/New_York'")
	f.createSource("id:integer", "n:integer", "d:decimal2", "f:float", "b:boolean", "day:date", "t:time")
	for i, c := range []struct{ column, value, expected string }{
		{"n", `9223372036854775807`, "9223372036854775807"},
		{"n", `-9223372036854775808`, "-9223372036854775808"},
		{"n", `9223372036854775808`, "!out of the column's range"},
		{"n", `5.0`, "5"},
		{"n", `12e3`, "12000"},
		{"n", `5.5`, "!not a whole number"},
		{"n", `NaN,"5":1`, `\N`},
		{"n", `-Infinity`, "!not a number"},
		{"n", `[1]`, "!not a number"},
		{"d", `-0.10`, "-0.1"},
		{"d", `0.30000000000000004`, "0.3"},
		{"d", `1.2300`, "1.23"},
		{"d", `"$1,234.50"`, "1234.5"},
		{"d", `"12,5"`, "12.5"},
		{"d", `"1,234"`, "!decimal comma or a thousands separator"},
		{"d", `1.234`, "!more than the column's 2 decimal places"},
		{"d", `1e16`, "!out of the column's range"},
		{"f", `1e-7`, "1e-7"},
		{"f", `1e999`, "!out of the column's range"},
		{"b", `"TRUE"`, "true"},
		{"b", `1`, "!neither true nor false"},
		{"day", `"2025-03-01T02:00:00Z"`, "2025-02-28"},
		{"day", `"1950-01-01 23:00"`, "1950-01-01"},
		{"day", `"2025-02-30"`, "!not a date"},
		{"t", `"2025-03-01 22:00:00.123456"`, "2025-03-01 22:00:00.123"},
		{"t", `1740823200123`, "2025-03-01 05:00:00.123"},
		{"t", `"01.02.2025"`, "2025-02-01 00:00:00.000"},
		{"t", `"13/02/2025"`, "!whether the day or the month is first"},
	} {
		reply := f.Send(route, fmt.Sprintf(`{"id":%d,%q:%s}`, i, c.column, c.value))
		if cause, bad := strings.CutPrefix(c.expected, "!"); bad {
			assert.Equal(t, http.StatusUnprocessableEntity, reply.Status, c.value)
			assert.Contains(t, reply.Body, cause)
		} else {
			assert.Equal(t, []string{c.expected}, f.queryClickHouse(fmt.Sprintf("select formatRowNoNewline('TSV', %s) from $clicks where id = %d", c.column, i)), reply.Body)
		}
	}
}

func TestIngest_StoresRejectedEvents(t *testing.T) {
	f := newFixture(t).createSource("amount:integer")
	bad := []struct{ event, reason string }{
		{`{"id":"ann","amount":"lots"}`, `amount: "lots" is not a number`},
		{`{"id":"bob","amount":`, "is not a whole JSON object"},
		{`{"amount":1}`, "id: it is missing"},
		{`{"id":1.5}`, "id: an id must be a string or a whole number"},
		{`{"id":1,"at":"N/A"}`, "at: \"N/A\" is not a date"},
		{`{"id":1,"Id":2}`, "two values"},
		{`42`, "is not a whole JSON object"},
		{"{\"id\":1,\"x\":\"\xff\"}", "not in UTF-8"},
		{`{"id":1,"x":` + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + "}", "nested more than"},
		{`{"id":1,"x":"` + strings.Repeat("x", events.MaxEventBytes) + `"}`, "larger than 1 MiB"},
	}
	var lines []string
	for i, b := range bad {
		lines = append(lines, b.event, "", fmt.Sprintf(`{"id":"good","amount":%d,"n":%[1]d}`, i))
	}
	result, kept := f.postEvents(lines...), f.listRejected()
	require.Len(t, result.Rejected, len(bad))
	require.Len(t, kept, len(bad))
	for i, b := range bad {
		assert.Equal(t, [2]int{2 * i, 3*i + 1}, [2]int{result.Rejected[i].Index, result.Rejected[i].Line})
		assert.Contains(t, result.Rejected[i].Reason, b.reason)
		assert.Equal(t, b.event, kept[i].Event)
		assert.Contains(t, f.readRows("amount, properties"), fmt.Sprintf("%d\t{'n':'%[1]d'}", i))
	}
	assert.Equal(t, len(bad), result.Stored)
	assert.Equal(t, []string{"ann", "bob"}, f.queryClickHouse("select client from "+f.Table("rejected_event")+" order by position limit 2"))

	require.NoError(t, source.Remove(t.Context(), f.Store, "clicks"))
	assert.Empty(t, f.queryClickHouse("select client from "+f.Table("rejected_event")))
	assert.Equal(t, http.StatusNotFound, f.Send(route, `{"id":1}`).Status)
}

func TestIngest_BodyFormats(t *testing.T) {
	f := newFixture(t).createSource()
	for body, stored := range map[string]int{
		"{\"id\":1}\r{\"id\":2}":                2,
		`[]`:                                    0,
		"[\n  {\"id\": 1},\n  {\"id\": 2}\n]":   2,
		"{\n  \"id\": 1\n}\n":                   1,
		"{\n\"id\": 1\n}\n{\n\"id\": 2\n}":      2,
		"\ufeff{\"id\":1},\r\n\r\n{\"id\":2}\n": 2,
	} {
		assert.Equal(t, newResult(stored, 0), f.postEvents(body), body)
	}

	zipped := func(body string) int {
		var out bytes.Buffer
		zipper := gzip.NewWriter(&out)
		_, _ = zipper.Write([]byte(body))
		require.NoError(t, zipper.Close())
		request := f.Request(route, &out)
		request.Header.Set("Content-Encoding", "gzip")
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	assert.Equal(t, http.StatusOK, zipped(formatEvents(0, 3000)))
	assert.Equal(t, http.StatusRequestEntityTooLarge, zipped(strings.Repeat(" ", events.MaxBodyBytes+1)))
	assert.Equal(t, http.StatusRequestEntityTooLarge, f.Send(route, strings.Repeat("{}\n", events.MaxEvents+1)).Status)
	for _, body := range []string{"", `[{"id":1},{"id":2}`, strings.Repeat("[", 1<<20)} {
		assert.Equal(t, http.StatusBadRequest, f.Send(route, body).Status)
	}
	assert.Len(t, f.readRows("id"), 3009)
}

func TestIngest_BodyTimeoutIsRetryable(t *testing.T) {
	f := newFixture(t).createSource()
	hasty, _ := f.ServeHTTPAPI(server.Options{API: server.APIOptions{TimeLimit: time.Second}})
	body, rest := io.Pipe()
	defer rest.Close()
	response, err := http.DefaultClient.Do(hasty.Request(route, io.MultiReader(strings.NewReader(`{"id":1}`), body)))
	require.NoError(t, err)
	defer response.Body.Close()
	// On a busy machine, the time can run out before the body is read at all.
	assert.Contains(t, []int{http.StatusServiceUnavailable, http.StatusGatewayTimeout}, response.StatusCode)
	assert.Empty(t, f.readRows("id"))
}

func TestIngest_ChecksScopeAndSource(t *testing.T) {
	f := newFixture(t).createSource()
	f.CreateSource("theirs", "", "(id Int64) engine = MergeTree order by id")
	assert.Equal(t, http.StatusConflict, f.Send("POST /v1/sources/theirs/events", `{"id":1}`).Status)
	assert.Equal(t, http.StatusNotFound, f.Send("POST /v1/sources/nowhere/events", `{"id":1}`).Status)
	assert.Equal(t, http.StatusForbidden, f.WithScopes("read", "write").Send(route, `{"id":1}`).Status)
	assert.Equal(t, http.StatusUnauthorized, testenv.HTTPClient{Installation: f.Installation, URL: f.URL}.Send(route, `{"id":1}`).Status)
	assert.Empty(t, f.readRows("id"))

	for columns, cause := range map[string]string{
		"amount": "not NAME:TYPE", "a:text,A:text": "taken", "properties:text": "taken", "event_id:float": "text or integer",
		"id:float": "the client column", "at:text": "the time column",
	} {
		_, err := events.Create(t.Context(), f.Store, "other", "id", "at", strings.Split(columns, ","))
		assert.ErrorContains(t, err, cause)
	}
	_, err := events.Create(t.Context(), f.Store, "clicks", "id", "at", nil)
	assert.ErrorContains(t, err, "exists already")
}
