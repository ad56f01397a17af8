package lists_test

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/source"
)

const listRule = `{"list": "l"}`

func hashSHA256(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestList_MatchesEveryPlatformsNormalization(t *testing.T) {
	f := newFixture(t)
	for entry, client := range map[string]string{
		// As Meta and Yandex publish them.
		"e323ec626319ca94ee8bff2e4c87cf613be6ea19919ed1364124e16807ab3176": "1",
		"62a14e44f765419d10fea99367361a727c12365e2520f32218d505ed9aa0f62f": "3",
		"f09f2c3d48f31e2a802944ade2e5aec5":                                 "2",

		strings.ToUpper(hashSHA256("+18005550100")):             "3",
		hashSHA256("janedoe@gmail.com"):                         "4",
		hashSHA256("jane.doe+shop@example.com"):                 "5",
		fmt.Sprintf("%x", sha512.Sum512([]byte("16505551212"))): "1",
		fmt.Sprintf("%X", md5.Sum([]byte("+79995551111"))):      "2",
		"650-555-1212":          "1",
		"J.A.N.E.doe@gmail.com": "4",
	} {
		assert.Equal(t, report{1, 1, 0, 0}, f.putList("l", entry), entry)
		f.ExpectMembers(listRule, client)
	}
	assert.Equal(t, report{1, 0, 1, 0}, f.putList("l", hashSHA256("janedoe@example.com")), "dots count outside Gmail")
}

func TestListPut_ReportsRowCounts(t *testing.T) {
	f := newFixture(t)
	assert.Equal(t, report{5, 3, 1, 1}, f.putList("l", "family@example.com", "FAMILY@example.com", "+18005550100", "who@example.com", "n/a"))
	f.ExpectMembers(listRule, "1", "2", "3")
	assert.Equal(t, report{4, 3, 1, 0}, f.putList("l", "1", "1", "6", "77"))
	f.ExpectMembers(listRule, "1", "6")
	f.ExpectMembers(`{"not": {"list": "l"}}`, "2", "3", "4", "5")
	assert.Equal(t, report{}, f.putList("l"))
	f.ExpectMembers(listRule)
}

func TestListPut_ReadsEveryRow(t *testing.T) {
	f := newFixture(t)
	export := listfile.AppendLine(listfile.AppendLine([]byte(listfile.Header+"\n"), "1"), "3")
	for _, content := range []string{
		"1\n3", "\ufeff1\r\n3\r\n", string(export), f.runMuster("members", `{"source": "clients", "where": {"id": {"in": [1, 3]}}}`),
		"\ufeff" + hashSHA256("16505551212") + "\n" + hashSHA256("18005550100"),
		"name;phone;email\nAnn;(650)555-1212;gone@example.com\nJohn;(800)555-0100;john_smith@gmail.com\n",
	} {
		assert.Regexp(t, "^(note: read the columns .*\n)?l: 2 rows read, 2 matched, 0 unmatched, 0 invalid\n$",
			f.runMuster("list", "put", "l", f.writeFile(content)), content)
		f.ExpectMembers(listRule, "1", "3")
	}
	f.runMuster("list", "add", "l", f.writeFile("6"))
	f.ExpectMembers(listRule, "1", "3", "6")
	assert.Contains(t, f.runMuster("list", "list"), "email, id, phone")

	f.requireCommandError("--kind", "list", "put", "l", f.writeFile("6505551212\n"))
	f.ExpectMembers(listRule, "1", "3", "6")
}

func TestListPut_ReplacesEntries(t *testing.T) {
	f := newFixture(t)
	f.putList("l", "1", "2")
	f.ExpectMembers(listRule, "1", "2")
	f.putList("l", "2", "3")
	f.ExpectMembers(listRule, "2", "3")

	f.ExecSQL("select tq.set_clock(now() + interval '3 days')")
	f.ExecSQL("call tq.wait($1)", f.QueryValue[int64]("select tq.submit('clean_up', tasks) from tq.schedule where name = 'audience.tidy_lists'"))
	ids, err := f.SelectStrings(t.Context(), "select id from "+f.Table("list_entry")+" order by id", nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"2", "3"}, ids)
}

func TestList_MatchesCurrentData(t *testing.T) {
	f := newFixture(t)
	f.putList("ids", "6", "7")
	f.putList("l", "+1 212 555 0199", "+18005550100")
	f.ExpectMembers(listRule, "3")
	f.Insert("clients", "(7, 'Ufa', '212-555-0199', '')")
	f.ExpectMembers(listRule, "3", "7")
	f.ExpectMembers(`{"list": "ids"}`, "6", "7")
	f.ExecClickHouse("alter table %s update phone = if(id = 3, '', '2125550199') where id in (3, 4) settings mutations_sync = 1", f.Table("clients"))
	f.ExpectMembers(listRule, "4", "7")
	assert.Equal(t, []string{"4", "7"}, f.ListMembers(listRule, "2001-01-01"))
}

func TestHashContacts_HashesOnlyAppendedRows(t *testing.T) {
	f := newFixture(t)
	f.CreateSource("more", "", "(id Int64, email String) engine = MergeTree order by id")
	f.ExecClickHouse("system stop merges %s", f.Table("more"))
	f.ExecClickHouse(`insert into %s select number + 100, if(number %% 1000 = 0, concat('c', toString(number), '@example.com'), '')
		from numbers(1100000) settings min_insert_block_size_rows = 2000000, max_insert_threads = 1`, f.Table("more"))
	f.runMuster("source", "contacts", "more", "--email", "email")
	f.ExecSQL("call audience.index('clients')")
	f.putList("l", "c0@example.com")
	require.Equal(t, 3, f.countStartedTasks("audience.hash_contacts"))

	var entries []string
	for i := range 1101 {
		entries = append(entries, hashSHA256(fmt.Sprintf("c%d@example.com", i*1000)))
	}
	assert.Equal(t, report{1101, 1100, 1, 0}, f.putList("l", entries...))
	f.Insert("more", "(7, 'c1100000@example.com')")
	assert.Len(t, f.ListMembers(listRule), 1101)
	assert.Equal(t, 4, f.countStartedTasks("audience.hash_contacts"))
}

func TestList_MatchesViewsAndReplacingTables(t *testing.T) {
	f := newUnmarkedFixture(t)
	f.CreateSource("latest", "", "(id Int64, phone UInt64) engine = ReplacingMergeTree order by id")
	f.Insert("latest", "(1, 79990000001), (2, 79990000002)")
	f.Insert("latest", "(2, 79990000003)")
	f.ExecClickHouse("create view %s as select id, email from %s", f.Table("seen"), f.Table("clients"))
	f.Register(source.Spec{Name: "seen", Client: "id"})
	f.ExecSQL("call audience.mark_contacts('latest', phone => 'phone', country => 'RU')")
	f.ExecSQL("call audience.mark_contacts('seen', email => 'email')")
	assert.Equal(t, report{3, 2, 1, 0}, f.putList("l", "8 (999) 000-00-01", "+79990000002", "john_smith@gmail.com"))
	f.ExpectMembers(listRule, "1", "3")
}

func TestList_RejectsUnmatchableContacts(t *testing.T) {
	f := newUnmarkedFixture(t)
	const unmarked = "no source has such a column marked"
	f.requireSQLError(unmarked, "call audience.put_list('l', $1)", []string{hashSHA256("16505551212")})
	f.requireSQLError("are not e-mail addresses", "call audience.mark_contacts('clients', email => 'city')")
	f.requireSQLError("unknown country", "call audience.mark_contacts('clients', 'phone', country => 'UK')")
	f.requireSQLError("needs --country", "call audience.mark_contacts('clients', 'phone')")
	f.ExecSQL("call audience.mark_contacts('clients', 'phone', country => 'US')")
	f.requireSQLError(unmarked, "call audience.put_list('l', '{family@example.com}')")
	f.requireSQLError(`$.list: unknown list "l"`, "select audience.gather($1)", listRule)

	f.putList("l", "+16505551212")
	f.ExecSQL("select audience.unmark_contacts('clients')")
	f.requireSQLError(unmarked, "select audience.gather($1)", listRule)
}

func TestList_FailsOnMissingEntries(t *testing.T) {
	f := newFixture(t)
	f.putList("l", "family@example.com")
	f.ExecClickHouse("truncate table %s", f.Table("list_entry"))
	f.Insert("clients", "(7, 'Ufa', '', 'family@example.com')")
	_, err := f.TryListMembers(listRule)
	require.ErrorContains(t, err, `lacks entries of list "l"`)
}

func TestRemoveList_RejectsListInUse(t *testing.T) {
	f := newFixture(t)
	f.putList("l", "1")
	f.ExecSQL(`select audience.define('outsiders', '{"not": {"list": "l"}}')`)
	f.requireSQLError(`list "l" is used by audience "outsiders"`, "select audience.remove_list('l')")
	f.ExpectMembers(listRule, "1")
	f.ExecSQL("select audience.drop('outsiders')")
	f.ExecSQL("select audience.remove_list('l')")
	f.requireSQLError("unknown list", "select audience.gather($1)", listRule)
}

func TestVerify_AcceptsHighCardinalityContacts(t *testing.T) {
	f := newFixture(t)
	f.ExecClickHouse("insert into %s select number + 10, 'Ufa', null, concat(toString(number), '@example.com') from numbers(3000)", f.Table("clients"))
	f.ExecSQL("call audience.index('clients', verify => true)")
	require.Zero(t, f.QueryValue[int]("select count(*) from audience.stored_set where date_retired is not null"))
}

func TestList_MatchesViewWithClientColumnN(t *testing.T) {
	f := newUnmarkedFixture(t)
	f.ExecClickHouse("create view %s as select toString(id) as n, email from %s", f.Table("brief"), f.Table("clients"))
	f.Register(source.Spec{Name: "brief", Client: "n"})
	f.ExecSQL("call audience.mark_contacts('brief', email => 'email')")
	assert.Equal(t, report{rows: 1, matched: 1}, f.putList("l", "family@example.com"))
}

func TestListPut_NamesColumnsRead(t *testing.T) {
	f := newFixture(t)
	path := f.writeFile("Name,Email,Owner email\nAnn,family@example.com,john_smith@gmail.com\n")
	assert.Contains(t, f.runMuster("list", "put", "l", path), `note: read the columns "Email", "Owner email"; --column`)
	f.ExpectMembers(listRule, "1", "2", "3")
	assert.Contains(t, f.runMuster("list", "put", "l", path, "--column", "email"), `note: read the column "Email"`)
	f.ExpectMembers(listRule, "1", "2")
}

func TestListPut_EmptyInputRequiresForceWhenAudienceUsesList(t *testing.T) {
	f := newFixture(t)
	f.putList("l", "1", "2")
	f.ExecSQL(`select audience.define('outsiders', '{"not": {"list": "l"}}')`)
	const message = `list "l" is used by audience "outsiders", and its 2 entries would be replaced with none`
	f.requireCommandError(message, "list", "put", "l", f.writeFile("client_id\n"))
	f.requireCommandError("the file is empty", "list", "put", "l", f.writeFile(""))
	f.requireSQLError(message, "call audience.put_list('l', '{}')")
	f.ExpectMembers(listRule, "1", "2")

	f.runMuster("list", "put", "l", f.writeFile("client_id\n"), "--force")
	f.ExpectMembers(listRule)
	f.putList("l") // The list is empty already, so nothing is lost.
	f.putList("l", "1")
	f.ExecSQL("call audience.put_list('l', '{}', force => true)")
	f.ExpectMembers(listRule)
}

func TestListPut_ReadsWorkbookSheets(t *testing.T) {
	f := newFixture(t)
	workbook := excelize.NewFile()
	_, err := workbook.NewSheet("Opt-outs")
	require.NoError(t, err)
	require.NoError(t, workbook.SetSheetCol("Sheet1", "A1", &[]any{"Client ID", 4, 5}))
	require.NoError(t, workbook.SetSheetCol("Opt-outs", "A1", &[]any{"Phone", 6505551212, "+18005550100"}))
	content, err := workbook.WriteToBuffer()
	require.NoError(t, err)
	path := f.writeFile(content.String())

	assert.Contains(t, f.runMuster("list", "put", "l", path), `only sheet "Sheet1" is read`)
	f.ExpectMembers(listRule, "4", "5")
	f.runMuster("list", "put", "l", path, "--sheet", "Opt-outs")
	f.ExpectMembers(listRule, "1", "3")
	f.requireCommandError(`no sheet "Leads"`, "list", "put", "l", path, "--sheet", "Leads")
}
