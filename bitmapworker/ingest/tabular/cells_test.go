package tabular

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func getNotes(t *testing.T, content string, hints Hints) string {
	t.Helper()
	table, err := inferFile(t, writeTempFile(t, content), hints)
	require.NoError(t, err)
	return strings.Join(table.Notes, "\n")
}

func TestCleanCell_RemovesMarkersAndInvisibleEnds(t *testing.T) {
	for cell, expected := range map[string]string{
		"'007": "007", `="007"`: "007", "\t007": "007", `="a""b"`: `a"b`, `=""`: "", "'+14155550103": "+14155550103", "'=1+1": "=1+1",
		"''007": "'007", "'2024-01-31": "2024-01-31", "\u202a+1 415\u202c": "+1 415", "\ufeff'007": "007", "ann \u200b": "ann",
	} {
		assert.Equal(t, expected, CleanCell(cell), "%q", cell)
	}
	for _, cell := range []string{"", "'", "'t Hart", "'90s", "'a'", `="a"&"b"`, "\tindented", "👩\u200d💻", "🏴\U000e0067\U000e007f"} {
		assert.Equal(t, cell, CleanCell(cell))
	}
}

func TestCleanCell_ApostropheEscapesAnyText(t *testing.T) {
	texts := rapid.StringOfN(rapid.RuneFrom([]rune("'\"=+-@\t\n 1a\u200b")), 1, 6, -1)
	rapid.Check(t, func(r *rapid.T) {
		text := texts.Draw(r, "text")
		if CleanCell(text) != text || strings.IndexAny(strings.TrimLeft(text, "' "), "=+-@\t\n") == 0 {
			require.Equal(r, text, CleanCell("'"+text))
		}
	})
}

func TestInferSchema_TextMarkers(t *testing.T) {
	expected := encodeContent(t, "id,zip,amount,day\n5550001,10001,-1.50,2024-01-31\n", Hints{Text: []string{"zip"}})
	for _, format := range []string{"'%s", `="%s"`, `"=""%s"""`, "\"\t%s\""} {
		content := fmt.Sprintf("id"+strings.Repeat(",%s", 3)+"\n"+format+strings.Repeat(","+format, 3)+"\n",
			"zip", "amount", "day", "5550001", "10001", "-1.50", "2024-01-31")
		assert.Equal(t, expected, encodeContent(t, content, Hints{}), format)
		assert.Contains(t, getNotes(t, content, Hints{}), "without the spreadsheet's text marker")
	}
	assert.Equal(t, encodeContent(t, "id,x\n7,1.5\n", Hints{}), encodeContent(t, "=\"id\",x\u200b\n7\u200b,\u200e1.5\n", Hints{}))
	assert.Equal(t, encodeContent(t, "id\n''7\n", Hints{}), encodeContent(t, `{"id": "'7"}`, Hints{}), "JSON Lines is verbatim")
}

func TestInferSchema_Currencies(t *testing.T) {
	expected := encodeContent(t, "id;x\n1;1200.50\n1;0\n1;-5\n", Hints{})
	for _, cells := range []string{
		"$1,200.50| $-   |($5.00)", "$ 1,200.50|$ -|$ (5.00)", "1.200,50 €|-   €|-5,00 €", "1\u00a0200,50\u00a0р.|- р.|-5,00р.",
		"1 200,50 руб.|0 ₽|-5 RUB", "R$ 1.200,50|R$ -|-R$ 5,00", "CHF 1'200.50|CHF 0.00|CHF -5.00", "1 200,50 zł|0 zł|-5 PLN",
	} {
		assert.Equal(t, expected, encodeContent(t, "id;x\n1;"+strings.ReplaceAll(cells, "|", "\n1;"), Hints{}), cells)
	}
	for _, cells := range []string{"USD100", "TOP 10", "5 USD|5 CAD", "$", "$--", "5 kg"} {
		assert.Contains(t, encodeContent(t, "id;x\n1;"+strings.ReplaceAll(cells, "|", "\n1;"), Hints{}), "x String", cells)
	}
}

func TestInferSchema_TwoDigitYears(t *testing.T) {
	const cells = "\n1,14-03-47\n2,25-12-19\n"
	assert.Contains(t, getNotes(t, "id,born"+cells, Hints{}), `"14-03-47" is read as a date only with --date-order`)
	_, err := inferFile(t, writeTempFile(t, "id,at"+cells), Hints{Time: "at"})
	require.ErrorContains(t, err, "--date-order")

	for _, c := range []struct {
		column                          string
		centuryStart, first, secondYear int
	}{{"x", 0, 2047, 2019}, {"x", 1900, 1947, 1919}, {"x", 1930, 1947, 2019}, {"born", 0, 1947, 2019}, {"dob", 2000, 2047, 2019}} {
		assert.Equal(t, encodeContent(t, fmt.Sprintf("id,%s\n1,%d-03-14\n2,%d-12-25\n", c.column, c.first, c.secondYear), Hints{}),
			encodeContent(t, "id,"+c.column+cells, Hints{DateOrder: "dmy", CenturyStart: c.centuryStart}), "%v", c)
	}
	_, err = inferFile(t, writeTempFile(t, "id,at\n1,29/02/00\n"), Hints{Time: "at", CenturyStart: 1900})
	require.ErrorContains(t, err, "cannot be read as a date")
	_, err = inferFile(t, writeTempFile(t, "id\n1\n"), Hints{CenturyStart: 19})
	require.ErrorContains(t, err, "--century is a year from 1900 to 2200, not 19")
}

func TestInferSchema_NotesCellsThatBecomeOneNumber(t *testing.T) {
	assert.Equal(t, `line 3, column "v": "2.10" and the earlier "2.1" become one number: if they are versions or codes, load with --text "v"`,
		getNotes(t, "id,v\n1,2.1\n2,2.10\n3,2.9\n", Hints{}))
	assert.Empty(t, getNotes(t, "id,v\n1,2.1\n2,-2.10\n3,0.21\n4,2.1\n5,21.0\n", Hints{}))
}

func TestParseTimeZone_ColumnNames(t *testing.T) {
	for name, expectedOffset := range map[string]int{
		"Created date (UTC)": 0, "created_at_utc": 0, "createdAtUtc": 0, "post_date_gmt": 0, "UTC time": 0,
		"Paid (UTC+3)": 3 * 3600, "Paid (GMT-05:30)": -19800, "Paid (UTC +0100)": 3600,
	} {
		zone := parseTimeZone(name)
		require.NotNil(t, zone, name)
		_, offset := time.Unix(0, 0).In(zone).Zone()
		assert.Equal(t, expectedOffset, offset, name)
	}
	for _, name := range []string{"outcome_at", "mgmt_date", "Dutch date", "at"} {
		assert.Nil(t, parseTimeZone(name), name)
	}
}
