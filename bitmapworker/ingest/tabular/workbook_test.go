package tabular

import (
	"archive/zip"
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"
)

// createWorkbook returns a workbook whose first sheet has the rows, after applying edit to it.
func createWorkbook(t *testing.T, rows [][]any, edit func(*excelize.File)) string {
	t.Helper()
	workbook := excelize.NewFile()
	for i, row := range rows {
		cell, err := excelize.CoordinatesToCellName(1, i+1)
		require.NoError(t, err)
		require.NoError(t, workbook.SetSheetRow("Sheet1", cell, &row))
	}
	if edit != nil {
		edit(workbook)
	}
	content, err := workbook.WriteToBuffer()
	require.NoError(t, err)
	return content.String()
}

// createWorkbookFromXML returns a workbook with a header of id and x, followed by the given row elements.
func createWorkbookFromXML(t *testing.T, rows string) string {
	t.Helper()
	template := createWorkbook(t, [][]any{{"id", "x"}}, nil)
	archive, err := zip.NewReader(strings.NewReader(template), int64(len(template)))
	require.NoError(t, err)
	var out bytes.Buffer
	writer := zip.NewWriter(&out)
	for _, entry := range archive.File {
		reader, err := entry.Open()
		require.NoError(t, err)
		content, err := io.ReadAll(reader)
		require.NoError(t, err)
		w, err := writer.Create(entry.Name)
		require.NoError(t, err)
		_, err = io.WriteString(w, strings.Replace(string(content), "</sheetData>", rows+"</sheetData>", 1))
		require.NoError(t, err)
	}
	require.NoError(t, writer.Close())
	return out.String()
}

func TestWorkbook_IsStoredLikeItsCSV(t *testing.T) {
	expected := encodeContent(t, "id,at,born,amount,vip,zip,note,opens\n"+
		"1234567890123456789,2024-12-31 20:05:00,1947-03-14,0.3,true,02110,\"a\tb\n\"\"c\"\"\",09:30:00\n"+
		"123456789012345,2024-01-02,1999-01-01,1.234,false,10001,,\n", Hints{Time: "at"})
	content := createWorkbook(t, [][]any{
		{"Sales by id"},
		{},
		{"id", "at", "born", "amount", "vip", "zip", "note", "opens"},
		{int64(1234567890123456789), time.Date(2024, 12, 31, 20, 5, 0, 0, time.UTC), 17240, 0.30000000000000004, true, 2110, "a\tb\n\"c\"", 9.5 / 24},
		{},
		{123456789012345, time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC), "1999-01-01", 1.234, false, 10001},
		{"Total", nil, nil, 1.534},
	}, func(workbook *excelize.File) {
		for cell, format := range map[string]string{"C4": `[$-409]d\-mmm\-yy;@`, "D4": `[Red]0.0 "days"`, "F4": "00000", "H4": "h:mm AM/PM"} {
			style, err := workbook.NewStyle(&excelize.Style{CustomNumFmt: &format})
			require.NoError(t, err)
			require.NoError(t, workbook.SetCellStyle("Sheet1", cell, cell, style))
		}
	})
	assert.Equal(t, expected, encodeContent(t, content, Hints{Time: "at"}))
	assert.Equal(t, expected, encodeContent(t, gzipText(content), Hints{Time: "at"}))
	assert.Contains(t, getNotes(t, content, Hints{}), "row 7 holds totals")
}

func TestWorkbook_Epoch1904(t *testing.T) {
	content := createWorkbook(t, [][]any{{"id", "x"}}, func(workbook *excelize.File) {
		require.NoError(t, workbook.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: new(true)}))
		require.NoError(t, workbook.SetSheetRow("Sheet1", "A2", &[]any{1, time.Date(2024, 1, 2, 0, 0, 0, 0, time.UTC)}))
	})
	assert.Equal(t, encodeContent(t, "id,x\n1,2024-01-02\n", Hints{}), encodeContent(t, content, Hints{}))
}

func TestWorkbook_CachedFormulaValues(t *testing.T) {
	assert.Equal(t, encodeContent(t, "id,x\n1,19.99\n2,\n3,\n120000000000,5\n", Hints{}), encodeContent(t, createWorkbookFromXML(t,
		`<row><c><v>1</v></c><c><f>A1*2</f><v>19.989999999999998</v></c></row>`+
			`<row><c><v>2</v></c><c t="e"><f>1/0</f><v>#DIV/0!</v></c></row>`+
			`<row><c><v>3</v></c><c t="str"><f>""</f><v></v></c></row>`+
			`<row r="9"><c><v>1.2E+11</v></c><c t="inlineStr"><is><t>5</t></is></c></row>`), Hints{}))
}

func TestWorkbook_SelectsSheet(t *testing.T) {
	path := writeTempFile(t, createWorkbook(t, [][]any{{"first"}}, func(workbook *excelize.File) {
		_, err := workbook.NewSheet("March orders")
		require.NoError(t, err)
		require.NoError(t, workbook.SetCellValue("March orders", "A1", "second"))
	}))
	for sheet, expected := range map[string]string{"": "first", "march orders": "second"} {
		file, err := Open(path, Options{Sheet: sheet})
		require.NoError(t, err)
		assert.Equal(t, []string{expected}, file.Names)
		assert.Equal(t, sheet == "", len(file.Notes()) > 0)
		require.NoError(t, file.Close())
	}
	_, err := Open(path, Options{Sheet: "April"})
	require.ErrorContains(t, err, `no sheet "April": --sheet takes one of ["Sheet1" "March orders"]`)
	_, err = Open(writeTempFile(t, "id\n1\n"), Options{Sheet: "April"})
	require.ErrorContains(t, err, "not an .xlsx workbook")
}

func TestWorkbook_RefusesBadInput(t *testing.T) {
	for rows, expected := range map[string]string{
		`<row r="5"><c><v>1.2345678901234501E+18</v></c></row>`:       `row 5, column "id": "1.23456789012345E+18" is an id that a spreadsheet has rounded`,
		`<row><c><v>1234567890123450</v></c></row>`:                   "an id that a spreadsheet has rounded",
		`<row><c><v>1</v></c><c><f>A2*2</f><v/></c></row>`:            "row 2: the formula in column 2 has no cached value",
		`<row><c><v>1</v></c></row><row><c><v>a & b</v></c></row>`:    "damaged after row 2",
		`<row r="4"><c><v>1</v></c></row><row r="3"></row>`:           "row 3 follows row 4",
		`<row r="2"><c r="XFD2"><v>1</v></c></row>`:                   "more than 1000 columns",
		`<row>` + strings.Repeat(" ", ratioThresholdBytes) + `</row>`: "decompresses to more than 16 MiB",
	} {
		_, err := inferFile(t, writeTempFile(t, createWorkbookFromXML(t, rows)), Hints{})
		assert.ErrorContains(t, err, expected)
	}
	repeatedText := make([][]any, 600)
	for i := range repeatedText {
		repeatedText[i] = []any{strings.Repeat("x", 30_000)}
	}
	_, err := inferFile(t, writeTempFile(t, createWorkbook(t, repeatedText, nil)), Hints{})
	require.ErrorContains(t, err, "more than the limit of 16 MiB")
	_, err = inferFile(t, writeTempFile(t, createWorkbook(t, nil, nil)), Hints{})
	require.ErrorIs(t, err, ErrEmpty)
}
