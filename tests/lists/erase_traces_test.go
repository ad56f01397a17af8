package lists_test

import (
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// traceFixture is an installation on servers of its own, so that all of their files can be searched.
type traceFixture struct {
	fixture

	client                         testenv.HTTPClient
	clickHouse                     *embedded.ClickHouse
	clickHouseDir, postgresLogPath string
}

func newTraceFixture(t *testing.T) traceFixture {
	t.Parallel()
	postgresDir := t.TempDir()
	f := traceFixture{clickHouseDir: t.TempDir(), postgresLogPath: filepath.Join(postgresDir, "server.log")}
	postgres, err := embedded.NewPostgres(postgresDir)
	require.NoError(t, err)
	t.Cleanup(postgres.Stop)
	require.NoError(t, postgres.Start(t.Context()))
	f.clickHouse, err = embedded.NewClickHouse(f.clickHouseDir)
	require.NoError(t, err)
	t.Cleanup(f.clickHouse.Stop)
	require.NoError(t, f.clickHouse.Start(t.Context()))
	f.fixture = fixture{testenv.NewOnServers(t, testenv.Migrate(t, postgres.DSN()), f.clickHouse.DSN("muster"))}
	f.ExecSQL("update audience.settings set erase_grace = '0'")
	f.client, _ = f.ServeHTTPAPI(server.Options{})
	return f
}

// readStores returns a dump of Postgres, every file of ClickHouse, and the decompressed rows of its tables, each by name.
func (f traceFixture) readStores() map[string][]byte {
	bin, err := embedded.FindPostgres(0)
	require.NoError(f.T, err)
	dump, err := exec.Command(filepath.Join(bin, "pg_dump"), f.PostgresDSN).Output()
	require.NoError(f.T, err)
	contents := map[string][]byte{}
	for i, section := range bytes.Split(dump, []byte("\nCOPY ")) {
		table, _, _ := bytes.Cut(section, []byte(" "))
		if i == 0 {
			table = []byte("schema")
		}
		contents["pg_dump "+string(table)] = section
	}

	require.NoError(f.T, filepath.WalkDir(f.clickHouseDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			contents["file "+path], err = os.ReadFile(path)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))

	tables, err := f.SelectStrings(f.T.Context(), "select database || '.' || name from system.tables where engine like '%MergeTree'", nil)
	require.NoError(f.T, err)
	for _, table := range append(tables, "system.mutations") {
		response, err := http.Post(f.clickHouse.HTTP(), "", strings.NewReader("select * from "+table+" format RowBinary"))
		require.NoError(f.T, err)
		contents[table], err = io.ReadAll(response.Body)
		require.NoError(f.T, errors.Join(err, response.Body.Close()))
		require.Equal(f.T, http.StatusOK, response.StatusCode, table)
	}
	return contents
}

// findTrace returns the names of the contents that hold trace, as bytes or in hex of either case.
func findTrace(contents map[string][]byte, trace string) (names []string) {
	lowerHex := hex.EncodeToString([]byte(trace))
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		if slices.ContainsFunc([]string{trace, lowerHex, strings.ToUpper(lowerHex)}, func(s string) bool { return bytes.Contains(contents[name], []byte(s)) }) {
			names = append(names, name)
		}
	}
	return names
}

func TestErase_LeavesNoTraceInEitherServer(t *testing.T) {
	f := newTraceFixture(t)
	const id, email, phone, earlierID = "cust7x", "zelda.private@example.com", "16505551212", "erased-by-0.2.0"
	f.runMuster("load", "people", f.writeFile("id,phone,email\n"+id+",+"+phone+","+email+"\nimpa,+18005550100,impa@example.com\n"), "--client", "id", "--text", "phone")
	f.ExecSQL("call audience.mark_contacts('people', 'phone', 'email')")
	f.ExecSQL("call audience.index('people')")

	// Bytes 1 to 8 of a hash are in every form of it that is stored.
	traces := map[string]string{"id": id, "e-mail": email, "phone": phone[1:], "earlier id": earlierID}
	hashTraces := map[string]string{}
	for i, contact := range []string{email, phone, "+" + phone} {
		md5Sum, sha256Sum, sha512Sum := md5.Sum([]byte(contact)), sha256.Sum256([]byte(contact)), sha512.Sum512([]byte(contact))
		for form, digest := range map[string][]byte{"md5": md5Sum[:], "sha256": sha256Sum[:], "sha512": sha512Sum[:]} {
			hashTraces[form+" of "+contact] = string(digest[1:9])
		}
		f.putList(fmt.Sprint("hashes ", i), fmt.Sprintf("%x", md5.Sum([]byte(contact))), hashSHA256(contact), fmt.Sprintf("%x", sha512.Sum512([]byte(contact))))
	}
	maps.Copy(traces, hashTraces)
	f.putList("ids", id, "impa")
	f.putList("contacts", email, "impa@example.com")
	assert.Equal(t, 1, f.queryReport("call audience.put_list('invalid', $1, 'email')", []string{"impa@example.com", email + ", " + id}).invalid)

	f.runMuster("events", "create", "visits", "--client", "id", "--time", "at")
	f.client.Send("POST /v1/sources/visits/events", strings.Join([]string{
		`{"id": "` + id + `", "at": "2025-01-01T00:00:00Z"}`, `{"id": "` + id + `", "at": "soon"}`,
		`{"at": "2025-01-01T00:00:00Z", "email": "` + email + `"}`, `{"id": "impa", "at": "soon", "referrer": "` + id + `"}`,
		`{"id": "impa", "at": "soon", "note": "unrelated"}`,
	}, "\n"))
	f.ExpectMembers(`{"source": "people", "where": {"email": "`+email+`"}}`, id)
	f.ExpectMembers(`{"source": "visits", "where": {"properties.email": "` + email + `"}}`)
	f.ExecSQL("call audience.lookup($1, $2)", id, everybody)
	f.ExecSQL("call audience.breakdown($1, 'people', 'email')", everybody)
	f.ExecSQL("select audience.define('all', $1)", everybody)
	f.RunProcess("select audience.refresh('all')")

	const submit = `select tq.submit('mail', jsonb_build_array(jsonb_build_object('name', 'a', 'type', 'send', 'attempts', 1, 'params', $1::text)))`
	const fail = "select tq.fail(c.task_id, c.attempt, 'cannot send to ' || $1) from tq.claim('mailer', '{send}', 1) c"
	f.ExecSQL(submit, email)
	f.ExecSQL(fail, email+" of "+id)
	unrelatedProcess := f.QueryValue[int64](submit, "impa@example.com")
	f.ExecSQL(fail, "impa@example.com")
	f.ExecClickHouse("alter table %s delete where id = '%s' settings mutations_sync = 2", f.Table("client"), earlierID)

	before := f.readStores()
	assert.Subset(t, findTrace(before, id), []string{
		"muster.client", "muster.list_entry", "muster.rejected_event", "muster.source_people", "muster.source_visits",
		"pg_dump audience.list_request", "pg_dump tq.process", "pg_dump tq.task_record",
	})
	assert.Subset(t, findTrace(before, email), []string{
		"muster.rejected_event", "muster.source_people", "pg_dump audience.list_request", "pg_dump tq.process", "pg_dump tq.task_record",
	})
	assert.Contains(t, findTrace(before, earlierID), "system.mutations")
	for name, trace := range hashTraces {
		assert.Subset(t, findTrace(before, trace), []string{"muster.chunk", "muster.list_entry"}, name)
	}
	for name, trace := range traces {
		assert.True(t, slices.ContainsFunc(findTrace(before, trace), func(n string) bool { return strings.HasPrefix(n, "file ") }), "no file has the %s", name)
	}

	f.ExecSQL("alter system set log_statement = 'all'")
	f.ExecSQL("select pg_reload_conf()")
	assert.Equal(t, "erased 1 client\n", f.runMuster("erase", id))

	after := f.readStores()
	postgresLog, err := os.ReadFile(f.postgresLogPath)
	require.NoError(t, err)
	require.Contains(t, string(postgresLog), "audience.submit_erasure")
	after["log of Postgres"] = postgresLog
	for name, trace := range traces {
		assert.Empty(t, findTrace(after, trace), name)
	}
	assert.Equal(t, []string{"muster.rejected_event"}, slices.DeleteFunc(findTrace(after, "unrelated"), func(n string) bool { return !strings.HasPrefix(n, "muster.") }))
	assert.Contains(t, f.QueryValue[string]("select params || ' ' || error from (select params::text, error from tq.task where process_id = $1) t", unrelatedProcess),
		`"impa@example.com" cannot send to impa@example.com`)
	f.ExpectMembers(`{"list": "contacts"}`, "impa")
	lowered, err := f.SelectStrings(t.Context(), "select name from system.tables where create_table_query like '%old_parts_lifetime = 0%'", nil)
	require.NoError(t, err)
	assert.Empty(t, lowered)
}

func TestErase_MatchesUUIDInEitherCase(t *testing.T) {
	f := newEmptyFixture(t)
	const typed, text, kept = "0a0b0c0d-0000-4000-8000-00000000000a", "0A0B0C0D-0000-4000-8000-00000000000B", "0a0b0c0d-0000-4000-8000-00000000000c"
	f.CreateSource("typed", "", "(id UUID) engine = MergeTree order by id")
	f.CreateSource("text", "", "(id String) engine = MergeTree order by id")
	f.Insert("typed", "('"+typed+"'), ('"+kept+"')")
	f.Insert("text", "('"+text+"'), ('name')")
	for _, id := range []string{strings.ToUpper(typed), strings.ToLower(text)} {
		var isMember bool
		require.NoError(t, f.PG.QueryRow(t.Context(), "call audience.lookup($1, $2)", id, everybody).Scan(&isMember, nil))
		assert.True(t, isMember, id)
	}
	f.putList("l", "0A0b"+typed[4:])

	assert.Contains(t, f.runMuster("erase", strings.ToUpper(typed), strings.ToLower(text), "NAME"), "erased 2 clients for 3 ids")
	f.ExpectMembers(everybody, kept, "name")
	entries, err := f.SelectStrings(t.Context(), "select id from "+f.Table("list_entry")+" where id != ''", nil)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestErase_CountsClientsThatWereNeverNumbered(t *testing.T) {
	f := newUnmarkedFixture(t)
	assert.Contains(t, f.runMuster("erase", "99"), "erased 0 clients for 1 id")
	assert.Equal(t, "erased 2 clients\n", f.runMuster("erase", "1", "2", "2"))
}

func TestErase_TakesTheMaximumOfIDs(t *testing.T) {
	f := newEmptyFixture(t)
	f.CreateSource("people", "", "(id UUID, email String) engine = MergeTree order by id")
	f.ExecClickHouse("insert into %s select generateUUIDv4(), concat('c', number, '@example.com') from numbers(10001)", f.Table("people"))
	f.ExecSQL("call audience.mark_contacts('people', email => 'email')")
	ids := f.ListMembers(everybody)
	f.ExecSQL("call audience.erase($1)", ids[1:])
	assert.Equal(t, 10_000, f.QueryValue[int]("select clients_found from audience.erasure"))
	assert.Equal(t, ids[:1], f.ListMembers(everybody))
}

func TestErase_WaitsForAnEarlierListAddition(t *testing.T) {
	f := newFixture(t)
	f.putList("l", "family@example.com")
	f.ExecSQL("select tq.set_queue('list_intake', 0)")
	f.ExecSQL("select audience.queue_for_list('l', '{john_smith@gmail.com}', 'email')")
	erasureID := f.QueryValue[int64]("select audience.submit_erasure('{3}')")
	f.RunProcess("select min(id) from tq.process where type = 'erase'")
	assert.False(t, f.QueryValue[bool]("select date_erased is not null from audience.erasure"))

	f.ExecSQL("select tq.set_queue('list_intake', 1)")
	f.ExecSQL("call audience.await_erasure($1)", erasureID)
	hashes, err := f.SelectStrings(t.Context(), "select lower(hex(digest)) from "+f.Table("list_entry")+" where notEmpty(digest)", nil)
	require.NoError(t, err)
	assert.Equal(t, []string{hashSHA256("family@example.com")[:32]}, hashes)
}
