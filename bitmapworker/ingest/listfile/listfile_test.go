package listfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

const (
	md5Hash    = "f09f2c3d48f31e2a802944ade2e5aec5"
	sha256Hash = "e323ec626319ca94ee8bff2e4c87cf613be6ea19919ed1364124e16807ab3176"
)

// readEntries returns a file's entries as "row kind value".
func readEntries(t *testing.T, content string, options Options) (entries []string, summary Summary, err error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "list")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	summary, err = Read(t.Context(), path, options, func(e Entry) error {
		entries = append(entries, fmt.Sprint(e.Row, " ", e.Kind, " ", e.Value))
		return nil
	})
	return entries, summary, err
}

func TestRead_ReadsEveryRow(t *testing.T) {
	us := Options{Country: "US"}
	for name, c := range map[string]struct {
		content  string
		options  Options
		expected string
	}{
		"no header":            {"1\n2\n007", Options{}, "1 id 1|2 id 2|3 id 007"},
		"no header, text ids":  {"ann\nbob\nid\n", Options{}, "1 id ann|2 id bob|3 id id"},
		"no header, long ids":  {"100000000000017\n", us, "1 id 100000000000017"},
		"byte-order mark":      {"\ufeff17\r\n18\r\n", Options{}, "1 id 17|2 id 18"},
		"files joined":         {"\ufeff17\r\n\ufeff18\r\n", Options{}, "1 id 17|2 id 18"},
		"mark and header":      {"\ufeffCustomerID\r\n17\r\n\r\n18\r\n", Options{}, "1 id 17|2 id 18"},
		"Markdown fence":       {"```csv\nclient_id\n17\n```\n", Options{}, "1 id 17"},
		"header alone":         {"client_id\n", Options{}, ""},
		"ids that look hashed": {"client_id\n" + md5Hash, Options{}, "1 id " + md5Hash},
		"ids through pandas":   {",household_id\n0,17850.0\n1,12.0\n", Options{}, "1 id 17850|2 id 12"},
		"title":                {"Stop list, March\n\nE-mail\nAnn@example.com\n", Options{}, "1 email ann@example.com"},
		"unknown header":       {"Контакт\nann@example.com\n", Options{}, "1 email ann@example.com"},
		"hashes":               {strings.ToUpper(md5Hash) + "\n" + sha256Hash, Options{}, "1 md5 " + md5Hash + "|2 sha256 " + sha256Hash},
		"hashed phones":        {"phone\n" + sha256Hash + sha256Hash, Options{}, "1 sha512 " + sha256Hash + sha256Hash},
		"written phones":       {"(650) 555-1212\n+7 999 555-11-11\n", us, "1 phone 16505551212|2 phone 79995551111"},
		"bare phones":          {"6505551212\n", Options{Kind: Phone, Country: "US"}, "1 phone 16505551212"},
		"phones as floats":     {"Phone Number\n6505551212.0\n", us, "1 phone 16505551212"},
		"template": {
			"Email;First Name;Phone;Phone;Email opt in\na@example.com;Ann;650 555 1212;;yes\n;Bob;;8005550100;no\nc@example.com\n", us,
			"1 email a@example.com|1 phone 16505551212|2 phone 18005550100|3 email c@example.com",
		},
		"columns, no header":  {"Ann,a@example.com,+16505551212\n", us, "1 email a@example.com|1 phone 16505551212"},
		"column by name":      {"id,partner ref\n1,x\n", Options{Column: "Partner_Ref"}, "1 id x"},
		"column by position":  {"1,x\n2,y\n", Options{Column: "2"}, "1 id x|2 id y"},
		"column by kind":      {"id,email\n1,a@example.com\n", Options{Kind: Email}, "1 email a@example.com"},
		"direction marks":     {"\u202a+1 415-555-0103\u202c\n", Options{}, "1 phone 14155550103"},
		"invisible in hash":   {md5Hash + "\u200b\n", Options{}, "1 md5 " + md5Hash},
		"ids with a plus":     {"client_id\n+7\n'+8\n", Options{}, "1 id +7|2 id +8"},
		"text markers":        {"client_id\n'5550001\n=\"007\"\n17\u200b\n't Hart\n", Options{}, "1 id 5550001|2 id 007|3 id 17|4 id 't Hart"},
		"phone with a scheme": {"whatsapp:+5215555550101\n", Options{}, "1 phone 525555550101"},
		"JSON Lines":          {`{"name":"Ann","email":"a@example.com"}`, Options{}, "1 email a@example.com"},
	} {
		t.Run(name, func(t *testing.T) {
			entries, summary, err := readEntries(t, c.content, c.options)
			require.NoError(t, err)
			assert.Equal(t, c.expected, strings.Join(entries, "|"))
			assert.Zero(t, summary.Invalid)
		})
	}
}

func TestRead_RoundTripsExport(t *testing.T) {
	awkward := rapid.StringOfN(rapid.RuneFrom([]rune("'=+-@ \t\r\n\",;|a1я{\ufeff\u200b")), 1, 6, -1)
	rapid.Check(t, func(r *rapid.T) {
		export, expected := []byte(Header+"\n"), []string(nil)
		for i, id := range rapid.SliceOf(awkward).Draw(r, "ids") {
			export, expected = AppendLine(export, id), append(expected, fmt.Sprint(i+1, " id ", id))
		}
		actual, _, err := readEntries(t, string(export), Options{})
		require.NoError(r, err)
		require.Equal(r, expected, actual)
	})
}

func TestRead_LateScientificID(t *testing.T) {
	entries, _, err := readEntries(t, "client_id\n"+strings.Repeat("99999\n", sampleRowCount)+"1e+05\n", Options{})
	require.NoError(t, err)
	assert.Equal(t, "201 id 100000", entries[sampleRowCount])
}

func TestEscape_EscapesOnlyFormulas(t *testing.T) {
	for id, expected := range map[string]string{
		"=1+1": "'=1+1", "@x": "'@x", "+7": "+7", "+7+1": "'+7+1", "+": "'+", "'+7": "''+7", "-1+1": "'-1+1", "'=x": "''=x", "-1": "-1", "'a": "'a", "'007": "''007", "007": "007",
	} {
		assert.Equal(t, expected, Escape(id))
	}
}

func TestRead_CountsInvalidRows(t *testing.T) {
	_, summary, err := readEntries(t, "email,phone\na@example.com,none\nn/a,\n,12\n", Options{})
	require.NoError(t, err)
	assert.Equal(t, Summary{Rows: 3, Entries: 1, Invalid: 2, FirstInvalid: `line 3: "n/a"`, Columns: []string{"email", "phone"}}, summary)
}

func TestRead_RefusesAmbiguousInput(t *testing.T) {
	for content, expected := range map[string]string{
		"79995551111\n79995551112\n":    "--kind id or --kind phone",
		"id,email\n1,a@example.com\n":   "--column",
		"a@example.com,79995551111\n":   "--column",
		"1,2\n3,4\n":                    "--column",
		"phone\n(650) 555-1212\n":       "--country",
		"phone\n7.99956E+10\n":          "line 2: a spreadsheet has rounded",
		"email\n\"a@example.com\nb@c.d": "line 2: a quote is never closed",
		"":                              "empty",
	} {
		_, _, err := readEntries(t, content, Options{})
		assert.ErrorContains(t, err, expected, content)
	}
}

func TestReadValues_NoHeaderOrEscapes(t *testing.T) {
	var actual []string
	summary, err := ReadValues([]string{"id", "'=x", "", "1.0"}, Options{}, func(e Entry) error {
		actual = append(actual, e.Value)
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"id", "'=x", "1.0"}, actual)
	assert.Equal(t, Summary{Rows: 4, Entries: 3, Invalid: 1, FirstInvalid: `element 3: ""`}, summary)
}

func TestRead_EnforcesEntryLimit(t *testing.T) {
	r := &reader{columns: []column{{kind: ID}}, maxEntries: 1, emit: func(Entry) error { return nil }}
	err := r.readBatch(&tabular.Batch{Columns: [][]string{{"1", "2"}}, Lines: []int{1, 2}})
	assert.ErrorIs(t, err, ErrTooLong)
}

func TestRead_LateJSONKey(t *testing.T) {
	const late = `{"email":"z@example.com","phone":"+16505551212"}`
	for _, before := range []int{1, 500, 2047, 2048, 2049, 5000} {
		entries, _, err := readEntries(t, strings.Repeat(`{"email":"a@example.com"}`+"\n", before)+late, Options{})
		require.NoError(t, err)
		assert.Equal(t, []string{fmt.Sprint(before+1, " email z@example.com"), fmt.Sprint(before+1, " phone 16505551212")}, entries[before:])
	}

	_, _, err := readEntries(t, strings.Repeat(`{"name":"Ann"}`+"\n", 5000)+late, Options{})
	assert.ErrorContains(t, err, `the list could be any of the columns "name, email, phone"`)
}
