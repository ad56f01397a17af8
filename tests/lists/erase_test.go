package lists_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

// findTablesContaining returns the tables of either store that contain text, plain or in base64.
func (f fixture) findTablesContaining(text string) []string {
	f.T.Helper()
	found := f.QueryValue[[]string](`
		select array(select oid::regclass::text from pg_class
			where relkind = 'r' and relnamespace::regnamespace::text in ('audience', 'tq')
				and strpos(query_to_xml(format('select t::text from %s t', oid::regclass), true, false, '')::text, $1) > 0)`, text)
	tables, err := f.SelectStrings(f.T.Context(), fmt.Sprintf(
		"select name from system.tables where database = '%s' and engine like '%%MergeTree' and name != 'people'", f.Database), nil)
	require.NoError(f.T, err)
	for _, table := range tables {
		rows, err := f.SelectStrings(f.T.Context(), fmt.Sprintf(
			"select '' from %s where multiSearchAny(toString(tuple(*)), ['%s', base64Encode('%[2]s')]) limit 1", f.Table(table), text), nil)
		require.NoError(f.T, err)
		if len(rows) > 0 {
			found = append(found, table)
		}
	}
	return found
}

func TestErase_RemovesTracesAndBlocksReturn(t *testing.T) {
	f, indexDirectory := newIdleFixture(t), t.TempDir()
	f.StartRunner(server.Options{Worker: bitmapworker.Options{IndexDirectory: indexDirectory}})
	f.ExecSQL("update audience.settings set erase_grace = '0.1 seconds'")
	f.CreateSource("people", "", "(id String, phone String, email String) engine = MergeTree order by id")
	f.Insert("people", `('zelda', '+16505551212', 'family@example.com'), ('zelda', '', 'private@example.com'),
		('link', '', 'family@example.com'), ('impa', '+18005550100', '')`)
	_, err := fileload.Load(t.Context(), f.Store, fileload.Request{
		Source: "orders", Path: f.writeFile("id,total\nzelda,5\nimpa,7\n"), Hints: tabular.Hints{Client: "id"},
	})
	require.NoError(t, err)
	f.ExecSQL("call audience.mark_contacts('people', 'phone', 'email')")
	f.ExecSQL("call audience.index('people')")
	f.putList("ids", "zelda", "impa")
	f.putList("l", "family@example.com", "private@example.com", hashSHA256("+16505551212"))
	f.ExpectMembers(`{"source": "people", "where": {"id": "zelda"}}`, "zelda")
	f.ExecSQL(`call audience.lookup('zelda', '{"list": "l"}')`)
	f.ExecSQL("select audience.define('all', $1)", everybody)
	f.RunProcess("select audience.refresh('all')")
	require.Subset(t, f.findTablesContaining("zelda"), []string{"client", "list_entry", "source_orders", "tq.task_record"})
	require.True(t, testenv.SegmentsContain(t, indexDirectory, "zelda"))
	require.Empty(t, f.findTablesContaining("private@example.com"))

	assert.Contains(t, f.runMuster("erase", "zelda", "ganon"), "erased 1 client for 2 ids")
	assert.Equal(t, "2 1", f.QueryValue[string]("select size || ' ' || exited from audience.current_version"))
	hashes, err := f.SelectStrings(t.Context(), "select lower(hex(digest)) from "+f.Table("list_entry")+" where notEmpty(digest)", nil)
	require.NoError(t, err)
	assert.Equal(t, []string{hashSHA256("family@example.com")[:32]}, hashes, "only the address that another client has too")

	f.Insert("people", "('ganon', '', 'family@example.com'), ('zelda', '', 'private@example.com')")
	assert.Equal(t, report{2, 1, 1, 0}, f.putList("ids", "zelda", "impa"))
	f.ExecSQL("call audience.index('people')")
	f.ExpectMembers(everybody, "impa", "link")
	f.ExpectMembers(listRule, "link")
	f.ExpectMembers(`{"audience": "all", "version": 1}`, "impa", "link")
	for _, text := range []string{"zelda", "ganon", "private@example.com"} {
		assert.Empty(t, f.findTablesContaining(text), text)
		assert.False(t, testenv.SegmentsContain(t, indexDirectory, text), text)
	}
}

func TestErase_ExcludesFromServerSideNumbering(t *testing.T) {
	f := newIdleFixture(t)
	// With so little memory, ClickHouse numbers new clients and joins with the dictionary.
	f.StartRunner(server.Options{Worker: bitmapworker.Options{Memory: 1 << 10}})
	f.CreateSource("people", "", "(id Int64) engine = MergeTree order by id")
	f.ExecSQL("call audience.erase($1)", f.QueryValue[[]string]("select array(select generate_series(1, 300)::text)"))
	f.ExecClickHouse("insert into %s select number from numbers(1000)", f.Table("people"))
	assert.Len(t, f.ListMembers(everybody), 700)
	numbered, err := f.SelectStrings(t.Context(), "select toString(count()) from "+f.Table("client"), nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"700"}, numbered)
}

func TestErase_WaitsForDelivery(t *testing.T) {
	f := newFixture(t)
	outputDirectory := t.TempDir()
	f.ExecSQL("update audience.settings set erase_grace = '0'")
	f.ExecSQL("select audience.define('all', $1), audience.add_destination('files', $2)", everybody, outputDirectory)
	f.RunProcess("select audience.refresh('all')")
	f.ExecSQL("select audience.subscribe('files', 'all')")
	f.RunProcess("select max(process_id) from tq.task where type = 'audience.deliver'")
	f.ExecSQL("select audience.pause_destination('files')")

	erasureID := f.QueryValue[int64]("select audience.submit_erasure('{3}')")
	f.RunProcess("select min(id) from tq.process where type = 'erase'")
	assert.True(t, f.QueryValue[bool]("select date_published is not null and date_erased is null from audience.erasure"))
	f.ExecSQL("select audience.resume_destination('files')")
	f.ExecSQL("call audience.await_erasure($1)", erasureID)

	var exits []string
	require.NoError(t, filepath.WalkDir(outputDirectory, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.Contains(entry.Name(), "exited") {
			return err
		}
		content, err := os.ReadFile(path)
		exits = append(exits, strings.Fields(string(content))...)
		return err
	}))
	assert.Contains(t, exits, "3")
}

func TestErase_WaitsForFeedReaders(t *testing.T) {
	f := newFixture(t)
	f.ExecSQL("update audience.settings set erase_grace = '1 hour'")
	f.ExecSQL("select audience.define('all', $1)", everybody)
	f.RunProcess("select audience.refresh('all')")
	erasureID := f.QueryValue[int64]("select audience.submit_erasure('{3}')")
	f.RunProcess("select min(id) from tq.process where type = 'erase'")
	f.ExpectMembers(everybody, "1", "2", "4", "5", "6")
	listDictionaryIDs := func() []string {
		ids, err := f.SelectStrings(t.Context(), "select id from "+f.Table("client")+" where id = '3'", nil)
		require.NoError(t, err)
		return ids
	}
	assert.NotEmpty(t, listDictionaryIDs())

	f.ExecSQL("select tq.set_clock(now() + interval '61 minutes')")
	f.ExecSQL("call audience.await_erasure($1)", erasureID)
	assert.Empty(t, listDictionaryIDs())
}

func TestErase_RemovesSharedContactWithLastClient(t *testing.T) {
	f := newFixture(t)
	f.putList("l", "family@example.com")
	hashes := func() []string {
		found, err := f.SelectStrings(t.Context(), "select hex(digest) from "+f.Table("list_entry")+" where notEmpty(digest)", nil)
		require.NoError(t, err)
		return found
	}
	f.ExecSQL("call audience.erase('{1}')")
	assert.Len(t, hashes(), 1)
	f.ExecSQL("call audience.erase('{2}')")
	assert.Empty(t, hashes())
}
