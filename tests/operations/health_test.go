package operations_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// waitForReadiness polls /readyz without a token until its problem has expectedDetail, or for "" until it succeeds. It returns the body.
func waitForReadiness(client testenv.HTTPClient, expectedDetail string) string {
	client.T.Helper()
	client.Token = ""
	var response testenv.Response
	testenv.WaitUntil(client.T, func(c *assert.CollectT) {
		response = client.Send("GET /readyz", "")
		var problem struct{ Detail string }
		if response.Status != http.StatusOK {
			assert.Equal(client.T, http.StatusServiceUnavailable, response.Status)
			assert.NoError(client.T, json.Unmarshal([]byte(response.Body), &problem))
		}
		assert.Equal(c, expectedDetail, problem.Detail, response.Body)
	})
	return response.Body
}

func TestHealth_BlockedEngineLock(t *testing.T) {
	t.Parallel()
	client, _ := testenv.NewWithoutRunner(t).ServeHTTPAPI(server.Options{})
	waitForReadiness(client, "")
	blocker := connect(t, client.PostgresDSN)
	execStatements(t, blocker, "set application_name = 'private name'", "begin", "select tq.lock_engine()")

	assert.NotContains(t, waitForReadiness(client, "an open transaction holds the task queue's lock"), "private name")
	assert.Contains(t, runDoctor(client.Installation)["lock"], `application "private name"`)

	execStatements(t, blocker, "commit")
	waitForReadiness(client, "")
	assert.Empty(t, runDoctor(client.Installation))
}

func TestHealth_FailingChore(t *testing.T) {
	t.Parallel()
	client, _ := testenv.NewWithoutRunner(t).ServeHTTPAPI(server.Options{})
	client.ExecSQL(`create function public.broken() returns void language plpgsql as $$ begin raise 'private value'; end $$;
		insert into tq.chore (name, period) values ('public.broken', '1 second')`)

	assert.NotContains(t, waitForReadiness(client, "a chore of the task queue is failing"), "private value")
	assert.Equal(t, map[string]string{"chores": "public.broken failed: private value"}, runDoctor(client.Installation))

	client.ExecSQL("create or replace function public.broken() returns void language sql as ''")
	waitForReadiness(client, "")
}

func TestHealth_StalledClaimLoop(t *testing.T) {
	t.Parallel()
	env := testenv.NewWithoutRunner(t)
	env.CreateSource("orders", "", "(id UInt64) engine = MergeTree order by id")
	env.ExecSQL(`create function public.refuse() returns trigger language plpgsql as $$ begin raise 'refused'; end $$;
		create trigger refuse before insert on tq.lease for each row execute function public.refuse()`)
	env.ExecSQL("select audience.gather($1)", buyersRule)
	client, _ := env.ServeHTTPAPI(server.Options{Runner: runner.Config{Lease: time.Second}})
	waitForReadiness(client, runner.ErrClaimLoopStalled.Error())

	env.ExecSQL("update tq.ready_queue_entry set date_queued = date_queued - interval '2 minutes'")
	assert.Contains(t, runDoctor(env)["claims"], "the claim loop of each runner for that type are stalled")

	env.ExecSQL("drop trigger refuse on tq.lease")
	waitForReadiness(client, "")
}

func TestHealth_UnclaimedTasksOfAnotherType(t *testing.T) {
	t.Parallel()
	client, _ := testenv.NewWithoutRunner(t).ServeHTTPAPI(server.Options{})
	client.ExecSQL(`select tq.submit('mail', '[{"name": "a", "type": "send_mail"}]')`)
	client.ExecSQL("update tq.ready_queue_entry set date_queued = date_queued - interval '2 minutes'")

	assert.Contains(t, runDoctor(client.Installation)["claims"], `tasks of type "send_mail"`)
	waitForReadiness(client, "") // This runner does not handle that type, so it stays ready.
}

func TestHealth_ClickHouseProfile(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	profiles := map[string]string{
		"read_only": "<readonly>2</readonly>",
		"constant":  "<limit>1000</limit><constraints><limit><readonly/></limit></constraints>",
	}
	var users, profilesXML string
	for name, profile := range profiles {
		users += strings.Replace(formatUser(name, "<query>GRANT ALL ON *.*</query>"), "<profile>default<", "<profile>"+name+"<", 1)
		profilesXML += fmt.Sprintf("<%[1]s>%s</%[1]s>", name, profile)
	}
	writeFile(t, filepath.Join(directory, "users.d", "profiles.xml"), "<clickhouse><profiles>"+profilesXML+"</profiles></clickhouse>")
	clickHouse := newClickHouse(t, directory, users)
	require.NoError(t, clickHouse.Start(t.Context()))
	administrator := testenv.NewOnServers(t, testenv.NewPostgres(t), clickHouse.DSN("muster"))

	for _, c := range []struct{ user, check, setting string }{
		{"read_only", "settings", "readonly"},
		{"constant", "clickhouse", "limit"},
	} {
		env := testenv.Open(t, administrator.PostgresDSN, withUser(t, c.user, administrator.ClickHouseDSN))
		assert.Contains(t, runDoctor(env)[c.check], "setting "+c.setting)
	}
}
