package erase

import (
	"crypto/md5"
	"crypto/sha512"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func newTestFinder() *traceFinder {
	return newTraceFinder([]string{"Cust 7x", "17850", "\u200b"}, []string{"ann@example.com", "79995551111", "+79995551111"})
}

func TestTraceFinder_MatchText(t *testing.T) {
	finder := newTestFinder()
	for text, expected := range map[string]bool{
		`no client "cust 7x"`:             true,
		"cust 7xl":                        false,
		"id=17850.":                       true,
		"178501 or 117850":                false,
		"<Ann@Example.com>; x":            true,
		"ann\u200b@example.com":           true,
		"joann@example.com":               false,
		"ann@example.community":           false,
		"call 8 (999) 555-11-11 now":      true,
		"call 8 (999) 555-11-12 now":      false,
		"the error names nobody, not 178": false,
		"":                                false,

		fmt.Sprintf("hash %X", sha512.Sum512([]byte("+79995551111"))): true,
		fmt.Sprintf("hash %x", md5.Sum([]byte("ann@example.com"))):    true,
		fmt.Sprintf("hash %x", md5.Sum([]byte("bob@example.com"))):    false,
	} {
		assert.Equal(t, expected, finder.matchText(text, withIntegerIDs), text)
	}
	assert.False(t, finder.matchText("id=17850", withoutIntegerIDs))
}

func TestTraceFinder_MatchJSON(t *testing.T) {
	finder := newTestFinder()
	for document, expected := range map[string]bool{
		`{"to": ["x\nann\u0040example.com"]}`: true,
		`{"ann@example.com": 1, broken`:       true,
		`{"phone": 79995551111}`:              true,
		`{"amount": 17850, "b": "17850"}`:     false,
	} {
		assert.Equal(t, expected, finder.matchJSON(document), document)
	}
}
