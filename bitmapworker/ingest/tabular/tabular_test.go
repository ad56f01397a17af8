package tabular

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func writeTempFile(t testing.TB, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "table")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func inferFile(t testing.TB, path string, hints Hints) (*Schema, error) {
	t.Helper()
	hints.Client = "id"
	file, err := Open(path, Options{Header: hints.Header})
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { assert.NoError(t, file.Close()) })
	return InferSchema(t.Context(), file, hints)
}

// encodeContent returns the types and bytes that a file would be stored as.
func encodeContent(t *testing.T, content string, hints Hints) string {
	t.Helper()
	table, err := inferFile(t, writeTempFile(t, content), hints)
	require.NoError(t, err)
	var out strings.Builder
	require.NoError(t, table.Encode(t.Context(), table.Columns, time.UTC, func(block *Block) error {
		for c, column := range table.Columns {
			fmt.Fprintf(&out, "%s %s %x\n", FoldName(column.Name), column.Type.SQL("UTC"), block.Columns[c])
		}
		return nil
	}))
	return out.String()
}

func gzipText(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

const clean = "id,paid at,amount,note\n7,2024-12-31 20:05:00,-1234.50,\"café, 12\"\"\"\n8,2024-01-02 00:00:00,3.00,\n"

func TestOpen_FormatVariants(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	dates := func(first, second string) string {
		return with("2024-12-31 20:05:00", first, "2024-01-02 00:00:00", second)
	}
	hints := Hints{Time: "paid_at"}
	expected := encodeContent(t, clean, hints)
	for name, content := range map[string]string{
		"gzipped":          gzipText(clean),
		"Markdown fence":   "```csv\n" + clean + "```\n",
		"UTF-16":           utf16,
		"byte-order mark":  "\ufeff" + clean,
		"CRLF":             with("\n", "\r\n"),
		"CR":               with("\n", "\r"),
		"no last line end": strings.TrimSpace(clean),
		"blank rows":       with("\n", "\n,,,\n  \n\n"),
		"titles":           "Sales; by id\n# 2024\n,,,\n" + clean,
		"totals":           clean + "Total,,-1231.50,\n",
		"units":            with("note\n", "note\n,,EUR,\n"),
		"header again":     with("\n8", "\nid,paid at,amount,note\n8"),
		"joined with BOMs": "\ufeff" + with("\n8", "\n\ufeff\"id\",paid at,amount,note\n8"),
		"header's case":    with("id,paid at", " ID , Paid_At"),
		"extra separator":  with("\n", ",\n"),
		"declared":         "sep=,\n" + clean,
		"semicolons":       "id;paid at;amount;note\n7;31.12.2024 20:05;-1 234,50;café, 12\"\n8;02.01.2024;3;\n",
		"tabs":             "id\tpaid at\tamount\tnote\n7\t2024-12-31T20:05\t-1.234,50\tcafé, 12\"\n8\t2024-01-02\t3,0\t\\N\n",
		"accounting":       with("-1234.50", `"($1,234.50)"`, "3.00", "$3.00"),
		"other minus":      with("-1234.50", "1'234.50-", "3.00", "+３.００"),
		"exponents":        with("-1234.50", "−1234.50", "3.00", "3.0E+00"),
		"ids as floats":    with("\n7", "\n7.0", "\n8", "\n8.0"),
		"decomposed":       with("é", "e\u0301"),
		"month first":      dates("12/31/24 8:05 PM", "1/2/24 12:00 AM"),
		"day first":        dates("31/12/2024 20:05", "2/1/2024"),
		"month names":      dates(`"Tue, 31 Dec 2024 20:05:00 GMT"`, `"January 2, 2024"`),
		"offsets":          dates("2024-12-31T23:05:00.000+03:00", "2024-01-01 19:00:00-0500"),
		"Unix time":        dates("1735675500", "1704153600000"),
		"day counts":       dates("45657.8368055556", "20240102"),
		"JSON Lines": `{"id":7,"paid at":"2024-12-31T20:05:00Z","amount":-1234.50,"note":"café, 12\""}` + "\r\n\n" +
			`{"amount":"3.00","id":"8","paid at":"2024-01-02"},`,
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, expected, encodeContent(t, content, hints)) })
	}
}

func TestInferSchema_ColumnTypes(t *testing.T) {
	for cells, expected := range map[string]string{
		"1|-2":                    "Int64",
		"1||NA":                   "Nullable(Int64)",
		"18446744073709551615":    "UInt64",
		"18446744073709551615|-1": "String",
		"40817810099910004312":    "String",
		"1|007":                   "String",
		"+79995551111":            "String",
		"12E3":                    "String",
		"$1|€1":                   "String",
		"1.5|2,5":                 "String",
		"1.5|2.125":               "Decimal(18, 3)",
		"1,234|1,234,567":         "Int64",
		"1.000000000000000001|2":  "Decimal(38, 18)",
		"1e-15|2e-15":             "Decimal(18, 15)",
		"0.30000000000000004|0.3333333333333333|1000": "Decimal(38, 17)",
		"1.5e-30":                     "Float64",
		"true|FALSE":                  "Bool",
		"NA|US|NA|NA|NA|NA|NA|NA":     "LowCardinality(String)",
		"":                            "Nullable(String)",
		"2024-02-29":                  "Date",
		"2023-02-29":                  "String",
		"1969-12-31|0000-00-00":       "Nullable(Date32)",
		"2024-01-01|9999-12-31":       "String",
		"1.2.10":                      "String",
		"1960-01-01 10:00":            "DateTime64(0, 'UTC')",
		"2024-01-01 10:00:00.1234":    "DateTime64(6, 'UTC')",
		"2024-01-01|2024-01-01 10:00": "DateTime('UTC')",
	} {
		table, err := inferFile(t, writeTempFile(t, "id;x\n1;"+strings.ReplaceAll(cells, "|", "\n1;")), Hints{})
		require.NoError(t, err, cells)
		assert.Equal(t, expected, table.Columns[1].Type.SQL("UTC"), cells)
		parsed, err := ParseType(expected)
		require.NoError(t, err)
		assert.Equal(t, expected, parsed.SQL("UTC"))
	}
}

func TestInferSchema_RoundsFloatErrors(t *testing.T) {
	assert.Equal(t, encodeContent(t, "id,x\n1,0.3\n1,0\n1,-10\n1,1234567.89\n", Hints{}),
		encodeContent(t, "id,x\n1,0.30000000000000004\n1,4.440892e-16\n1,-9.999999999999998\n1,1234567.8900000001\n", Hints{}))
}

func TestJSONLines_SkipsComments(t *testing.T) {
	const line = `{"id": 7, "note": "#1"}` + "\n"
	assert.Equal(t, encodeContent(t, line+line, Hints{}), encodeContent(t, "```json\n// March\n"+line+"# more\n"+line+"```", Hints{}))
}

func TestJSONLines_LineEndings(t *testing.T) {
	const lines = "# March\n" + `{"id": 7}` + "\n\n" + `{"id": 8}` + "\n"
	for _, end := range []string{"\r", "\r\n"} {
		assert.Equal(t, encodeContent(t, lines, Hints{}), encodeContent(t, strings.ReplaceAll(lines, "\n", end), Hints{}))
		_, err := inferFile(t, writeTempFile(t, strings.ReplaceAll(lines+"{", "\n", end)), Hints{})
		assert.ErrorContains(t, err, "line 5")
	}
}

func TestJSONLines_NaNIsNull(t *testing.T) {
	assert.Equal(t, encodeContent(t, "id,x\n1,\n2,0.5\n", Hints{}), encodeContent(t, `{"id": 1, "x": NaN}`+"\n"+`{"id": 2, "x": 0.5}`, Hints{}))
	assert.Equal(t, encodeContent(t, "id,x,y\n1,,NaN b\n", Hints{}), encodeContent(t, `{"id": 1, "x": NaN, "y": "NaN b"}`, Hints{}))
}

func TestInferSchema_PreservesIDText(t *testing.T) {
	for cells, expected := range map[string]Kind{
		"7\n-1": Integer, "17850.0\n1e+05\nNA": Integer, "7\n007": Text, "7\n+7": Text, "0\n-0": Text,
		"1.1\n1.10": Text, "1 000": Text, "2024-01-01": Text, "true": Text,
	} {
		table, err := inferFile(t, writeTempFile(t, "id\n"+cells), Hints{})
		require.NoError(t, err)
		assert.Equal(t, expected, table.Columns[0].Type.Kind, cells)
	}
}

func TestInferSchema_LateText(t *testing.T) {
	table, err := inferFile(t, writeTempFile(t, "id,invoice\n"+strings.Repeat("1,536365\n", 100_000)+"1,C536379\n"), Hints{})
	require.NoError(t, err)
	assert.Equal(t, Text, table.Columns[1].Type.Kind)
	assert.Equal(t, []string{`line 100002, column "invoice": "C536379" makes the column text`}, table.Notes)
}

func TestInferSchema_ResolvesAmbiguity(t *testing.T) {
	february := encodeContent(t, "id,x\n1,2024-02-01\n", Hints{})
	assert.Equal(t, february, encodeContent(t, "id,x\n1,01/02/2024\n", Hints{DateOrder: "dmy"}))
	assert.Equal(t, february, encodeContent(t, "id,x\n1,02/01/2024\n", Hints{DateOrder: "mdy"}))
	assert.Contains(t, encodeContent(t, "id,x,y\n1,02/01/2024,02/13/2024\n", Hints{}), february)

	thousands := encodeContent(t, "id,x\n1,1234\n", Hints{})
	assert.Equal(t, thousands, encodeContent(t, "id;x\n1;1.234\n", Hints{Decimal: "comma"}))
	assert.Contains(t, encodeContent(t, "id;x;y\n1;1,234;0.5\n", Hints{}), thousands)
	assert.Contains(t, encodeContent(t, "id,x\n1,1.234\n", Hints{}), "Decimal(18, 3)")
}

func TestInferSchema_NotesInferredDecimalComma(t *testing.T) {
	table, err := inferFile(t, writeTempFile(t, "id,price,aisles\n1,1.234,\"3,15\"\n"), Hints{})
	require.NoError(t, err)
	require.Len(t, table.Notes, 1)
	assert.Contains(t, table.Notes[0], `column "price": "1.234" and its like follow another column's decimal comma`)
}

func TestJSONLines_NumberUsesDecimalPoint(t *testing.T) {
	expected := encodeContent(t, "id,x\n1,1.234\n1,5\n", Hints{})
	assert.Contains(t, encodeContent(t, `{"id": 1, "x": 1.234, "aisles": "3,15"}`+"\n"+`{"id": 1, "x": 5}`, Hints{}), expected)
	assert.Equal(t, expected, encodeContent(t, `{"id": 1, "x": 1.234}`+"\n"+`{"id": 1, "x": 5}`, Hints{Decimal: "comma"}))
	// The first line is read by another path than those after it.
	assert.Equal(t, encodeContent(t, "id,x\n1,5\n1,1.234\n", Hints{}), encodeContent(t, `{"id":1,"x":5}`+"\n"+`{"id":1,"x":1.234}`, Hints{Decimal: "comma"}))
	assert.Equal(t, encodeContent(t, "id,x\n1,1234\n", Hints{}), encodeContent(t, `{"id": 1, "x": "1.234"}`, Hints{Decimal: "comma"}))
}

func TestInferSchema_RefusesInvalidFiles(t *testing.T) {
	long := gzipText("id,at\n" + strings.Repeat("1,2024-01-01\n", 200_000))
	for _, c := range [][2]string{
		{"", "the file is empty"},
		{"Sales\nwho,at\n1,2\n", `there is no column "id"; the file has "who, at"`},
		{"id,at\n1,01/02/2024\n", `line 2, column "at": "01/02/2024" may have the day or the month first: say which with --date-order`},
		{"id,at\n1,13/02/2024\n1,02/13/2024\n", `line 3, column "at": "02/13/2024" cannot be read as a date`},
		{"id,at\n\n1,2024-02-30\n", `line 3, column "at": "2024-02-30" cannot be read as a date`},
		{"id,at\n1,202412312005\n1,202501010000\n", `line 2, column "at": "202412312005" may be a date and time or Unix time`},
		{"id,at\n1,2024123120\n1,2025010100\n", `line 2, column "at": "2024123120" may be a date and time or Unix time`},
		{"id;at;x\n1;;1.234\n", `line 2, column "x": "1.234" may have a decimal mark or a thousands separator: say which with --decimal`},
		{"id,at,x\n1,,\"1,234\"\n", "--decimal"},
		{"id,at,x\n1,,\"a\nb\"\n1,\n", "line 4 has 2 cells where the table has 3 columns"},
		{"id,at,x\n1,,2,5\n", "line 2 has 4 cells"},
		{"id,at,x\n1,,\"a\n2,,\"b\"\n", "line 2: a quote is never closed"},
		{"id,at\n1,\"" + strings.Repeat("x", 3*MaxRowBytes), "line 2: the row is longer than 16 MB"},
		{"id,at" + strings.Repeat(",x", MaxColumns), "more than 1000 columns"},
		{"id,at\n1.23457E+11,\n", "an id that a spreadsheet has rounded"},
		{"id,at,x\n1,,\n1,,caf\xe9\n", "line 3 is not UTF-8 text: name its encoding, as in --encoding"},
		{long[:len(long)-20], "damaged or cut short"},
		{"{\"id\":1}\n{\"id\":\n", "line 2: "},
		{`{"id":` + strings.Repeat("[", 1_000_000), "nested more than 1000 deep"},
		{`[{"id":1}]`, "JSON Lines"},
		{"PK\x03\x04\x14\x00", "save the table as CSV"},
		{"PAR1\x15\x00", "the Parquet file is damaged"},
	} {
		_, err := inferFile(t, writeTempFile(t, c[0]), Hints{Time: "at"})
		assert.ErrorContains(t, err, c[1])
	}
}

func TestInferSchema_UnixTimeResemblingDate(t *testing.T) {
	assert.Equal(t, encodeContent(t, "id,at\n1,1976-05-31 17:38:32.005\n1,2001-01-01\n", Hints{Time: "at"}),
		encodeContent(t, "id,at\n1,202412312005\n1,978307200000\n", Hints{Time: "at"}))
}

func TestEncode_DetectsChangedFile(t *testing.T) {
	path := writeTempFile(t, "id\n1\n")
	table, err := inferFile(t, path, Hints{})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte("id\n2\n"), 0o600))
	assert.ErrorIs(t, table.Encode(t.Context(), table.Columns, time.UTC, func(*Block) error { return nil }), ErrChanged)
}

func TestTimestamp_DaylightSavingGapKeepsDate(t *testing.T) {
	zone, err := time.LoadLocation("America/Sao_Paulo")
	require.NoError(t, err)
	var ts parsedTimestamp
	require.True(t, ts.parse("2018-11-04", dayFirst))
	assert.Equal(t, "2018-11-04 01:00:00", time.Unix(ts.toUnixSeconds(zone), 0).In(zone).Format(time.DateTime))
}

func TestRead_CellsAcrossChunkBoundaries(t *testing.T) {
	cell := rapid.StringOfN(rapid.RuneFrom([]rune("\",\r\n aя")), 0, 5, -1)
	rapid.Check(t, func(r *rapid.T) {
		cells, end := rapid.SliceOfN(cell, 1, 5).Draw(r, "cells"), rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(r, "end")
		content := "id,x" + end + "0," + strings.Repeat("x", chunkBytes-rapid.IntRange(0, 60).Draw(r, "room")) + end
		for _, cell := range cells {
			content += `1,"` + strings.ReplaceAll(cell, `"`, `""`) + `"` + end
		}
		file, err := Open(writeTempFile(t, content), Options{})
		require.NoError(r, err)
		var actual []string
		require.NoError(r, file.Read(t.Context(), func(batch *Batch) error {
			actual = append(actual, batch.Columns[1]...)
			return nil
		}))
		require.NoError(r, file.Close())
		require.Equal(r, cells, actual[1:])
	})
}

// Any file that InferSchema accepts must also encode.
func FuzzInferThenEncode(f *testing.F) {
	f.Add(clean)
	f.Add("id;x;y\n1.0;1.234,5 €;1 Dec 2010 8:26 pm +03\n")
	f.Add(`{"id":1,"paid at":1735675500.5,"x":1e-7}`)
	f.Fuzz(func(t *testing.T, content string) {
		for _, hints := range []Hints{{}, {Time: "paid at"}} {
			if table, err := inferFile(t, writeTempFile(t, content), hints); err == nil {
				require.NoError(t, table.Encode(t.Context(), table.Columns, time.UTC, func(*Block) error { return nil }))
			}
		}
	})
}
