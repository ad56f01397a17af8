package lists_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestList_MatchesUUIDsInEitherCase(t *testing.T) {
	const (
		typed = "0b7e2c1a-5d3f-4a6b-8c9d-0e1f2a3b4c5d"
		upper = "AB7E2C1A-5D3F-4A6B-8C9D-0E1F2A3B4C5D"
		late  = "CB7E2C1A-5D3F-4A6B-8C9D-0E1F2A3B4C5D"
		// notUUID has the length and the hyphens of a UUID.
		notUUID = "zb7e2c1a-5d3f-4a6b-8c9d-0e1f2a3b4c5d"
	)
	f := newEmptyFixture(t)
	f.CreateSource("users", "", "(id UUID) engine = MergeTree order by id")
	f.CreateSource("devices", "", "(id String) engine = MergeTree order by id")
	f.Insert("users", "('"+typed+"')")
	f.Insert("devices", "('"+upper+"'), ('abc'), ('"+notUUID+"')")

	assert.Equal(t, report{rows: 5, matched: 2, unmatched: 3},
		f.putList("l", strings.ToUpper(typed), strings.ToLower(upper), strings.ToLower(late), "ABC", strings.ToUpper(notUUID)))
	f.ExpectMembers(listRule, typed, upper)
	f.Insert("devices", "('"+late+"')")
	f.ExpectMembers(listRule, typed, upper, late)
	f.ExecSQL("select audience.set_suppression('l')")
	f.ExpectMembers(everybody, "abc", notUUID)
}

func TestSuppression_IgnoresInvisibleCharacters(t *testing.T) {
	f := newEmptyFixture(t)
	f.runMuster("load", "people", f.writeFile("id,email,phone\n1,\ufeffana@example.org,\n2,ben@example.org,\n3,cai@example.org,+14155550103\n4,dev@example.org,\n"),
		"--client", "id")
	f.runMuster("source", "contacts", "people", "--email", "email", "--phone", "phone")
	assert.Contains(t, f.runMuster("export", everybody, "-", "--for", "meta"), hashSHA256("ana@example.org")+",")

	f.runMuster("list", "put", "emails", f.writeFile("email\nana@example.org\nben@example.org\u200b\n"), "--suppression")
	f.runMuster("list", "put", "phones", f.writeFile("phone\n\u202a+1 415-555-0103\u202c\n"), "--suppression")
	f.ExpectMembers(everybody, "4")
}

func TestList_MatchesEveryFormOfAContact(t *testing.T) {
	f := newEmptyFixture(t)
	f.CreateSource("people", "", "(id Int64, phone String, email String) engine = MergeTree order by id")
	f.Insert("people", `(1, '+525555550101', ''), (2, '+5215555550102', ''), (3, '+5491123456783', ''), (4, '+541123456784', ''),
		(5, '+5511987654325', ''), (6, '+551187654326', 'a.b@googlemail.com'), (7, '+551133334444', 'ab@example.com')`)
	f.ExecSQL("call audience.mark_contacts('people', 'phone', 'email')")
	assert.Equal(t, report{rows: 7, matched: 6, unmatched: 1},
		f.putList("l", "+5215555550101", "+525555550102", "+541123456783", "+5491123456784", "+551187654325", "+5511987654326", "+5511933334444"))
	f.ExpectMembers(listRule, "1", "2", "3", "4", "5", "6")
	f.putList("l", hashSHA256("5215555550101"), hashSHA256("+541123456783"), "ab@gmail.com")
	f.ExpectMembers(listRule, "1", "3", "6")
}
