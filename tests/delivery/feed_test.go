package delivery_test

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	feedclient "github.com/muster-engine/muster/runner/feed/client"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

type feedFixture struct {
	*fixture

	http testenv.HTTPClient
	stop func()
}

func newFeedFixture(t *testing.T, options server.FeedOptions) feedFixture {
	c := feedFixture{fixture: newFixtureWithoutRunner(t)}
	c.http, c.stop = c.ServeHTTPAPI(server.Options{Feed: options})
	return c
}

// stream reads the feed as any client of server-sent events would.
type stream struct {
	t     testing.TB
	lines *bufio.Reader
	id    string
}

func (c feedFixture) openStream(query string) *stream {
	response, err := http.DefaultClient.Do(c.http.Request("GET /v1/feed?"+query, nil)) //nolint:bodyclose // the end of the test closes it
	require.NoError(c.T, err)
	require.Equal(c.T, http.StatusOK, response.StatusCode)
	return &stream{t: c.T, lines: bufio.NewReader(response.Body)}
}

func (s *stream) readEvent() (name, data string) {
	for {
		line, err := s.lines.ReadString('\n')
		require.NoError(s.t, err)
		switch field, value, _ := strings.Cut(strings.TrimSpace(line), ":"); {
		case line == "\n":
			return name, data
		case field == "event":
			name = value[1:]
		case field == "data":
			data = value[1:]
		case field == "id":
			s.id = strings.TrimSpace(value)
		}
	}
}

// readSummary summarizes the next event that is not a position or a comment.
func (s *stream) readSummary() string {
	for {
		switch name, data := s.readEvent(); name {
		case feedclient.EventPosition, "":
		case feedclient.EventReset:
			return name
		default:
			p := decodeJSON[feedclient.Page](s.t, []byte(data))
			return fmt.Sprintf("%s %s v%d size %d +%v -%v", name, p.Audience, p.Version, p.Size, sortIDs(p.Entered), sortIDs(p.Exited))
		}
	}
}

func (c feedFixture) openCache(config feedclient.Config) (*feedclient.Cache, error) {
	if config.Token, config.MaxBackoff = c.http.Token, 100*time.Millisecond; config.URL == "" {
		config.URL = c.http.URL
	}
	cache, err := feedclient.Open(c.T.Context(), config)
	if err == nil {
		c.T.Cleanup(cache.Close)
	}
	return cache, err
}

func waitUntilCached(t testing.TB, cache *feedclient.Cache, audience string, ids []string) {
	t.Helper()
	testenv.WaitUntil(t, func(t *assert.CollectT) {
		_, size := cache.Version(audience)
		require.Len(t, ids, size)
		for _, id := range ids {
			require.True(t, cache.Contains(audience, id), id)
		}
	})
}

func TestFeed_SendsSnapshotThenChangesInOrder(t *testing.T) {
	c := newFeedFixture(t, server.FeedOptions{})
	c.publish("a", makeIDRange(1, 3))
	s := c.openStream("")
	assert.Equal(t, "snapshot a v1 size 3 +[1 2 3] -[]", s.readSummary())
	c.publish("b", makeIDRange(7, 7))
	c.publish("a", makeIDRange(2, 4))
	expected := []string{"change b v1 size 1 +[7] -[]", "change a v2 size 3 +[4] -[1]"}
	assert.Equal(t, expected, []string{s.readSummary(), s.readSummary()})
	assert.Equal(t, "3", s.id)

	resumed := c.openStream("after=1")
	assert.Equal(t, expected, []string{resumed.readSummary(), resumed.readSummary()})
	one := c.openStream("after=0&audience=a")
	assert.Equal(t, []string{"change a v1 size 3 +[1 2 3] -[]", expected[1]}, []string{one.readSummary(), one.readSummary()})
	c.ExecSQL("select audience.drop('b')")
	assert.Equal(t, "drop b v0 size 0 +[] -[]", s.readSummary())

	c.ExecSQL("update audience.settings set keep_versions = '0'; select audience.expire_versions()")
	behind := c.openStream("after=0")
	assert.Equal(t, []string{"reset", "reset"}, []string{behind.readSummary(), c.openStream("after=99").readSummary()})

	assert.Equal(t, http.StatusNotFound, c.http.Send("GET /v1/feed?audience=nope", "").Status)
	assert.Equal(t, http.StatusUnprocessableEntity, c.http.Send("GET /v1/feed?audiences=a", "").Status)
	assert.Equal(t, http.StatusForbidden, c.http.WithScopes("ingest").Send("GET /v1/feed", "").Status)
}

func TestFeed_EventSourceTakesSnapshotAfterReset(t *testing.T) {
	c := newFeedFixture(t, server.FeedOptions{})
	c.publish("vip", makeIDRange(1, 2))
	// Like an EventSource, it always repeats its URL, and sends Last-Event-ID only if that is not empty.
	s := new(stream)
	reconnect := func() string {
		request := c.http.Request("GET /v1/feed?after=1", nil)
		if s.id != "" {
			request.Header.Set("Last-Event-ID", s.id)
		}
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		s.t, s.lines = t, bufio.NewReader(response.Body)
		return s.readSummary()
	}
	c.ExecSQL("select audience.reload_feed()")
	assert.Equal(t, "reset", reconnect())
	assert.Equal(t, "snapshot vip v1 size 2 +[1 2] -[]", reconnect())
	assert.Equal(t, "snapshot vip v1 size 2 +[1 2] -[]", reconnect(), "the snapshot was interrupted before its position")
	name, _ := s.readEvent()
	require.Equal(t, feedclient.EventPosition, name)
	c.publish("vip", makeIDRange(2, 3))
	assert.Equal(t, "change vip v2 size 2 +[3] -[1]", reconnect())
}

func TestFeed_SQLInterface(t *testing.T) {
	c := newFixture(t)
	c.publish("vip", makeIDRange(1, 5))
	assert.Equal(t, "1 vip 1 5", c.QueryValue[string]("select concat_ws(' ', position, audience, version, size) from audience.feed_snapshot()"))
	c.publish("vip", makeIDRange(3, 6))
	assert.Equal(t, "2 2 1 2", c.QueryValue[string]("select concat_ws(' ', position, version, entered, exited) from audience.feed_changes(1)"))
	pages := func(version int, part string) (pages [][]string) {
		for start := new(int64); start != nil; {
			var ids []string
			require.NoError(t, c.PG.QueryRow(t.Context(), "call audience.feed_ids('vip', $1, $2, $3, 2)", version, part, start).Scan(&start, &ids))
			pages = append(pages, ids)
		}
		return pages
	}
	assert.Equal(t, [][]string{{"1", "2"}, {"3", "4"}, {"5"}}, pages(1, "members"))
	assert.Equal(t, [][]string{{"1", "2"}}, pages(2, "exited"))
	assert.Equal(t, [][]string{{}}, pages(1, "exited"))
	assert.Zero(t, c.QueryValue[int]("select count(*) from audience.feed_page"))

	c.runForStdout("feed", "reload")
	_, err := c.PG.Exec(t.Context(), "select audience.feed_changes(2)")
	require.ErrorContains(t, err, "AU001")
}

func TestDelivery_WithholdsSuppressedClients(t *testing.T) {
	c, e := newFeedFixture(t, server.FeedOptions{}), newEndpoint(t)
	c.stopClock()
	c.publish("vip", makeIDRange(1, 3))
	c.publish("vip", makeIDRange(2, 5))
	// The exits are not published yet.
	c.ExecSQL("select tq.set_process_limit('suppress', 0)")
	c.suppress("3", "5")

	c.subscribe("vip", e.newDestination())
	c.waitUntilDelivered()
	assert.Equal(t, []string{"2", "4"}, e.readMembers("vip"))
	assert.Equal(t, "snapshot vip v2 size 2 +[2 4] -[]", c.openStream("").readSummary())
	replayed := c.openStream("after=0")
	assert.Equal(t, []string{"change vip v1 size 2 +[1 2] -[]", "change vip v2 size 2 +[4] -[1 3]"}, []string{replayed.readSummary(), replayed.readSummary()})

	// They are never published, so the destination must now receive the clients that were withheld.
	c.ExecSQL("select audience.set_suppression('stop', false), tq.set_process_limit('suppress', 1)")
	c.ExecSQL("select tq.set_clock(tq.now() + interval '6 seconds')")
	testenv.WaitUntil(t, func(t *assert.CollectT) { assert.Equal(t, makeIDRange(2, 5), e.readMembers("vip")) })
}

func TestErasure_ResetsFeedAndDoesNotBlockDelivery(t *testing.T) {
	c, e := newFeedFixture(t, server.FeedOptions{}), newEndpoint(t)
	c.publish("vip", makeIDRange(1, 3))
	c.subscribe("vip", e.newDestination())
	c.waitUntilDelivered()
	c.ExecSQL("select audience.pause_destination('out')")
	c.publish("vip", makeIDRange(3, 4))
	c.ExecSQL("update audience.erased set numbers_set = audience.stored_members($1)", c.RunProcess("select audience.gather($1)", c.createRule([]string{"1"})))
	c.ExecClickHouse("alter table %s delete where id = '1' settings mutations_sync = 1", c.Table("client"))
	assert.Equal(t, "reset", c.openStream("after=1").readSummary())
	c.resumeDestination()
	assert.Equal(t, []string{"2"}, e.listBatches()[1].Exited)
}

func TestFeedCache_ConvergesThroughOneListener(t *testing.T) {
	c := newFeedFixture(t, server.FeedOptions{Snapshots: 2})
	c.publish("vip", makeIDRange(1, 20_000))
	caches := make([]*feedclient.Cache, 20)
	var opening errgroup.Group
	for i := range caches {
		opening.Go(func() (err error) {
			caches[i], err = c.openCache(feedclient.Config{Audiences: []string{"vip"}})
			return err
		})
	}
	c.publish("vip", makeIDRange(19_000, 36_000))
	require.NoError(t, opening.Wait())

	const listeners = `from pg_stat_activity where datname = current_database() and application_name = 'muster feed'`
	assert.Equal(t, 1, c.QueryValue[int]("select count(pg_terminate_backend(pid)) "+listeners))
	c.publish("vip", edgeCaseIDs)
	for _, cache := range caches {
		waitUntilCached(t, cache, "vip", edgeCaseIDs)
		assert.False(t, cache.Contains("vip", "07"))
		assert.Equal(t, 1, cache.Status().Snapshots)
	}

	caches[0].Reload()
	testenv.WaitUntil(t, func(t *assert.CollectT) { assert.Equal(t, 2, caches[0].Status().Snapshots) })
	c.ExecSQL("select audience.reload_feed()")
	testenv.WaitUntil(t, func(t *assert.CollectT) { assert.Equal(t, 2, caches[1].Status().Snapshots) })

	c.ExecSQL("select audience.drop('vip')")
	waitUntilCached(t, caches[1], "vip", nil)
	c.publish("vip", makeIDRange(1, 2))
	waitUntilCached(t, caches[1], "vip", makeIDRange(1, 2))

	_, err := c.openCache(feedclient.Config{Audiences: []string{"nope"}})
	require.ErrorContains(t, err, `404: unknown audience "nope"`)
}

func TestFeedCache_ResumesAfterServerRestart(t *testing.T) {
	c := newFeedFixture(t, server.FeedOptions{})
	var backend atomic.Pointer[url.URL]
	pointAt := func(server testenv.HTTPClient) { backend.Store(server.Request("GET /", nil).URL) }
	pointAt(c.http)
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(backend.Load()) }})
	t.Cleanup(proxy.Close)
	c.publish("vip", makeIDRange(1, 5))
	cache, err := c.openCache(feedclient.Config{URL: proxy.URL})
	require.NoError(t, err)

	c.stop()
	testenv.WaitUntil(t, func(t *assert.CollectT) { assert.Error(t, cache.Status().Err) })
	assert.True(t, cache.Contains("vip", "1"))
	restarted, _ := c.ServeHTTPAPI(server.Options{})
	c.publish("vip", makeIDRange(2, 6))
	c.publish("vip", makeIDRange(4, 9))
	pointAt(restarted)
	waitUntilCached(t, cache, "vip", makeIDRange(4, 9))
	assert.Equal(t, 1, cache.Status().Snapshots)
}

func TestFeed_LimitsConcurrentSnapshots(t *testing.T) {
	c := newFeedFixture(t, server.FeedOptions{Snapshots: 1, Heartbeat: 20 * time.Millisecond})
	c.publish("vip", makeIDRange(1, 2))
	// The first snapshot stalls in its slot, as it looks up who is suppressed.
	tx, err := c.PG.Begin(t.Context())
	require.NoError(t, err)
	defer tx.Rollback(context.Background())
	_, err = tx.Exec(t.Context(), "lock table audience.list")
	require.NoError(t, err)
	request, answered := c.http.Request("GET /v1/feed", nil), make(chan error, 1)
	go func() {
		_, err := http.DefaultClient.Do(request) //nolint:bodyclose // the end of the test closes it
		answered <- err
	}()
	c.WaitUntilSQL("exists (select from pg_stat_activity where datname = current_database() and wait_event = 'relation' and query like '%gather_suppressed%')")

	waiting := c.openStream("")
	line, err := waiting.lines.ReadString('\n')
	require.NoError(t, err)
	assert.Equal(t, ": waiting\n", line)
	require.NoError(t, tx.Rollback(t.Context()))
	assert.Equal(t, "snapshot vip v1 size 2 +[1 2] -[]", waiting.readSummary())
	require.NoError(t, receive(t, answered))
}

func TestFeed_ReportsStartupErrors(t *testing.T) {
	c := newFeedFixture(t, server.FeedOptions{})
	c.publish("binary", []string{"\xff"})
	reply := c.http.Send("GET /v1/feed", "")
	assert.Equal(t, http.StatusUnprocessableEntity, reply.Status)
	assert.Contains(t, reply.Body, `audience \"binary\": a client id is not UTF-8`)
}
