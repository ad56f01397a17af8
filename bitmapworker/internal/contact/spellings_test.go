package contact

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestContacts_IgnoreInvisibleCharacters(t *testing.T) {
	for _, invisible := range []string{"\ufeff", "\u200b", "\u200d", "\u200e", "\u202a", "\u2066", "\u2060", "\u00ad", "\ufe0f", "\u3164"} {
		address, _ := NormalizeEmail(invisible + " Ann" + invisible + "@example.com " + invisible)
		assert.Equal(t, "ann@example.com", address, "%+q", invisible)
		digits, _ := NormalizePhone(invisible+"+1 415"+invisible+"-555-0103"+invisible, "")
		assert.Equal(t, "14155550103", digits, "%+q", invisible)
	}
}

func TestAppendEmailSpellings_IncludesUnstrippedAddress(t *testing.T) {
	assert.Equal(t, []string{"ann@example.com", "ann@example.com\u200b"}, AppendEmailSpellings(nil, " Ann@example.com\u200b"))
	assert.Equal(t, []string{"ann@example.com"}, AppendEmailSpellings(nil, "Ann@example.com"))
	assert.Empty(t, AppendEmailSpellings(nil, "\u200b"))
}

func TestSpellings_CoverEveryFormOfOneSubscriber(t *testing.T) {
	subscribers := map[string][]struct{ text, country string }{
		"525555550101": {
			{"+525555550101", ""}, {"+5215555550101", ""}, {"+52 1 55 5555 0101", "US"}, {"5215555550101", "MX"}, {"5215555550101", ""},
			{"011 52 1 55 5555 0101", "US"}, {"044 55 5555 0101", "MX"}, {"045 55 5555 0101", "MX"}, {"01 55 5555 0101", "MX"},
			{"+52 (044) 55 5555 0101", ""}, {"55 5555 0101", "MX"},
		},
		"541123456789": {
			{"+54 9 11 2345-6789", ""}, {"+54 11 2345-6789", ""}, {"011 15-2345-6789", "AR"}, {"11 2345 6789", "AR"}, {"+54 11 15 2345 6789", ""},
		},
		"551187654321":  {{"+55 11 98765-4321", ""}, {"+55 11 8765-4321", ""}, {"(011) 98765-4321", "BR"}, {"0 21 11 98765-4321", "BR"}},
		"551133334444":  {{"+55 11 3333-4444", ""}},
		"5511933334444": {{"+55 11 93333-4444", ""}},
		"447400123456": {
			{"+44 07400 123456", ""}, {"+44 (0)7400 123456", "US"}, {"0044 7400 123456", ""}, {"0044 7400 123456", "US"},
			{"+0044 7400 123456", ""}, {"4407400123456", "GB"}, {"07400 123456", "GB"},
		},
		"79995551111": {{"+7 8 999 555-11-11", ""}, {"8 999 555-11-11", "RU"}},
		"14155550103": {{"14155550103", "MX"}, {"+1 1 415 555 0103", ""}},
	}
	for canonical, forms := range subscribers {
		var normalized []string
		for _, form := range forms {
			digits, ok := NormalizePhone(form.text, form.country)
			require.True(t, ok, form)
			assert.Equal(t, canonical, Canonicalize(digits), form)
			normalized = append(normalized, digits)
		}
		for _, digits := range normalized {
			assert.Subset(t, ListSpellings(nil, digits), normalized)
		}
	}
	assert.Equal(t, []string{"525555550101", "+525555550101", "5215555550101", "+5215555550101"}, ListSpellings(nil, "525555550101"))
}

func TestCanonicalize_IdentifiesMailbox(t *testing.T) {
	assert.Equal(t, "annlee@gmail.com", Canonicalize("ann.lee+shop@googlemail.com"))
	assert.Equal(t, "ann.lee+shop@example.com", Canonicalize("ann.lee+shop@example.com"))
	assert.Equal(t, []string{"52ab@mail.io"}, ListSpellings(nil, "52ab@mail.io"))
}
