package tabular

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/shopspring/decimal"
	"golang.org/x/text/unicode/norm"
)

// The two decimal separators, as indexes. With either, the other may group thousands.
const (
	point = iota
	comma
)

var decimalSeparators = [2]byte{point: '.', comma: ','}

// uint64Digits is how many digits always fit in number.units.
const uint64Digits = 19

// A number is a decimal number parsed without loss.
type number struct {
	plain         string // digits, with an optional minus sign and decimal separator
	units         uint64 // the unscaled value, valid if there are at most uint64Digits digits
	integerDigits int    // digits before the decimal separator
	scale         int    // digits after it
	currency      string
	isNegative    bool
}

// parse parses a plain or formatted number that uses decimalSeparator.
func (n *number) parse(cell string, decimalSeparator int) bool {
	return n.parsePlain(cell, decimalSeparators[decimalSeparator]) || n.parseFormatted(cell, decimalSeparator)
}

// parsePlain reads -123.45. A leading zero makes it a code, not a number.
func (n *number) parsePlain(cell string, decimalSeparator byte) bool {
	digits, negative := strings.CutPrefix(cell, "-")
	units, whole := uint64(0), -1
	for i := range len(digits) {
		if digit := digits[i] - '0'; digit <= 9 {
			units = units*10 + uint64(digit)
		} else if digits[i] == decimalSeparator && whole < 0 && i+1 < len(digits) {
			whole = i
		} else {
			return false
		}
	}
	scale := len(digits) - whole - 1
	if whole < 0 {
		whole, scale = len(digits), 0
	}
	n.plain, n.units, n.integerDigits, n.scale, n.currency, n.isNegative = cell, units, whole, scale, "", negative
	return digits != "" && (whole < 2 || digits[0] != '0')
}

var (
	// An exponent requires a decimal separator or a sign, so that codes such as 12E3 stay text.
	scientificPatterns = [2]*regexp.Regexp{
		point: regexp.MustCompile(`^\d(\.\d+[eE][+-]?|[eE][+-])\d{1,3}$`),
		comma: regexp.MustCompile(`^\d(,\d+[eE][+-]?|[eE][+-])\d{1,3}$`),
	}
	// Thousands, or India's lakhs and crores.
	groupedPatterns = [2]*regexp.Regexp{
		point: regexp.MustCompile(`^[1-9](\d{0,2}([, '’]\d{3})+|\d?(,\d\d)+,\d{3})(\.\d+)?$`),
		comma: regexp.MustCompile(`^[1-9]\d{0,2}([. '’]\d{3})+(,\d+)?$`),
	}
)

// minPhoneDigits is the length from which a whole number with a plus is taken for a phone, and left as text.
const minPhoneDigits = 7

// parseFormatted reads $1,234.50, (12.00), 12-, 1 234,5 €, 12 руб., $- and 1.5E+03.
func (n *number) parseFormatted(cell string, decimalSeparator int) bool {
	if len(cell) > 100 {
		return false
	}
	text, currency := cutCurrency(strings.TrimSpace(strings.ReplaceAll(norm.NFKC.String(cell), "−", "-")))
	sign := ""
	switch {
	case len(text) < 2:
	case text[0] == '(' && text[len(text)-1] == ')':
		sign, text = "-", text[1:len(text)-1]
	case text[0] == '-' || text[0] == '+':
		sign, text = text[:1], text[1:]
	case text[len(text)-1] == '-':
		sign, text = "-", text[:len(text)-1]
	}
	if currency == "" {
		text, currency = cutCurrency(text)
	}
	if currency != "" && (text == "-" && sign == "" || text == "" && sign == "-") { // The accounting format's zero.
		text, sign = "0", ""
	}

	switch {
	case text == "" || text[0] == '-':
		return false
	case n.parsePlain(text, decimalSeparators[decimalSeparator]):
	case groupedPatterns[decimalSeparator].MatchString(text):
		text = strings.Map(func(r rune) rune {
			if r != rune(decimalSeparators[decimalSeparator]) && !unicode.IsDigit(r) {
				return -1
			}
			return r
		}, text)
	case scientificPatterns[decimalSeparator].MatchString(text):
		exact := decimal.RequireFromString(strings.Replace(text, ",", ".", 1))
		text = strings.Replace(exact.String(), ".", string(decimalSeparators[decimalSeparator]), 1)
	default:
		return false
	}
	if sign == "-" {
		text = "-" + text
	}
	ok := n.parsePlain(text, decimalSeparators[decimalSeparator])
	n.currency = currency
	return ok && (sign != "+" || n.scale > 0 || n.integerDigits < minPhoneDigits)
}

func isNumber(cell string) bool {
	var n number
	return n.parse(cell, point) || n.parse(cell, comma)
}

// toDecimal returns the number for arithmetic of any size.
func (n *number) toDecimal() decimal.Decimal {
	return decimal.RequireFromString(strings.Replace(n.plain, ",", ".", 1))
}

// parseID parses an integer id in canonical form, which round-trips to the same text. It also accepts such an id
// exported from a float column: 17850.0 from pandas, 1e+05 from R.
func (n *number) parseID(cell string) bool {
	if n.parsePlain(cell, 0) && n.scale == 0 {
		return cell != "-0"
	}
	if i := strings.IndexAny(cell, ".,"); i > 0 && (cell[i+1:] == "0" || cell[i+1:] == "00") {
		return n.parsePlain(cell[:i], 0) && n.scale == 0 && cell[:i] != "-0"
	}
	return scientificIDPattern.MatchString(cell) && !HasLostDigits(cell) && n.parse(cell, strings.Count(cell, ",")) && n.scale == 0
}

var scientificIDPattern = regexp.MustCompile(`^[1-9](?:[.,](\d+))?[eE]\+(\d\d)$`)

// ParseWholeNumber returns the digits of a whole number that may have been saved as a float, such as 17850.0.
func ParseWholeNumber(cell string) (digits string, ok bool) {
	var n number
	ok = n.parseID(cell)
	return n.plain, ok
}

// HasLostDigits reports whether a cell is a long number that a spreadsheet has rounded, such as 7.99956E+10.
func HasLostDigits(cell string) bool {
	if len(cell) < 5 || cell[len(cell)-3] != '+' {
		return false
	}
	match := scientificIDPattern.FindStringSubmatch(cell)
	if match == nil {
		return false
	}
	exponent, _, _ := cutNumber(match[2])
	return len(match[1]) < exponent && (match[1] != "" || exponent > 10)
}

// isPlaceholder reports whether a cell, which is not empty, is what some program writes for a missing number or date.
func isPlaceholder(cell string) bool {
	if cell[0]-'0' <= 9 {
		return cell[0] == '0' && strings.HasPrefix(cell, "0000-00-00")
	}
	switch strings.ToLower(strings.TrimSpace(cell)) {
	case "", "na", "n/a", "<na>", "nan", "nat", "null", "(null)", "none", "nil", `\n`, "-", "--", "–", "—",
		"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!":
		return true
	}
	return false
}
