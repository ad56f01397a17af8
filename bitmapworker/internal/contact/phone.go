package contact

import (
	"fmt"
	"strings"

	"github.com/nyaruka/phonenumbers"
)

// ParseCountry returns a two-letter country code as [NormalizePhone] takes it, or an error if no country has that code.
func ParseCountry(code string) (string, error) {
	if upper := strings.ToUpper(code); phonenumbers.GetCountryCodeForRegion(upper) != 0 {
		return upper, nil
	}
	return "", fmt.Errorf("unknown country %q: use a two-letter code such as US, GB or RU", code)
}

// NormalizePhone returns a phone's digits with its country code and no plus, or false if the text is not a whole number.
// A number with no country code is read as dialled in country, which may be empty.
//
// It asks only that the length be possible, not that the range be in service: ranges open faster than libraries
// learn of them, and a suppression list must not miss those clients.
func NormalizePhone(text, country string) (digits string, ok bool) {
	country = strings.ToUpper(country)
	if digits, ok := parsePhoneFast(text, country); ok {
		return digits, true
	}
	return parsePhoneWithLibrary(RemoveInvisible(text), country)
}

// parsePhoneWithLibrary defines what NormalizePhone returns.
func parsePhoneWithLibrary(text, country string) (digits string, ok bool) {
	number, err := phonenumbers.Parse(text, country)
	if err == nil && isPossible(number) {
		return formatDigits(number), true
	}
	// Lists and integer columns hold foreign numbers with 00 or nothing for the plus. That is a guess, so it must be in service.
	international := strings.TrimPrefix(strings.TrimLeft(strings.TrimSpace(text), "+"), "00")
	if guess, err := phonenumbers.Parse("+"+international, ""); err == nil {
		if guess = removeMexicanPrefix(guess); phonenumbers.IsValidNumber(guess) {
			return formatDigits(guess), true
		}
	}
	// This comes last, because in Mexico a 1 before ten digits may also be the country code of the United States.
	if err == nil {
		if number = removeMexicanPrefix(number); isPossible(number) {
			return formatDigits(number), true
		}
	}
	return "", false
}

func isPossible(number *phonenumbers.PhoneNumber) bool {
	return phonenumbers.IsPossibleNumberWithReason(number) == phonenumbers.IS_POSSIBLE
}

func formatDigits(number *phonenumbers.PhoneNumber) string {
	return phonenumbers.Format(number, phonenumbers.E164)[1:]
}
