package contact

import (
	"regexp"
	"strings"

	"github.com/nyaruka/phonenumbers"
)

// getPhoneAlias returns the other international form of a number, or "" if it has only one. digits is a result of [NormalizePhone].
func getPhoneAlias(digits string) string {
	switch length := len(digits); {
	// Mexico dropped the 1 of mobile numbers in 2019, and WhatsApp still writes it. NormalizePhone removes it.
	case length == 12 && strings.HasPrefix(digits, "52"):
		return "521" + digits[2:]

	// Argentina's mobile numbers take a 9 only when dialled from abroad. No fixed line has the same ten digits.
	case length == 12 && strings.HasPrefix(digits, "54"):
		return "549" + digits[2:]
	case length == 13 && strings.HasPrefix(digits, "549"):
		return "54" + digits[3:]

	// Brazil inserted a 9 after the area code of mobile numbers, which began with 6 to 9. Fixed lines begin with 2 to 5.
	case length == 12 && strings.HasPrefix(digits, "55") && digits[4] >= '6':
		return digits[:4] + "9" + digits[4:]
	case length == 13 && strings.HasPrefix(digits, "55") && digits[4] == '9' && digits[5] >= '6':
		return digits[:4] + digits[5:]
	}
	return ""
}

var obsoleteMexicanPrefix = regexp.MustCompile(`^(?:1|01|04[45])([2-9]\d{9})$`)

// removeMexicanPrefix removes from a Mexican number a prefix that was dialled until 2019, which the library no longer knows.
func removeMexicanPrefix(number *phonenumbers.PhoneNumber) *phonenumbers.PhoneNumber {
	if number.GetCountryCode() != 52 {
		return number
	}
	if match := obsoleteMexicanPrefix.FindStringSubmatch(phonenumbers.GetNationalSignificantNumber(number)); match != nil {
		if current, err := phonenumbers.Parse(match[1], "MX"); err == nil {
			return current
		}
	}
	return number
}
