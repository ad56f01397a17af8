package events_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
)

func (f fixture) promote(p events.Promotion) string {
	f.T.Helper()
	p.Source = "clicks"
	column, err := events.Promote(f.T.Context(), f.Store, p)
	require.NoError(f.T, err)
	return column.Name + " " + column.Type
}

func TestPromote_PreservesResults(t *testing.T) {
	f := newFixture(t).createSource()
	f.postEvents(`{"id":1,"color":"red","size":5,"new":true,"it's \\ odd":"y"}`, `{"id":2,"color":"","size":"5.0","new":false}`,
		`{"id":3,"color":7,"size":10.25}`, `{"id":4}`)
	rules := []struct {
		text    string
		members []string
		column  string
	}{
		{`"where": {"properties.color": "red"}`, []string{"1"}, "color"},
		{`"where": {"properties.color": ""}`, []string{"2"}, "color"},
		{`"where": {"properties.color": {"ne": "red"}}`, []string{"2", "3", "4"}, "color"},
		{`"where": {"properties.color": {"is_set": false}}`, []string{"2", "4"}, "color"},
		{`"where": {"properties.color": {"gt": 5}}`, []string{"3"}, "color"},
		{`"where": {"properties.size": 5}`, []string{"1", "2"}, "size_text"},
		{`"where": {"properties.size": "5"}`, []string{"1"}, "size_text"},
		{`"having": {"sum": "properties.size", "gt": 10.2}`, []string{"3"}, "size"},
		{`"where": {"properties.new": true}`, []string{"1"}, "is_new"},
		{`"where": {"properties.it's \\ odd": "y"}`, []string{"1"}, `it's \\ odd`},
	}
	check := func() {
		for _, rule := range rules {
			f.ExpectMembers(`{"source": "clicks", `+rule.text+`}`, rule.members...)
		}
	}
	check()
	assert.Equal(t, "color LowCardinality(Nullable(String))", f.promote(events.Promotion{Key: "properties.color"}))
	assert.Equal(t, "size Nullable(Decimal(38, 9))", f.promote(events.Promotion{Key: "size"}))
	f.promote(events.Promotion{Key: "size"})
	f.ExecClickHouse("alter table %s drop column size", f.Table("source_clicks"))
	f.promote(events.Promotion{Key: "size"})
	f.promote(events.Promotion{Key: "new", Column: "is_new"})
	f.promote(events.Promotion{Key: `it's \ odd`})
	check()
	for _, rule := range rules {
		process := f.QueryValue[int64]("select audience.gather($1)", `{"source": "clicks", `+rule.text+`}`)
		plan := f.QueryValue[string]("select string_agg(params::text, '') from tq.task where process_id = $1", process)
		assert.Contains(t, plan, fmt.Sprintf(`"name": "%s"`, rule.column))
		assert.Equal(t, rule.column == "properties", strings.Contains(plan, "Map("), rule.text)
	}
	assert.Equal(t, []string{"1"}, f.queryClickHouse(fmt.Sprintf(
		"select toString(count()) from system.parts_columns where active and database = '%s' and column = 'color'", f.Database)))

	f.postEvents(`{"id":5,"color":"red","size":"big"}`)
	f.ExpectMembers(`{"source": "clicks", "where": {"color": "red"}}`, "1", "5")
	f.ExpectMembers(`{"source": "clicks", "where": {"properties.size": "big"}}`, "5")

	for p, cause := range map[events.Promotion]string{
		{Key: "colour"}: "check the spelling", {Key: "new", Column: "color"}: "another name", {Key: "at", As: "text"}: "another name",
	} {
		p.Source = "clicks"
		_, err := events.Promote(t.Context(), f.Store, p)
		assert.ErrorContains(t, err, cause)
	}
}

func TestIngest_InterleavesWithLoads(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.load(fileload.Create, "id,at,Unit Price,city\n1,2025-01-05 10:00,1.50,Kazan\n1,2025-01-06 10:00,2,Kazan\n"+
		"1,2025-01-07 10:00,2,Kazan\n1,2025-01-08 10:00,2,Kazan\n"))
	result := f.postEvents(`{"id":2,"at":"2025-02-01T10:00:00.9Z","unit_price":3,"city":"Leeds","color":"red","shape":"x","event_id":"a"}`, `{"id":"ann"}`)
	assert.Equal(t, 1, result.Stored)
	assert.Contains(t, result.Rejected[0].Reason, "not a whole number")
	assert.Equal(t, newResult(1, 1), f.postEvents(`{"id":3,"at":"2025-02-02"}`, `{"id":"2","event_id":"a"}`))
	f.ExpectMembers(`{"source": "clicks", "where": {"Unit Price": {"is_set": false}, "city": {"is_set": false}}}`, "3")
	f.promote(events.Promotion{Key: "color"})

	require.NoError(t, f.load(fileload.Append, "id,at,Unit Price,city,event_id\n4,2025-03-01 10:00,4,Lisbon,b\n"))
	require.NoError(t, f.load(fileload.Append, "id,at,Unit Price,city\nann,2025-03-01 10:00,0.125,Lisbon\n")) // copies the table
	assert.Equal(t, newResult(1, 2), f.postEvents(`{"id":2,"event_id":"a"}`, `{"id":4,"event_id":"b"}`, `{"id":"bob","unit_price":0.001,"color":"red"}`))
	f.ExpectMembers(`{"source": "clicks", "where": {"properties.color": "red"}}`, "2", "bob")
	f.ExpectMembers(`{"source": "clicks"}`, "1", "2", "3", "4", "ann", "bob")
	assert.ErrorContains(t, f.load(fileload.Append, "id,at,color\n5,2025-03-01,red\n"), "from the properties of events")
	assert.ErrorContains(t, f.load(fileload.Append, "id,at,shape\n5,2025-03-01,x\n"), "properties.shape")

	require.NoError(t, f.load(fileload.Replace, "id,at\n9,2025-03-01\n"))
	f.ExpectMembers(`{"source": "clicks", "where": {"properties.color": "red"}}`)
	assert.Equal(t, newResult(1, 0), f.postEvents(`{"id":2,"event_id":"a","color":"red"}`))
	f.ExpectMembers(`{"source": "clicks", "where": {"properties.color": "red"}}`, "2")
}

func TestAppend_KeepsTextColumnsOfEventSource(t *testing.T) {
	f := newFixture(t).createSource("code:text")
	require.NoError(t, f.load(fileload.Append, "id,at,event_id,code\n1,2025-01-01,1,1.10\n"))
	assert.Equal(t, newResult(1, 1), f.postEvents(`{"id":1,"event_id":1}`, `{"id":2,"event_id":"8f2c","code":"A1"}`))
	assert.Equal(t, []string{"1\t1.10", "8f2c\tA1"}, f.readRows("event_id, code"))
}

func TestIngest_ColumnNamedPart(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.load(fileload.Create, "id,at,event_id,_part\n1,2025-01-01,a,wheel\n"))
	assert.Equal(t, newResult(1, 1), f.postEvents(`{"id":1,"event_id":"a"}`, `{"id":2,"event_id":"b"}`))
	assert.Equal(t, newResult(1, 1), startServer(f.Installation, events.Options{}).postEvents(`{"id":2,"event_id":"b"}`, `{"id":3,"event_id":"c"}`))
}

func TestIngest_RecoversInterruptedLoad(t *testing.T) {
	f := newFixture(t).createSource()
	f.postEvents(formatEvents(0, 10))
	// An append that was about to attach five rows. Undoing it later would take every newer part.
	f.ExecSQL(`insert into audience.pending_load (source_name, client_column, time_column, row_count, table_uuid, table_rows, last_block)
		values ('clicks', 'id', 'at', 5, $1, 15, 3)`,
		f.queryClickHouse("select toString(uuid) from system.tables where name = 'source_clicks' and database = '" + f.Database + "'")[0])
	f.postEvents(formatEvents(10, 12))
	require.NoError(t, f.load(fileload.Append, "id,at,event_id\n1,2025-01-01,last\n"))
	f.requireExactlyOnce(13)
}
