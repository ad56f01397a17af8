package operations_test

import (
	"bytes"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// startBalancer starts a round-robin TCP proxy for some of the test's servers, and returns the first DSN with the proxy's address.
// rewrite gets the bytes of each direction with the index of the server, and must not change their length.
func startBalancer(t *testing.T, rewrite func(server int, data []byte) []byte, dsns ...string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	addresses := make([]*url.URL, len(dsns))
	for i, dsn := range dsns {
		addresses[i], err = url.Parse(dsn)
		require.NoError(t, err)
	}
	forward := func(server int, to, from net.Conn) {
		defer to.Close()
		buffer := make([]byte, 1<<20)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			if _, err := to.Write(rewrite(server, buffer[:n])); err != nil {
				return
			}
		}
	}
	go func() {
		for index := 0; ; index = (index + 1) % len(addresses) {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", addresses[index].Host)
			if err != nil {
				_ = client.Close()
				continue
			}
			go forward(index, server, client)
			go forward(index, client, server)
		}
	}()
	proxied := *addresses[0]
	proxied.Host = listener.Addr().String()
	return proxied.String()
}

// replicaPair imitates two replicas, since the embedded engine cannot host replicated tables. A source is a
// MergeTree on each server, and the second server reads and writes Muster's own tables on the first.
type replicaPair struct {
	*testenv.Installation

	replicas [2]*testenv.Installation
	// dsns are those of a user who has the same password on both servers.
	dsns []string
}

func newReplicaPair(t *testing.T) *replicaPair {
	p, postgres := new(replicaPair), testenv.NewPostgres(t)
	for i := range p.replicas {
		server := newClickHouse(t, t.TempDir(), formatUser("shared", "<query>GRANT ALL ON *.*</query>"))
		require.NoError(t, server.Start(t.Context()))
		p.dsns = append(p.dsns, withUser(t, "shared", server.DSN("muster")))
		p.replicas[i] = testenv.NewOnServers(t, postgres, p.dsns[i])
	}
	p.Installation = p.replicas[0]
	tables, err := p.SelectStrings(t.Context(), "select name from system.tables where database = 'muster' and engine like '%MergeTree'", nil)
	require.NoError(t, err)
	for _, table := range tables {
		p.replicas[1].ExecClickHouse("drop table muster.%s", table)
		p.replicas[1].ExecClickHouse("create table muster.%s as %s", table, p.getRemoteTable(table))
	}
	return p
}

// getRemoteTable returns the table function for a table of the first server.
func (p *replicaPair) getRemoteTable(table string) string {
	address, err := url.Parse(p.dsns[0])
	require.NoError(p.T, err)
	return fmt.Sprintf("remote('%s', 'muster', '%s', 'shared', '%s')", address.Host, table, password)
}

func (p *replicaPair) runOnBoth(statement string) {
	for _, replica := range p.replicas {
		replica.ExecClickHouse("%s", statement)
	}
}

func (p *replicaPair) startRunner(rewrite func(server int, data []byte) []byte) (stop func()) {
	return testenv.Open(p.T, p.PostgresDSN, startBalancer(p.T.(*testing.T), rewrite, p.dsns...)).StartRunner(server.Options{})
}

func TestBalancer_ReplicasDiffer(t *testing.T) {
	t.Parallel()
	p := newReplicaPair(t)
	p.ExecSQL("update tq.setting set attempts = 1")

	t.Log("One replica has merged its parts, and its first part has the name of another part of the other replica")
	p.runOnBoth("create table muster.orders (id UInt64, at Date, code UInt8, email String) engine = MergeTree order by id")
	p.ExecClickHouse("system stop merges muster.orders")
	for month := range 4 {
		for i, replica := range p.replicas {
			replica.ExecClickHouse(`insert into muster.orders select number, addMonths(toDate('2024-01-05'), intDiv(number, 25)), number %% 4,
				concat('c', toString(number), '@example.com') from numbers(%d, 25)`, 25*[]int{month, 3 - month}[i])
		}
		if month == 0 {
			p.replicas[1].ExecClickHouse("system stop merges muster.orders")
		}
	}
	p.Register(source.Spec{Name: "orders", Client: "id", Time: "at"})
	checkRules := func(round int) {
		for month := range 4 {
			rule := fmt.Sprintf(`{"source": "orders", "during": {"from": "2024-0%[1]d-01", "to": "2024-0%[1]d-2%d"}, "where": {"code": {"lt": %d}}}`,
				month+1, round, 5+month+round)
			p.ExpectMembers(rule, listIDs(25*month, 25*month+24)...)
		}
		p.ExpectMembers(fmt.Sprintf(`{"source": "orders", "having": {"count": "*", "lt": %d}}`, 2+round), listIDs(0, 99)...)
		p.ExpectMembers(partnersRule, "1", "99")
	}
	stop := p.startRunner(func(_ int, data []byte) []byte { return data })
	p.ExecSQL("call audience.mark_contacts('orders', email => 'email')")
	p.ExecSQL("call audience.put_list('partners', '{c1@example.com, c99@example.com}')")
	checkRules(0)
	p.replicas[1].ExecClickHouse("system start merges muster.orders")
	p.replicas[1].ExecClickHouse("optimize table muster.orders final")
	checkRules(1)
	stop()

	t.Log("The cached data is correct for a runner that has one server")
	stop = p.StartRunner(server.Options{})
	checkRules(0)
	checkRules(1)
	p.ExecSQL("call audience.index('orders', verify => true)")
	stop()

	t.Log("An insert reaches the second replica only when that is told to synchronize")
	p.runOnBoth("create table muster.lagging (id UInt64) engine = MergeTree order by id")
	p.runOnBoth("create database mirror")
	p.runOnBoth("create view mirror.tables as select * replace (if(name = 'lagging', 'Replicated', '') || engine_full as engine_full) from system.tables")
	p.Register(source.Spec{Name: "lagging", Client: "id"})
	var fetching sync.Mutex
	replacer := strings.NewReplacer("from system.tables where database = ", "from mirror.tables where database = ",
		"system sync replica ", "system start merges ", "`lagging` lightweight", "`lagging`            ")
	p.startRunner(func(server int, data []byte) []byte {
		if server == 1 && bytes.Contains(data, []byte("system sync replica")) {
			fetching.Lock()
			defer fetching.Unlock()
			assert.NoError(t, p.replicas[1].Exec(t.Context(), "insert into muster.lagging select * from "+p.getRemoteTable("lagging")+
				" where id global not in (select id from muster.lagging)", nil))
		}
		return []byte(replacer.Replace(string(data)))
	})
	for id := 1; id <= 6; id++ {
		p.Insert("lagging", fmt.Sprintf("(%d)", id))
		p.ExpectMembers(`{"source": "lagging"}`, listIDs(1, id)...)
	}
}

func TestBuild_StoresNoSegmentUnlessRowCountsAgree(t *testing.T) {
	t.Parallel()
	env := testenv.NewWithoutRunner(t)
	env.ExecSQL("update tq.setting set attempts = 1")
	env.CreateSource("orders", "", "(id UInt64) engine = MergeTree order by id")
	env.Insert("orders", "(1), (2)")
	// The part is listed, and no query sees its rows.
	dsn := startBalancer(t, func(_ int, data []byte) []byte {
		return bytes.ReplaceAll(data, []byte("_part in "), []byte("'nil' in "))
	}, env.ClickHouseDSN)
	options := server.Options{Worker: bitmapworker.Options{IndexDirectory: t.TempDir()}}
	stop := testenv.Open(t, env.PostgresDSN, dsn).StartRunner(options)
	assert.Equal(t, []string{"1", "2"}, env.ListMembers(buyersRule), "the gather falls back to a scan")
	require.ErrorContains(t, tryExec(env, "call audience.index('orders')"), "row counts differ: expected 2 rows")
	assert.Empty(t, testenv.ListSegmentFiles(t, options.Worker.IndexDirectory))
	stop()
	env.StartRunner(options)
	env.ExpectMembers(buyersRule, "1", "2")
	env.ExecSQL("call audience.index('orders')")
	assert.NotEmpty(t, testenv.ListSegmentFiles(t, options.Worker.IndexDirectory))
}

// The proxy hides a column and a setting that ClickHouse 25.3 lacks.
func TestSource_OnServerWithoutNewerFeatures(t *testing.T) {
	t.Parallel()
	env := testenv.NewWithoutRunner(t)
	replacer := strings.NewReplacer("|deterministic)", "|xxxxxxxxxxxxx)", "defer_partition_pruning", "xxxxx_partition_pruning")
	dsn := startBalancer(t, func(_ int, data []byte) []byte { return []byte(replacer.Replace(string(data))) },
		testenv.WithSettings(t, env.ClickHouseDSN, "compatibility=25.3"))
	testenv.Open(t, env.PostgresDSN, dsn).StartRunner(server.Options{})
	env.ExecClickHouse(`create table %s (id UInt8, at Date, twice UInt16 alias toUInt16(id * 2), age Int32 alias today() - at)
		engine = ReplacingMergeTree(at) partition by toYYYYMM(at) order by id`, env.Table("orders"))
	env.Insert("orders", "(1, '2024-01-05'), (2, '2024-01-05')")
	env.Insert("orders", "(1, '2024-02-05')")
	env.ExecSQL("call audience.add_source('orders', $1, 'orders', 'id', 'at')", env.Database)
	assert.True(t, env.QueryValue[bool]("select read_options ? 'filter_after_final' from audience.source"))

	const storedCount = "select count(*) from audience.stored_set where key not like 'snapshot %'" // the sets that a later gather could reuse
	env.ExpectMembers(`{"source": "orders", "where": {"age": {"gt": 0}}}`, "1", "2")
	assert.Zero(t, env.QueryValue[int](storedCount), "today() is not deterministic")
	env.ExpectMembers(`{"source": "orders", "during": {"from": "2024-01-01", "to": "2024-01-31"}, "where": {"twice": {"gt": 0}}}`, "2")
	assert.NotZero(t, env.QueryValue[int](storedCount))
}
