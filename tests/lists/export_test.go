package lists_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/testenv"
)

// newSharedContactsFixture has the suppressed client 1, whose contacts in source leads clients 2 to 4 have in other spellings.
func newSharedContactsFixture(t *testing.T) fixture {
	t.Helper()
	f := newEmptyFixture(t)
	for _, source := range []string{"people", "leads"} {
		f.CreateSource(source, "", "(id Int64, phone String, email String) engine = MergeTree order by id")
		f.ExecSQL("call audience.mark_contacts($1, 'phone', 'email', 'US')", source)
	}
	f.Insert("leads", "(1, '+5491123456789', 'Ann.Lee@gmail.com'), (1, '(650) 555-1212', '')")
	f.Insert("people", `(2, '+541123456789', 'annlee+shop@gmail.com'), (3, '+16505551212', 'own@example.com'),
		(4, '+18005550100', ' ANN.LEE@gmail.com'), (5, '', 'other@example.com')`)
	return f
}

func TestExport_OmitsContactsOfSuppressedClients(t *testing.T) {
	f := newSharedContactsFixture(t)
	assert.Contains(t, f.runMuster("export", everybody, "-", "--for", "meta"), hashSHA256("ann.lee@gmail.com"))

	f.ExecSQL("call audience.put_list('stop', '{1}', suppression => true)")
	for _, c := range []struct {
		flags []string
		phone string
	}{
		{[]string{"--for", "meta"}, "18005550100"},
		{[]string{"--for", "yandex", "--source", "people"}, "18005550100"},
		{[]string{"--for", "google"}, "+18005550100"},
	} {
		rows := strings.Fields(f.runMuster(append([]string{"export", everybody, "-"}, c.flags...)...))[1:]
		assert.ElementsMatch(t, []string{hashSHA256("own@example.com") + ",", "," + hashSHA256(c.phone), hashSHA256("other@example.com") + ","}, rows, c.flags)
	}
}

func TestExport_EscapesFormulasButNotPhones(t *testing.T) {
	f := newEmptyFixture(t)
	f.CreateSource("people", "", "(id String, phone String) engine = MergeTree order by id")
	f.Insert("people", "('+447400123456', '+447400123456'), ('b', '+44+1'), ('c', '=1+1'), ('d', '-7')")
	assert.ElementsMatch(t, []string{"client_id,phone", "+447400123456,+447400123456", "b,'+44+1", "c,'=1+1", "d,-7"},
		strings.Fields(f.runMuster("export", everybody, "-", "--source", "people", "--columns", "phone")))

	ids := f.runMuster("export", everybody, "-")
	assert.Contains(t, strings.Fields(ids), "+447400123456")
	f.runMuster("list", "put", "l", f.writeFile(ids))
	f.ExpectMembers(listRule, "+447400123456", "b", "c", "d")
}

func TestDestination_OmitsContactsOfSuppressedClients(t *testing.T) {
	f, outputDirectory := newSharedContactsFixture(t), t.TempDir()
	f.ExecSQL("call audience.put_list('stop', '{1}', suppression => true)")
	f.ExecSQL("select audience.define('all', $1)", everybody)
	f.ExecSQL("call tq.wait($1)", f.QueryValue[int64]("select audience.refresh('all')"))
	f.runMuster("destination", "add", "ads", outputDirectory, "--for", "meta", "--audience", "all")

	path := filepath.Join(outputDirectory, "all", "0000000001", "entered.csv")
	testenv.WaitUntil(t, func(c *assert.CollectT) { assert.FileExists(c, path) })
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{"email,phone", hashSHA256("own@example.com") + ",", "," + hashSHA256("18005550100"), hashSHA256("other@example.com") + ","},
		strings.Fields(string(content)))
}
