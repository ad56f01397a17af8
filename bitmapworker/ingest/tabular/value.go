package tabular

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"
	"golang.org/x/text/unicode/norm"
)

// maxNumberLength bounds the cost of exact arithmetic. No type holds a longer one.
const maxNumberLength = 400

// Append adds one value to a vector whose type is fixed, as for events. It accepts the same formats as a file, except
// ambiguous ones. It adds a byte to Nulls for every value, and adds nothing on an error.
//
// A number that the type cannot hold exactly is an error. A time is cut to the type's precision, in zone.
func (v *Vector) Append(t *Type, cell string, zone *time.Location) (err error) {
	switch {
	case cell == "" || t.Kind > Text && isPlaceholder(cell):
		v.Nulls, v.Values = append(v.Nulls, 1), append(v.Values, make([]byte, t.byteWidth())...)
		return nil
	case t.Kind <= Text:
		v.Values = AppendText(v.Values, norm.NFC.String(cell))
	case t.Kind == Bool:
		isTrue := strings.EqualFold(cell, "true")
		if !isTrue && !strings.EqualFold(cell, "false") {
			return fmt.Errorf("%s is neither true nor false", formatExcerpt(cell))
		}
		v.Values = append(v.Values, boolToByte(isTrue))
	case t.Kind.isNumber():
		var n number
		if err = n.parseUnambiguous(cell); err == nil {
			err = t.fitNumber(&n)
		}
		if err != nil {
			return fmt.Errorf("%s %w", formatExcerpt(cell), err)
		}
		v.Values = t.appendNumber(v.Values, &n)
	default:
		var ts parsedTimestamp
		if err = ts.parseUnambiguous(cell); err == nil {
			err = t.fitTimestamp(&ts, zone)
		}
		if err != nil {
			return fmt.Errorf("%s %w", formatExcerpt(cell), err)
		}
		v.Values = t.appendTimestamp(v.Values, &ts, zone, t.byteWidth())
	}
	v.Nulls = append(v.Nulls, 0)
	return nil
}

// AppendID is [Vector.Append] for an id, in a column of text or of whole numbers. It returns the id as ClickHouse
// will print it.
func (v *Vector) AppendID(t *Type, cell string) (id string, err error) {
	if t.Kind <= Text {
		v.Nulls, v.Values = append(v.Nulls, 0), AppendText(v.Values, cell)
		return cell, nil
	}
	var n number
	if !n.parseID(cell) || t.fitNumber(&n) != nil {
		return "", fmt.Errorf("%s is not a whole number of 64 bits, as the source's other ids are", formatExcerpt(cell))
	}
	v.Nulls, v.Values = append(v.Nulls, 0), t.appendNumber(v.Values, &n)
	return n.plain, nil
}

// A conversionError says why a value cannot be converted. The message follows the quoted value.
type conversionError string

func (e conversionError) Error() string { return string(e) }

const errOutOfRange conversionError = "is out of the column's range"

var jsonExponentPattern = regexp.MustCompile(`^-?\d+(\.\d+)?[eE][+-]?\d{1,3}$`)

// parseUnambiguous parses a single number, and fails if its value depends on the decimal separator.
func (n *number) parseUnambiguous(cell string) error {
	var other number
	switch {
	case len(cell) > maxNumberLength:
		return errOutOfRange
	case n.parsePlain(cell, '.'):
	case jsonExponentPattern.MatchString(cell):
		n.parsePlain(decimal.RequireFromString(cell).String(), '.')
	case !n.parseFormatted(cell, point):
		if !other.parse(cell, comma) {
			return conversionError("is not a number")
		}
		n.parsePlain(strings.Replace(other.plain, ",", ".", 1), '.')
	case strings.Contains(cell, ",") && other.parse(cell, comma):
		return conversionError("may have a decimal comma or a thousands separator: send a JSON number")
	}
	return nil
}

// fitNumber removes trailing zeros and floating-point error from n, and fails if t still cannot hold it exactly.
func (t *Type) fitNumber(n *number) error {
	if t.Kind == Float {
		if n.integerDigits > 300 && math.IsInf(n.toDecimal().InexactFloat64(), 0) {
			return errOutOfRange
		}
		return nil
	}
	if n.scale > t.Scale {
		n.parsePlain(n.toDecimal().String(), '.')
	}
	if n.scale > max(t.Scale, maxExactScale) {
		n.roundFloatError()
	}
	var err error
	switch {
	case n.scale > t.Scale && t.Kind == Integer:
		return conversionError("is not a whole number")
	case n.scale > t.Scale:
		return conversionError(fmt.Sprintf("has more than the column's %d decimal places", t.Scale))
	case t.Kind == Decimal && n.integerDigits+t.Scale > t.precision():
		return errOutOfRange
	case t.Kind == Integer && t.Wide:
		_, err = strconv.ParseUint(n.plain, 10, 64)
	case t.Kind == Integer && n.integerDigits >= uint64Digits:
		_, err = strconv.ParseInt(n.plain, 10, 64)
	}
	if err != nil {
		return errOutOfRange
	}
	return nil
}

func (t *Type) precision() int {
	if t.Wide {
		return decimal128Digits
	}
	return decimal64Digits
}

// parseUnambiguous parses a single time, and fails if its format depends on the order of day and month. That includes a
// date such as 31/01/2025: otherwise a sender's errors would only appear on the first 12 days of a month.
func (ts *parsedTimestamp) parseUnambiguous(cell string) error {
	if !ts.parseForRole(cell, dayFirst, timeRole, defaultCenturyStart) && !ts.parse(cell, monthFirst) {
		return conversionError("is not a date or a time from 1900 to 2299")
	}
	if ts.usedDateOrder && !ts.isDotted {
		return conversionError("does not say whether the day or the month is first: begin with the year, as in 2025-01-31")
	}
	if ts.usedDateOrder && !ts.parse(cell, dayFirst) {
		return conversionError("is not a date: with dots, the day is first")
	}
	return nil
}

// fitTimestamp moves an instant that is to be a date to its day in zone, and fails if the type cannot hold it.
func (t *Type) fitTimestamp(ts *parsedTimestamp, zone *time.Location) error {
	if t.Kind == Date && ts.hasOffset {
		ts.year, ts.month, ts.day = splitDate(time.Unix(ts.toUnixSeconds(zone), 0).In(zone))
		ts.seconds, ts.offset = 0, 0
	} else if t.Kind == Date {
		ts.seconds = 0
	}
	if !ts.isValidDate() || !t.Wide && (ts.year <= 1970 || ts.year > 2105) || t.Scale > 6 && ts.year >= LateYear {
		return errOutOfRange
	}
	return nil
}

func splitDate(t time.Time) (year, month, day int) {
	year, calendarMonth, day := t.Date()
	return year, int(calendarMonth), day
}
