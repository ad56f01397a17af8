package audience_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func getSubscribedRule(source string) string {
	return fmt.Sprintf(`{"source": %q, "where": {"subscribed": true}}`, source)
}

// createConsents creates a ReplacingMergeTree in which client 1 has unsubscribed in a later month, and client 2 has not.
func createConsents(r *testenv.Installation, name, sortingKey string) {
	r.ExecClickHouse(`create table %s (id UInt8, at Date, subscribed Bool, email String)
		engine = ReplacingMergeTree(at) partition by toYYYYMM(at) order by %s`, r.Table(name), sortingKey)
	r.Insert(name, "(1, '2024-01-05', true, 'old@example.com'), (2, '2024-01-05', true, 'b@example.com')")
	r.Insert(name, "(1, '2024-02-05', false, 'new@example.com')")
}

func TestSource_ResolvesEngineThroughWrappers(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	createConsents(r, "con`sents", "id")
	stored := r.Table("con`sents")
	r.ExecClickHouse("create table %s as %s engine = Null", r.Table("feed"), stored)
	r.ExecClickHouse("create table %s as %s engine = MergeTree order by id", r.Table("plain"), stored)
	for _, wrapper := range []struct{ name, statement string }{
		{"target", "create materialized view %[1]s to %[2]s as select * from %[3]s.feed"},
		{"inner", "create materialized view %[1]s engine = ReplacingMergeTree(at) partition by toYYYYMM(at) order by id populate as select * from %[2]s"},
		{"merge", "create table %[1]s as %[2]s engine = Merge(%[3]s, '^con\\\\Wsents$')"},
		{"mixed", "create table %[1]s as %[2]s engine = Merge(REGEXP('^%[3]s$'), '^(con.sents|plain|mixed)$')"},
		{"buffer", "create table %[1]s as %[2]s engine = Buffer(%[3]s, 'con`sents', 1, 100, 100, 10000, 100000, 1000000, 10000000)"},
		{"alias", "create table %[1]s engine = Alias('con`sents') settings allow_experimental_alias_table_engine = 1"},
		{"function", "create table %[1]s as merge(%[3]s, '^con.sents$')"},
		{"nested", "create table %[1]s as %[2]s engine = Merge(%[3]s, '^(alias|buffer|target)$')"},
	} {
		r.ExecClickHouse(wrapper.statement, r.Table(wrapper.name), stored, r.Database)
		r.Register(source.Spec{Name: wrapper.name, Client: "id", Time: "at"})
		assert.Equal(t, []string{"2"}, r.ListMembers(getSubscribedRule(wrapper.name)), wrapper.name)
	}

	t.Log("The table behind the wrappers is exchanged for one that keeps every row, and back")
	r.ExecClickHouse("insert into %s select * from %s", r.Table("plain"), stored)
	for _, expected := range [][]string{{"1", "2"}, {"2"}} {
		r.ExecClickHouse("exchange tables %s and %s", r.Table("plain"), stored)
		assert.Equal(t, expected, r.ListMembers(getSubscribedRule("nested")))
	}
}

func TestSource_CorrectsOutdatedReadMode(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	r.ExecSQL("update tq.setting set attempts = 1")
	createConsents(r, "stored", "id")
	r.CreateSource("consents", "at", fmt.Sprintf("as %s engine = Merge(%s, '^stored$')", r.Table("stored"), r.Database))
	r.CreateSource("people", "", "(id UInt8) "+unpartitionedEngine)
	r.Insert("people", "(1), (2)")
	r.ExecSQL("call audience.mark_contacts('consents', email => 'email')")
	r.ExecSQL("call audience.put_list('known', '{old@example.com, b@example.com}', 'email')")
	for _, rule := range []string{
		getSubscribedRule("consents"),
		`{"not": {"not": ` + getSubscribedRule("consents") + `}}`,
		`{"source": "people", "where": {"id": {"in": {"lookup": "consents", "column": "id", "where": {"subscribed": true}}}}}`,
		`{"list": "known"}`,
	} {
		r.ExecSQL("update audience.source set read_final = false") // as release 0.2.0 registered it
		assert.Equal(t, []string{"2"}, r.ListMembers(rule), rule)
		assert.True(t, r.QueryValue[bool]("select read_final from audience.source where name = 'consents'"))
	}
}

func TestSource_IgnoresRowReplacedInLaterPartition(t *testing.T) {
	t.Parallel()
	r := testenv.NewWithoutRunner(t)
	for i, settings := range []string{"max_threads=2", "compatibility=25.8", "compatibility=25.3"} {
		stop := testenv.Open(t, r.PostgresDSN, testenv.WithSettings(t, r.ClickHouseDSN, settings)).StartRunner(server.Options{})
		// With the second key, both versions are in one partition, and the range of a part's dates could exclude the later.
		for j, sortingKey := range []string{"id", "(id, toYYYYMM(at))"} {
			name := fmt.Sprintf("consents_%d_%d", i, j)
			createConsents(r, name, sortingKey)
			r.ExecClickHouse("system stop merges %s", r.Table(name))
			r.Insert(name, "(1, '2024-01-25', false, '')")
			r.Register(source.Spec{Name: name, Client: "id", Time: "at"})
			r.ExpectMembers(fmt.Sprintf(`{"source": %q, "during": {"from": "2024-01-01", "to": "2024-01-20"}}`, name), "2")
		}
		stop()
	}
}

func TestSource_IgnoresCancelledAndDeletedRows(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	const columns = "(id UInt8, `row sign` Int8, version UInt8, is_deleted UInt8)"
	for name, engine := range map[string]string{
		"versioned":  "VersionedCollapsingMergeTree(`row sign`, version)",
		"collapsing": "CollapsingMergeTree(`row sign`)",
		"deleting":   "ReplacingMergeTree(version, is_deleted)",
	} {
		r.CreateSource(name, "", columns+" engine = "+engine+" order by id")
		r.CreateSource(name+"_merge", "", fmt.Sprintf("%s engine = Merge(%s, '^%s$')", columns, r.Database, name))
		r.Insert(name, "(2, 1, 1, 0), (3, 1, 1, 0)")
		r.Insert(name, "(1, -1, 1, 1), (3, -1, 1, 1)") // client 1 has no state row
		r.ExpectMembers(fmt.Sprintf(`{"source": %q}`, name), "2")
		r.ExecClickHouse("optimize table %s final", r.Table(name))
		r.ExpectMembers(fmt.Sprintf(`{"source": %q}`, name), "2")
		assert.Equal(t, []string{"2"}, r.ListMembers(fmt.Sprintf(`{"source": "%s_merge"}`, name)))
	}
	r.ExpectMembers(`{"everybody": true}`, "2")

	for definition, message := range map[string]string{
		"(id UInt8) engine = Merge(%s, '^versioned$')":                 `the sign column "row sign"`,
		columns + " engine = Merge(%s, '^(versioned|collapsing)$')":    "together with a table of another engine",
		columns + " engine = Buffer(%s, missing, 1, 1, 1, 1, 1, 1, 1)": "cannot find the engine of table",
	} {
		r.ExecClickHouse("create or replace table %s "+definition, r.Table("refused"), r.Database)
		err := source.Register(t.Context(), r.Store, r.PG, source.Spec{Name: "refused", Database: r.Database, Table: "refused", Client: "id"})
		require.ErrorContains(t, err, message)
	}
}

func TestSource_ScansNondeterministicDefaultUntilStored(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	r.CreateSource("people", "", "(id UInt8, created DateTime default now(), double UInt16 alias id * 2) "+unpartitionedEngine)
	r.ExecClickHouse("insert into %s (id) select arrayJoin([1, 2])", r.Table("people"))
	r.ExecClickHouse("create table %s (id UInt8, tier UInt8) engine = Join(any, left, id) settings join_any_take_last_row = 1", r.Table("tiers"))
	r.ExecClickHouse("create table %s (id UInt64, tier UInt8) engine = Memory", r.Table("tier_rows"))
	r.ExecClickHouse("create dictionary %s (id UInt64, tier UInt8) primary key id source(clickhouse(db '%s' table 'tier_rows' %s)) layout(direct())",
		r.Table("tier_dictionary"), r.Database, getDictionaryCredentials(t, r))
	r.ExecClickHouse(`alter table %[1]s add column tier UInt8 default dictGet('%[2]s.tier_dictionary', 'tier', toUInt64(id)),
		add column joined UInt8 materialized joinGet('%[2]s.tiers', 'tier', id), add column derived UInt8 default tier + 0,
		add column aliased UInt8 alias derived, add column seen DateTime materialized now(), add column triple UInt16 default id * 3`,
		r.Table("people"), r.Database)
	r.Register(source.Spec{Name: "people", Client: "id", Define: &source.Expression{Name: "defined", Text: "joined + 0"}})
	getRule := func(column string) string {
		return fmt.Sprintf(`{"source": "people", "where": {%q: {"is_set": true}}}`, column)
	}

	var expected []string
	for _, id := range []string{"1", "2"} {
		r.Insert("tiers", "("+id+", 1)")
		r.Insert("tier_rows", "("+id+", 1)")
		expected = append(expected, id)
		for _, column := range []string{"tier", "joined", "derived", "aliased", "defined"} {
			assert.Equal(t, expected, r.ListMembers(fmt.Sprintf(`{"source": "people", "where": {%q: 1}}`, column)), column)
		}
	}
	assert.Contains(t, explainRule(r, getRule("seen"), false), "MATERIALIZE COLUMN")
	r.ExecClickHouse("alter table %s materialize column seen settings mutations_sync = 1", r.Table("people"))
	for _, column := range []string{"seen", "created", "double", "triple"} {
		assert.Regexp(t, `^\$ +index`, explainRule(r, getRule(column), false), column)
	}
}

// getDictionaryCredentials returns the clauses with which a dictionary logs in as the test's user.
func getDictionaryCredentials(t *testing.T, r *testenv.Installation) string {
	address, err := url.Parse(r.ClickHouseDSN)
	require.NoError(t, err)
	password, _ := address.User.Password()
	return fmt.Sprintf("user '%s' password '%s'", address.User.Username(), password)
}

func TestMigration_DiscardsCachedResults(t *testing.T) {
	t.Parallel()
	r := testenv.NewWithoutRunner(t)
	r.ExecSQL("update audience.settings set use_index = false")
	stop := r.StartRunner(server.Options{})
	r.CreateSource("people", "", "(id UInt8) "+unpartitionedEngine)
	r.Insert("people", "(1), (2)")
	r.ExecSQL("call audience.put_list('known', '{1}', 'id')")
	const rule = `{"all": [{"source": "people"}, {"list": "known"}]}`
	r.ExpectMembers(rule, "1")
	stop()

	files, err := filepath.Glob("../../sql/migrations/audience/*_discard_unverified_results.sql")
	require.NoError(t, err)
	migration, err := os.ReadFile(files[0])
	require.NoError(t, err)
	// The migration expects the schema of its own time.
	r.ExecSQL("alter table audience.source drop column read_options; alter table audience.publication_state rename to publishing; " +
		string(migration) + "alter table audience.publishing rename to publication_state")
	assert.Zero(t, r.QueryValue[int]("select count(*) from audience.stored_set where key is not null and date_retired is null"))

	const matchCount = "select count(*) from tq.task where type = 'audience.match' and attempt > 0"
	const scanCount = "select count(*) from tq.task where type = 'audience.scan' and attempt > 0"
	matchesBefore, scansBefore := r.QueryValue[int](matchCount), r.QueryValue[int](scanCount)
	r.StartRunner(server.Options{})
	r.ExpectMembers(rule, "1")
	assert.Greater(t, r.QueryValue[int](matchCount), matchesBefore)
	assert.Greater(t, r.QueryValue[int](scanCount), scansBefore)
}
