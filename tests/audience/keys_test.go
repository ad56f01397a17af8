package audience_test

import (
	"fmt"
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

// expectWhere checks the space-separated members of each `where` on a source, by scan and by index.
func expectWhere(env *testenv.Installation, source string, expectedMembers map[string]string) {
	env.T.Helper()
	for where, members := range expectedMembers {
		env.ExpectMembers(fmt.Sprintf(`{"source": %q, "where": {%s}}`, source, where), strings.Fields(members)...)
	}
}

func TestKey_ComparedWithDateIsReadAsDate(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.ExecSQL("update audience.settings set time_zone = 'America/New_York'")
	env.CreateSource("events", "", "(id String, p Map(String, String), times Map(String, DateTime('Asia/Tokyo'))) "+unpartitionedEngine)
	env.Insert("events", `('a', {'d': '2090-01-10'}, {}), ('b', {'d': '2020-01-10'}, {'t': '2020-01-11 09:00:00'}),
		('c', {'d': '2020-01-11T02:00:00Z'}, {}), ('d', {'d': '2020-01-11 02:00'}, {}), ('e', {'d': '9999-12-31'}, {}),
		('f', {'d': '2020-02-31'}, {}), ('g', {'d': 'today'}, {}), ('h', {'d': '["0001-01-01", "2091-01-01"]'}, {}), ('i', {}, {})`)
	expectWhere(env, "events", map[string]string{
		`"p.d": {"lt": "today"}`:                  "b c d h",
		`"p.d": {"gt": "in 1 year"}`:              "a e h",
		`"p.d": {"lte": "2020-01-10"}`:            "b c h",
		`"p.d": "2020-01-10"`:                     "b c",
		`"p.d": {"ne": "2020-01-10"}`:             "a d e f g h i",
		`"p.d": {"in": ["today", "2020-02-31"]}`:  "f g",
		`"p.d": "2020-01-10 21:00:00"`:            "c",
		`"p.d": {"lt": "2020-01-11T07:00:00Z"}`:   "b c h",
		`"p.d": {"anniversary": "2025-01-10"}`:    "a b c",
		`"p.d": {"starts_with": "2020-01-11"}`:    "c d",
		`"times.t": {"in": ["2020-01-10", "no"]}`: "b",
	})
	env.ExpectMembers(`{"source": "events", "having": {"max": "p.d", "lt": "today"}}`, "b", "c", "d")
}

func TestTextColumn_RefusesDateRangeAndKeepsEquality(t *testing.T) {
	env := newFourClientFixture(t)
	env.Insert("people", "(5, 'today'), (6, '2020-01-10'), (7, 'in stock')")
	for _, date := range []string{"today", "30 days ago", "in 1 month", "2 hours ago", "2020-01-10", "2020-01-10 10:00:00"} {
		_, err := env.TryListMembers(`{"source": "people", "where": {"tag": {"lt": "` + date + `"}}}`)
		assert.ErrorContains(t, err, `$.where.tag.lt: column "tag" is text, and cannot be compared with the date "`+date+`"`)
	}
	expectWhere(env, "people", map[string]string{`"tag": {"in": ["today", "2020-01-10"]}`: "5 6", `"tag": {"gte": "in stock"}`: "5 7"})
}

func TestKey_OperatorsMatchArrayElements(t *testing.T) {
	t.Parallel()
	for columnType, rowFormat := range map[string]string{
		"Map(String, String)": `('%s', {'tags': '%s', 'teams': '%s'})`,
		"JSON":                `('%s', '{"tags": %s, "teams": %s}')`,
	} {
		t.Run(columnType, func(t *testing.T) {
			t.Parallel()
			env := testenv.New(t)
			env.CreateSource("events", "", "(id String, p "+columnType+") "+unpartitionedEngine)
			env.Insert("events", fmt.Sprintf(rowFormat, "a", `["staff", "x, \\"y\\""]`, `[1, 2]`))
			env.Insert("events", fmt.Sprintf(rowFormat, "b", `["buyer", null, "\\u00c9\\ud83d\\ude00"]`, `[11]`))
			env.Insert("events", fmt.Sprintf(rowFormat, "c", `[]`, `2`))
			env.CreateSource("roles", "", "(id String) "+unpartitionedEngine)
			env.Insert("roles", "('staff')")
			expectWhere(env, "events", map[string]string{
				`"p.tags": {"in": ["staff"]}`:                            "a",
				`"p.tags": {"not_in": ["staff"]}`:                        "b c",
				`"p.tags": {"in": ["x, \"y\"", "É😀", "null"]}`:           "a b",
				`"p.tags": {"starts_with": "bu"}`:                        "b",
				`"p.tags": {"contains": "["}`:                            "",
				`"p.tags": {"gt": "c", "lt": "t"}`:                       "a b",
				`"p.tags": {"in": ["STAFF", "é"], "ignore_case": true}`:  "a",
				`"p.tags": {"is_set": false}`:                            "c",
				`"p.tags": "[]"`:                                         "c",
				`"p.tags": {"in": {"lookup": "roles", "column": "id"}}`:  "a",
				`"p.teams": 1`:                                           "a",
				`"p.teams": {"ne": 2}`:                                   "b",
				`"p.teams": {"gte": 2, "in": [1, 2]}, "p.tags": "staff"`: "a",
			})
		})
	}
}

func TestKey_EventPropertiesMeanTheSameAfterPromotion(t *testing.T) {
	t.Parallel()
	env := testenv.NewWithoutRunner(t)
	client, _ := env.ServeHTTPAPI(server.Options{Events: events.Options{WriteTimeout: time.Minute}, API: server.APIOptions{TimeLimit: time.Minute}})
	_, err := events.Create(t.Context(), env.Store, "clicks", "user_id", "at", nil)
	require.NoError(t, err)
	client.Call[events.Result](http.StatusOK, "POST /v1/sources/clicks/events",
		`{"user_id":"a","expires":"2090-01-10","tags":["staff"],"teams":[1,2]}`+"\n"+
			`{"user_id":"b","expires":"2020-01-10","tags":["buyer"],"teams":[11]}`)
	expectedMembers := map[string]string{
		`"properties.expires": {"lt": "today"}`:    "b",
		`"properties.tags": {"not_in": ["staff"]}`: "b",
		`"properties.tags": {"in": ["staff"]}`:     "a",
		`"properties.teams": 1`:                    "a",
	}
	expectWhere(env, "clicks", expectedMembers)
	for key, as := range map[string]string{"expires": "text", "tags": "text", "teams": "number"} {
		_, err := events.Promote(t.Context(), env.Store, events.Promotion{Source: "clicks", Key: key, As: as})
		require.NoError(t, err)
	}
	expectWhere(env, "clicks", expectedMembers)
}

func TestKey_MapOfArraysHasElements(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("events", "", "(id String, p Map(LowCardinality(String), Array(String))) "+unpartitionedEngine)
	env.Insert("events", `('a', {'tags': ['it''s', 'staff']}), ('b', {'tags': ['buyer']}), ('c', {})`)
	expectWhere(env, "events", map[string]string{`"p.tags": "it's"`: "a", `"p.tags": {"ne": "staff"}`: "b c"})
}

func TestTextColumn_HasElementsOnlyInLoadedSource(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("registered", "", "(id UInt8, tags LowCardinality(Nullable(String)), plain String) "+unpartitionedEngine)
	env.Insert("registered", `(1, '["staff"]', '["staff"]'), (2, 'staff', ''), (3, '[staff]', ''), (4, '[{"staff": 1}]', ''), (5, null, ''),
		(6, '["staff", "\\ud83d"]', ''), (7, '["staff", "\xff"]', ''), (8, '[ 1.50 ,\n"staff" ]', '')`)
	env.Register(source.Spec{Name: "loaded", Table: "registered", Client: "id", Owned: true})
	expectWhere(env, "registered", map[string]string{`"tags": "staff"`: "2"})
	expectWhere(env, "loaded", map[string]string{
		`"tags": "staff"`:              "1 2 8",
		`"tags": {"ne": "staff"}`:      "3 4 5 6 7",
		`"tags": "1.50"`:               "8",
		`"tags": {"starts_with": "["}`: "3 4 6 7",
		`"plain": {"is_set": true}`:    "1",
	})
}
