package contact

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/nyaruka/phonenumbers"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNormalizeForPlatform_MatchesPublishedHashes(t *testing.T) {
	phone, _ := NormalizePhone("(650)555-1212", "US")
	assert.Equal(t, "e323ec626319ca94ee8bff2e4c87cf613be6ea19919ed1364124e16807ab3176",
		fmt.Sprintf("%x", sha256.Sum256([]byte(NormalizeForPlatform(Meta, phone)))))

	email, _ := NormalizeEmail(" John_Smith@gmail.com ")
	assert.Equal(t, "62a14e44f765419d10fea99367361a727c12365e2520f32218d505ed9aa0f62f",
		fmt.Sprintf("%x", sha256.Sum256([]byte(NormalizeForPlatform(Meta, email)))))

	phone, _ = NormalizePhone("8 (999) 555-11-11", "RU")
	assert.Equal(t, "f09f2c3d48f31e2a802944ade2e5aec5", fmt.Sprintf("%x", md5.Sum([]byte(NormalizeForPlatform(Yandex, phone)))))

	phone, _ = NormalizePhone("(800)555-0100", "US")
	assert.Equal(t, "+18005550100", NormalizeForPlatform(Google, phone))
}

func TestNormalizePhone_Formats(t *testing.T) {
	for _, c := range []struct{ text, country, expected string }{
		{"+7 999 555-11-11", "", "79995551111"},
		{"79995551111", "", "79995551111"},
		{"79995551111", "US", "79995551111"},
		{"9995551111", "ru", "79995551111"},
		{"8 812 555 11 11", "RU", "78125551111"},
		{"+44 (0)20 7946 0958", "US", "442079460958"},
		{"011 44 20 7946 0958", "US", "442079460958"},
		{"06 6988 4857", "IT", "390669884857"},
		{"650.555.1212 ext. 12", "US", "16505551212"},
		{"６５０５５５１２１２", "US", "16505551212"},
		{"555-1212", "US", ""},
		{"6505551212", "", ""},
		{"none", "US", ""},
		{"", "US", ""},
	} {
		digits, ok := NormalizePhone(c.text, c.country)
		assert.Equal(t, c.expected, digits, c.text)
		assert.Equal(t, c.expected != "", ok, c.text)
	}
}

func TestNormalizeEmail_Formats(t *testing.T) {
	for text, expected := range map[string]string{
		"\tAnn@Example.COM ": "ann@example.com", "Ann Lee <ann@example.com>": "ann@example.com",
		"mailto:ann@example.com": "ann@example.com", "Иван@Почта.рф": "иван@почта.рф",
		"": "", "ann": "", "ann@": "", "@example.com": "", "ann@example": "", "a b@example.com": "",
		"'ann@example.com'; ": "ann@example.com", `"ann@example.com"`: "ann@example.com", "o'neil@example.com": "o'neil@example.com",
		"a@example.com;b@example.com": "",
	} {
		address, ok := NormalizeEmail(text)
		assert.Equal(t, expected, address, text)
		assert.Equal(t, expected != "", ok, text)
	}
}

func TestListSpellings_PlatformForms(t *testing.T) {
	for contact, expected := range map[string][]string{
		"16505551212":             {"16505551212", "+16505551212"},
		"ann.lee+shop@gmail.com":  {"ann.lee+shop@gmail.com", "annlee@gmail.com"},
		"a.nn@googlemail.com":     {"a.nn@googlemail.com", "ann@googlemail.com", "ann@gmail.com"},
		"ann@gmail.com":           {"ann@gmail.com"},
		"ann.lee+shop@example.io": {"ann.lee+shop@example.io"},
	} {
		assert.Equal(t, expected, ListSpellings(nil, contact))
	}
}

func TestParseCountry_RejectsUnknownCode(t *testing.T) {
	_, err := ParseCountry("UK")
	require.ErrorContains(t, err, `"UK"`)
}

// Every country's example numbers, with random digits changed, added and dropped, behind every kind of prefix.
func TestParsePhoneFast_MatchesLibrary(t *testing.T) {
	random, fastPathCount := rand.New(rand.NewPCG(1, 2)), 0
	for _, country := range slices.Sorted(maps.Keys(phonenumbers.GetSupportedRegions())) {
		code := strconv.Itoa(phonenumbers.GetCountryCodeForRegion(country))
		trunk := phonenumbers.GetNddPrefixForRegion(country, true)
		prefixes := []string{"", trunk, code, "+" + code, "+" + code + " (" + trunk + ") ", code + trunk, "00" + code, "+", "(" + trunk}
		for i := range 500 {
			kind := []phonenumbers.PhoneNumberType{phonenumbers.MOBILE, phonenumbers.FIXED_LINE}[i%2]
			national := []byte(phonenumbers.GetNationalSignificantNumber(phonenumbers.GetExampleNumberForType(country, kind)))
			for range random.IntN(4) {
				at := random.IntN(len(national) + 1)
				national = slices.Replace(national, at, min(at+random.IntN(3), len(national)), "0123456789 -.)"[random.IntN(14)])
			}
			text := prefixes[random.IntN(len(prefixes))] + string(national)
			if digits, ok := parsePhoneFast(text, country); ok {
				expected, _ := parsePhoneWithLibrary(text, country)
				require.Equal(t, expected, digits, "%q in %s", text, country)
				fastPathCount++
			}
		}
	}
	assert.Greater(t, fastPathCount, 20_000)
}

func FuzzParsePhoneFast_MatchesLibrary(f *testing.F) {
	f.Add("8 (999) 555-11-11", "RU")
	f.Add("+1 650.555.1212", "DE")
	f.Fuzz(func(t *testing.T, text, country string) {
		if digits, ok := parsePhoneFast(text, country); ok {
			expected, _ := parsePhoneWithLibrary(text, country)
			require.Equal(t, expected, digits)
		}
	})
}

func BenchmarkPhone(b *testing.B) {
	for _, c := range [][2]string{
		{"+7 999 555-11-11", "RU"}, {"8 (999) 555-11-11", "RU"}, {"79995551111", "RU"}, {"(650) 555-1212", "US"}, {"07400 123456", "GB"},
	} {
		for name, read := range map[string]func(string, string) (string, bool){"muster": NormalizePhone, "library": parsePhoneWithLibrary} {
			b.Run(c[0]+"/"+name, func(b *testing.B) {
				for b.Loop() {
					read(c[0], c[1])
				}
			})
		}
	}
}
