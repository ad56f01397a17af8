package load_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
)

// tryCommand runs `muster load` on content, and returns its standard error.
func (f *fixture) tryCommand(source, content string, flags ...string) (stderr string, err error) {
	command := f.newLoadCommand(source, flags...)
	var output strings.Builder
	command.Stdin, command.Stderr = strings.NewReader(content), &output
	err = command.Run()
	return output.String(), err
}

func (f *fixture) runCommand(source, content string, flags ...string) (stderr string) {
	f.Helper()
	stderr, err := f.tryCommand(source, content, flags...)
	require.NoError(f, err, stderr)
	return stderr
}

func (f *fixture) requireLoadError(expected, content string, flags ...string) {
	f.Helper()
	stderr, err := f.tryCommand("sales", content, flags...)
	require.Error(f, err)
	require.Contains(f, stderr, expected)
	f.requireCleanedUp()
}

func TestLoad_TextMarkerMakesNoSecondClient(t *testing.T) {
	f := newFixture(t)
	notes := f.runCommand("customers", "Customer ID,Zip\n'5550001,'02110\n=\"5550002\",'10001\n\"\t5550003\",'10001\n", "--client", "customer_id")
	assert.Contains(t, notes, `"'5550001" and its like are read without the spreadsheet's text marker`)
	f.load(fileload.Create, "id,amount\n5550001,10.00\n5550002,20.00\n")
	r := f.startRunner()
	r.ExpectMembers(`{"all": [{"source": "customers"}, {"not": {"source": "sales"}}]}`, "5550003")
	r.ExpectMembers(`{"source": "customers", "where": {"Zip": "02110"}}`, "5550001")
}

func TestLoad_TimeZones(t *testing.T) {
	f := newFixture(t)
	r := f.startRunner()
	r.ExecSQL("update audience.settings set time_zone = 'America/New_York'")
	const rows = "\ncus_A,2026-04-01 02:30:00,2026-04-01\ncus_B,2026-04-02 15:00:00,2026-04-02\n"
	const inMarch = `{"source": "sales", "during": {"from": "2026-03-01", "to": "2026-03-31"}}`
	f.runCommand("sales", "id,Created date (UTC),Due (UTC)"+rows, "--client", "id", "--time", "Created date (UTC)", "--time-zone", "Asia/Tokyo")
	r.ExpectMembers(inMarch, "cus_A")
	assert.Equal(t, "cus_A\t2026-03-31 22:30:00\t2026-04-01", f.readRows()[0])

	f.runCommand("sales", "id,at,due"+rows, "--replace", "--time", "at", "--time-zone", "Europe/Berlin")
	assert.Equal(t, "cus_A\t2026-03-31 20:30:00\t2026-04-01", f.readRows()[0])
	f.requireLoadError("--time-zone", "id,at,due"+rows, "--replace", "--time-zone", "Mars/Olympus")
}

func TestLoad_EmailCase(t *testing.T) {
	f := newFixture(t)
	const orders = "Email,Total\nana@example.org,60\nAna@Example.org,60\nAB,60\nab,60\n"
	const overHundred = `{"source": "sales", "having": {"sum": "Total", "gt": 100}}`
	f.requireLoadError(`"Ana@Example.org" and "ana@example.org", which differ only in case: --email-case fold`, orders, "--client", "email")

	r := f.startRunner()
	f.runCommand("sales", orders, "--client", "email", "--email-case", "fold")
	r.ExpectMembers(overHundred, "ana@example.org")
	f.runCommand("sales", "Email,Total\nЯНА@Пример.рф,70\nяна@пример.рф,71\n", "--append")
	r.ExpectMembers(overHundred, "ana@example.org", "яна@пример.рф")

	f.runCommand("sales", orders, "--replace", "--email-case", "keep")
	f.runCommand("sales", "Email,Total\nANA@example.org,60\n", "--append")
	r.ExpectMembers(overHundred)
}

func TestAppend_EmailCaseAcrossFiles(t *testing.T) {
	f := newFixture(t)
	assert.Contains(t, f.runCommand("sales", "id,total\nAna@Example.org,1\nAB,1\n", "--client", "id"), "--email-case fold")
	f.runCommand("sales", "id,total\nben@example.org,2\nab,2\n", "--append")
	const later = "id,total\nana@example.org,3\n"
	f.requireLoadError(`"Ana@Example.org" and "ana@example.org"`, later, "--append")
	f.runCommand("sales", later, "--append", "--email-case", "fold")
	assert.Equal(t, []string{"AB\t1", "ab\t2", "ana@example.org\t1", "ana@example.org\t3", "ben@example.org\t2"}, f.readRows())
}

func TestLoad_RegionalValues(t *testing.T) {
	f := newFixture(t)
	notes := f.runCommand("sales", "id;born;version;dollars;roubles\n"+
		"1;14-03-47;2.1;$1,200.00;12,00\xa0\xf0.\n2;25-12-19;2.10; $-   ;1 200,50\xa0\xf0.\n",
		"--client", "id", "--encoding", "windows-1251", "--date-order", "dmy", "--century", "1900")
	assert.Equal(t, []string{"1\t1947-03-14\t2.1\t1200\t12", "2\t1919-12-25\t2.1\t0\t1200.5"}, f.readRows())
	assert.Contains(t, notes, `become one number: if they are versions or codes, load with --text "version"`)
}

func TestLoad_WorkbookSheets(t *testing.T) {
	f := newFixture(t)
	workbook := excelize.NewFile()
	_, err := workbook.NewSheet("April")
	require.NoError(t, err)
	for i, sheet := range workbook.GetSheetList() {
		require.NoError(t, workbook.SetSheetRow(sheet, "B2", &[]any{"id", "at", "amount"}))
		require.NoError(t, workbook.SetSheetRow(sheet, "B3", &[]any{900719925474 + i, time.Date(2026, time.Month(3+i), 2, 10, 30, 0, 0, time.UTC), 19.99}))
	}
	content, err := workbook.WriteToBuffer()
	require.NoError(t, err)
	assert.Contains(t, f.runCommand("sales", content.String(), "--client", "id", "--time", "at"), `only sheet "Sheet1" is read`)
	f.runCommand("sales", content.String(), "--append", "--sheet", "April")
	assert.Equal(t, []string{"900719925474\t2026-03-02 10:30:00\t19.99", "900719925475\t2026-04-02 10:30:00\t19.99"}, f.readRows())
}

func TestLoad_ParquetMap(t *testing.T) {
	type record struct {
		ID     int64              `parquet:"id"`
		Props  map[string]*string `parquet:"props"`
		Scores map[string]int64   `parquet:"scores"`
		Tags   []string           `parquet:"tags,list"`
	}
	encode := func(records ...record) string {
		var content bytes.Buffer
		require.NoError(t, parquet.Write(&content, records))
		return content.String()
	}
	f := newFixture(t)
	f.load(fileload.Create, "id,props\n0,\n")
	records := slices.Repeat([]record{{ID: 9, Props: map[string]*string{"color": new("grey")}}}, 70_000) // More than one block.
	f.load(fileload.Append, encode(append(records,
		record{ID: 1, Props: map[string]*string{"absent": nil, "color": new("red"), "size": new(`5"`)}, Scores: map[string]int64{"a": 9}},
		record{ID: 2, Scores: map[string]int64{"a": 10}, Tags: []string{"x"}})...))
	f.load(fileload.Append, encode(record{ID: 3, Props: map[string]*string{"color": new("red")}}))
	f.load(fileload.Append, "id\n4\n")
	r := f.startRunner()
	r.ExpectMembers(`{"source": "sales", "where": {"props.color": "red"}}`, "1", "3")
	r.ExpectMembers(`{"source": "sales", "where": {"props.size": "5\""}}`, "1")
	r.ExpectMembers(`{"source": "sales", "where": {"scores.a": {"gt": 9}}}`, "2")
}

func TestAppend_OverlappingFile(t *testing.T) {
	const earlier = "id,at,amount,note\n1,2025-01-05,1,\n2,2025-01-20,2,\n3,2025-01-31,3,x\n"
	for name, newRow := range map[string]string{"in place": "4,2025-02-01,4,\n", "widening": "x,2025-02-01 10:00,4.5,\n"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.load(fileload.Create, earlier)
			overlapping := "id,at,amount,note\n2,2025-01-20,2,\n3,2025-01-31,3,x\n" + newRow
			f.requireLoadError(`already has 2 of the 2 rows compared: --duplicates skip`, overlapping, "--append")
			assert.Contains(t, f.runCommand("sales", overlapping, "--append", "--duplicates", "skip"), "left out 2 rows")
			assert.Len(t, f.readRows(), 4)

			coincidental := "id,at,amount,note\n1,2025-01-05,1,\n1,2025-01-06,1,\n"
			assert.Contains(t, f.runCommand("sales", coincidental, "--append"), "1 of the 2 rows compared, which are loaded again")
			f.runCommand("sales", "id,at,amount,note\n1,2025-01-05,1,\n", "--append", "--duplicates", "keep")
			assert.Len(t, f.readRows(), 7)
		})
	}
}
