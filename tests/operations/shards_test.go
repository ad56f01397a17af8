package operations_test

import (
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/oracle"
	"github.com/muster-engine/muster/tests/testenv"
)

// cluster is an installation on the first of two shards.
type cluster struct {
	*testenv.Installation

	indexDirectory string
	directories    [2]string
	servers        [2]*embedded.ClickHouse
	shards         [2]*testenv.Installation
}

// newCluster starts both shards, and a runner that has only the documented grants.
func newCluster(t *testing.T) *cluster {
	c, config := &cluster{indexDirectory: t.TempDir()}, ""
	for i := range c.servers {
		c.directories[i] = t.TempDir()
		c.servers[i] = newClickHouse(t, c.directories[i], formatDocumentedUser(t, "runner", true))
		address, err := url.Parse(c.servers[i].DSN(""))
		require.NoError(t, err)
		config += fmt.Sprintf("<shard><replica><host>%s</host><port>%s</port><user>runner</user><password>%s</password></replica></shard>",
			address.Hostname(), address.Port(), password)
	}
	postgres := testenv.NewPostgres(t)
	for i, server := range c.servers {
		server.Config = "<remote_servers><pair>" + config + "</pair><defaulted>" +
			strings.ReplaceAll(config, "</replica>", "<default_database>muster</default_database></replica>") + "</defaulted></remote_servers>"
		require.NoError(t, server.Start(t.Context()))
		c.shards[i] = testenv.NewOnServers(t, postgres, server.DSN("muster")+"?distributed_foreground_insert=1")
	}
	c.Installation = c.shards[0]
	c.ExecSQL("update tq.setting set attempts = 1")
	testenv.NewOnServers(t, postgres, withUser(t, "runner", c.servers[0].DSN("muster"))).
		StartRunner(server.Options{Worker: bitmapworker.Options{IndexDirectory: c.indexDirectory}})
	return c
}

// createShardedTable creates a table on each server, and returns the Distributed engine over both.
func (c *cluster) createShardedTable(name, definition, key string) string {
	for _, shard := range c.shards {
		shard.ExecClickHouse("create table muster.%s %s", clickhouse.Quote(name), definition)
	}
	return fmt.Sprintf("Distributed(pair, muster, %s, %s)", name, key)
}

func TestDistributed_ClientRowsOnTwoShards(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	const columns = "(id UInt64, at Date, code UInt16, amount Decimal(9, 2), email String)"
	engine := c.createShardedTable("local", columns+" engine = MergeTree partition by toYYYYMM(at) order by id", "id")
	c.CreateSource("orders", "at", columns+" engine = "+engine)
	const spent = `{"source": "orders", "during": {"from": "2024-01-01", "to": "2024-03-31"}, "having": {"sum": "amount", "gte": 100}}`

	t.Log("One shard is empty")
	c.shards[1].Insert("local", "(1, '2024-01-05', 7, 60, ''), (2, '2024-02-05', 8, 100, 'b@example.com'), (3, '2024-03-05', 7, 100, '')")
	c.ExpectMembers(spent, "2", "3")

	t.Log("A change on either shard is visible immediately")
	c.shards[0].Insert("local", "(1, '2024-01-06', 7, 40, ''), (3, '2024-03-06', 7, -1, '')")
	c.ExpectMembers(spent, "1", "2")
	c.ExpectMembers(`{"source": "orders", "having": {"count": "*", "eq": 2}}`, "1", "3")
	c.ExpectMembers(`{"source": "orders", "having": {"distinct": "code", "eq": 1}}`, "1", "2", "3")
	c.shards[1].ExecClickHouse("delete from muster.local where id = 1")
	c.ExpectMembers(spent, "2")

	t.Log("Only the changed month is indexed again")
	updateIndex := func() []string {
		c.ExecSQL("call audience.index('orders')")
		return testenv.ListSegmentFiles(t, c.indexDirectory)
	}
	segmentsBefore := updateIndex()
	require.Len(t, segmentsBefore, 3, "one segment for each month")
	c.shards[1].Insert("local", "(4, '2024-02-07', 9, 500, '')")
	assert.Equal(t, []string{"2", "4"}, c.ListMembers(spent))
	segmentsAfter := updateIndex()
	assert.Len(t, segmentsAfter, 3)
	assert.Len(t, slices.DeleteFunc(slices.Clone(segmentsAfter), func(path string) bool { return slices.Contains(segmentsBefore, path) }), 1,
		"the new segment of February")

	t.Log("The clean-up keeps the segments")
	c.RunProcess("select tq.submit(type, tasks) from tq.schedule where name = 'audience.clean_up'")
	assert.Equal(t, segmentsAfter, testenv.ListSegmentFiles(t, c.indexDirectory))

	t.Log("A lookup table may be sharded too")
	c.ExecClickHouse("create table muster.codes (code UInt16, kind String) engine = %s",
		c.createShardedTable("local_codes", "(code UInt16, kind String) engine = MergeTree order by code", "code"))
	c.Register(source.Spec{Name: "codes"})
	const food = `{"source": "orders", "where": {"code": {"in": {"lookup": "codes", "column": "code", "where": {"kind": "food"}}}}}`
	c.shards[0].Insert("local_codes", "(8, 'food')")
	c.ExpectMembers(food, "2")
	c.shards[1].Insert("local_codes", "(7, 'food')")
	c.ExpectMembers(food, "1", "2", "3")

	t.Log("A contact that changes in one month is not kept by another's index")
	c.ExecSQL("call audience.mark_contacts('orders', email => 'email')")
	c.ExecSQL("call audience.put_list('partners', '{b@example.com}')")
	c.ExpectMembers(partnersRule, "2")
	c.shards[1].ExecClickHouse("alter table muster.local update email = '' in partition 202402 where 1 settings mutations_sync = 1")
	c.ExpectMembers(partnersRule)

	t.Log("A shard that is down is an error")
	c.ExecClickHouse("create table muster.lenient %s engine = %s settings skip_unavailable_shards = 1", columns, engine)
	require.ErrorContains(t, tryExec(c.Installation, "call audience.add_source('lenient', 'muster', 'lenient', 'id')"), "sets skip_unavailable_shards")
	c.ExpectMembers(spent, "2", "4")
	c.servers[1].Kill()
	for _, useIndex := range []bool{false, true} {
		c.ExecSQL("update audience.settings set use_index = $1", useIndex)
		_, err := c.TryListMembers(spent)
		require.ErrorContains(t, err, "connection")
	}
	assert.Contains(t, runDoctor(c.Installation)["sources"], `"orders"`)
	require.NoError(t, c.servers[1].Start(t.Context()))
	c.ExpectMembers(spent, "2", "4")
}

func TestDistributed_FollowsTheShardsTables(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	const columns = "(id UInt64, score UInt8, rank UInt8)"
	engine := c.createShardedTable("local", "(id UInt64, score UInt8, rank UInt8 alias score) engine = MergeTree order by id", "id")
	c.createShardedTable("replacing", columns+" engine = ReplacingMergeTree order by id", "id")
	c.createShardedTable("middle", columns+" engine = Distributed(defaulted, '', local)", "id")
	c.CreateSource("direct", "", columns+" engine = "+engine)
	c.CreateSource("defaulted", "", columns+" engine = Distributed(defaulted, '', local)")
	c.CreateSource("nested", "", columns+" engine = Distributed(pair, muster, middle)")
	expectRanked := func(ids ...string) {
		t.Helper()
		for _, source := range []string{"direct", "defaulted", "nested"} {
			c.ExpectMembers(fmt.Sprintf(`{"source": %q, "where": {"rank": 1}}`, source), ids...)
		}
	}
	c.shards[1].Insert("local", "(1, 1), (2, 2)")
	expectRanked("1")

	t.Log("A shard changes an ALIAS")
	c.shards[1].ExecClickHouse("alter table muster.local modify column rank UInt8 alias score - 1")
	expectRanked("2")

	t.Log("The shards' tables are exchanged for another engine")
	c.shards[1].ExecClickHouse("system stop merges muster.replacing")
	c.shards[1].Insert("replacing", "(3, 0, 1), (4, 0, 1)")
	c.shards[1].Insert("replacing", "(3, 0, 0)")
	for _, shard := range c.shards {
		shard.ExecClickHouse("exchange tables muster.local and muster.replacing")
	}
	expectRanked("4")
}

func TestDistributed_RandomRulesMatchOracle(t *testing.T) {
	t.Parallel()
	c, dataset := newCluster(t), oracle.NewDataset(15, 30)
	var err error
	dataset.Zone, err = time.LoadLocation("America/New_York") // its month boundaries differ from those of the partitions
	require.NoError(t, err)
	shape := oracle.Shape{Engine: c.createShardedTable("local", `(key UInt32, id Nullable(Int64), at DateTime, amount Nullable(Decimal(18, 2)), qty Int8,
		code UInt16, tag LowCardinality(Nullable(String)), props Map(String, String))
		engine = MergeTree partition by toYYYYMM(at) order by key`, "key")}
	dataset.Install(c.Installation, shape)
	c.ExecSQL("select tq.set_clock($1)", dataset.Today.Add(17*time.Hour))
	dataset.AddEvents(c.Installation, shape, 250)
	dataset.AddPeople(c.Installation, dataset.Clients[5:25])
	for n := range 16 {
		if n%4 == 3 {
			dataset.AddEvents(c.Installation, shape, 3)
		}
		rule := dataset.NewRule(2)
		c.ExpectMembers(rule.JSON, dataset.Members(rule)...)
	}
}

func TestRowPolicy_AppliesImmediately(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	const columns = "(id UInt64, hidden Bool)"
	c.CreateSource("people", "", columns+" engine = "+c.createShardedTable("local", columns+" engine = MergeTree order by id", "id"))
	c.Register(source.Spec{Name: "local", Client: "id"})
	c.shards[0].Insert("local", "(1, false), (2, true)")
	c.shards[1].Insert("local", "(3, false), (4, true)")
	const people, local = `{"source": "people"}`, `{"source": "local"}`
	c.ExpectMembers(people, "1", "2", "3", "4")
	c.ExpectMembers(local, "1", "2")

	// The embedded server takes policies from its files only.
	setRowPolicy := func(shard int, condition string) {
		c.servers[shard].Stop()
		writeFile(t, filepath.Join(c.directories[shard], "users.d", "z.xml"),
			"<clickhouse><users><runner><databases><muster><local><filter>"+condition+"</filter></local></muster></databases></runner></users></clickhouse>")
		require.NoError(t, c.servers[shard].Start(t.Context()))
	}
	c.ExecSQL("update tq.setting set attempts = 5")
	setRowPolicy(1, "not hidden")
	c.ExpectMembers(people, "1", "2", "3")
	setRowPolicy(0, "hidden")
	c.ExpectMembers(people, "2", "3")
	c.ExpectMembers(local, "2")
	setRowPolicy(0, "not hidden")
	c.ExpectMembers(local, "1")
}
