package tabular

import (
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

// The two orders of a date that does not begin with its year.
const (
	dayFirst = iota
	monthFirst
)

// The range of years that ClickHouse can store.
const (
	firstYear = 1900
	lastYear  = 2299
	// LateYear is the year in which Unix nanoseconds overflow int64.
	LateYear = 2262
)

// A parsedTimestamp is a date with an optional time of day and an optional UTC offset.
type parsedTimestamp struct {
	year, month, day   int
	seconds, nanos     int // since midnight
	offset             int // seconds east of UTC
	hasTime, hasOffset bool
	usedDateOrder      bool // parsing depended on the order of day and month
	isDotted           bool // as in 31.12.2024
	hasShortYear       bool
	resemblesCode      bool // as in 10-12-14, which is a date only if the user gives the order
}

// parse reads 2024-12-31, 2024/12/31, 31.12.2024, 12/31/24, 31 Dec 2024 or December 31, 2024, and any time after it.
func (ts *parsedTimestamp) parse(cell string, order int) bool {
	if ts.parseNormalized(cell, order) {
		return true
	}
	normalized := strings.TrimSpace(norm.NFKC.String(cell))
	if weekday, rest, found := strings.Cut(normalized, ", "); found && strings.HasSuffix(weekday, "day") ||
		found && len(weekday) == 3 && strings.Contains("Mon Tue Wed Thu Fri Sat Sun", weekday) {
		normalized = rest
	}
	return normalized != cell && ts.parseNormalized(normalized, order)
}

func (ts *parsedTimestamp) parseNormalized(text string, order int) bool {
	*ts = parsedTimestamp{}
	var ok bool
	if text, ok = ts.parseDate(text, order); !ok {
		return false
	}
	return ts.isValidDate() && (text == "" || ts.parseTimeOfDay(text))
}

func (ts *parsedTimestamp) isValidDate() bool {
	if ts.year < firstYear || ts.year > lastYear || ts.month < 1 || ts.month > 12 || ts.day < 1 {
		return false
	}
	return ts.day <= 28 || ts.day <= time.Date(ts.year, time.Month(ts.month+1), 0, 0, 0, 0, 0, time.UTC).Day()
}

func (ts *parsedTimestamp) parseDate(text string, order int) (rest string, ok bool) {
	a, aDigits, text := cutDatePart(text)
	separator, text := cutSeparator(text)
	b, bDigits, text := cutDatePart(text)
	second, text := cutSeparator(text)
	c, cDigits, text := cutNumber(text)
	hasMonthName := aDigits == 0 || bDigits == 0
	if a == 0 || b == 0 || separator == 0 || second == 0 || bDigits > 2 ||
		!hasMonthName && (separator != second || separator == ' ' || separator == ',') {
		return "", false
	}
	switch {
	case aDigits == 4:
		ts.year, ts.month, ts.day = a, b, c
		return text, cDigits <= 2
	case aDigits > 2 || aDigits+bDigits == 0:
		return "", false
	case aDigits == 0 || !hasMonthName && order == monthFirst:
		ts.year, ts.month, ts.day = c, a, b
	default:
		ts.year, ts.month, ts.day = c, b, a
	}
	ts.usedDateOrder, ts.isDotted = !hasMonthName, separator == '.'
	if cDigits != 2 {
		return text, cDigits == 4
	}
	ts.hasShortYear, ts.resemblesCode = true, !hasMonthName && separator == '-'
	ts.setCentury(defaultCenturyStart)
	// A value such as 1.2.10 is more likely a version than a date.
	return text, hasMonthName || !ts.isDotted || aDigits+bDigits == 4
}

// setCentury moves a two-digit year into the 100 years from centuryStart.
func (ts *parsedTimestamp) setCentury(centuryStart int) {
	ts.year = centuryStart + (ts.year%100+100-centuryStart%100)%100
}

// parseTimeOfDay reads what follows a date, such as "T08:26:00.5+03:00" or ", 8:26 pm".
func (ts *parsedTimestamp) parseTimeOfDay(text string) bool {
	if text[0] == 'T' {
		text = text[1:]
	} else {
		_, text = cutSeparator(text)
	}
	hour, digits, text := cutNumber(text)
	if digits == 0 || digits > 2 || !strings.HasPrefix(text, ":") {
		return false
	}
	minute, digits, text := cutNumber(text[1:])
	second := 0
	if digits == 2 && strings.HasPrefix(text, ":") {
		second, digits, text = cutNumber(text[1:])
	}
	if digits != 2 || hour > 23 || minute > 59 || second > 59 {
		return false
	}
	if text != "" && (text[0] == '.' || text[0] == ',') {
		if ts.nanos, digits, text = cutNumber(text[1:]); digits == 0 || digits > 9 {
			return false
		}
		ts.nanos *= int(powersOfTen[9-digits])
	}
	text = strings.TrimPrefix(text, " ")
	if len(text) >= 2 && text[1]|0x20 == 'm' && (text[0]|0x20 == 'a' || text[0]|0x20 == 'p') && hour <= 12 {
		if hour %= 12; text[0]|0x20 == 'p' {
			hour += 12
		}
		text = strings.TrimPrefix(text[2:], " ")
	}
	ts.hasTime, ts.seconds = true, hour*3600+minute*60+second
	return text == "" || ts.parseOffset(text)
}

func (ts *parsedTimestamp) parseOffset(text string) bool {
	ts.hasOffset = true
	text = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSuffix(text, " UTC"), "UTC"), "GMT")
	if text == "" || text == "Z" || text == "z" {
		return true
	}
	hours, digits, rest := cutNumber(text[1:])
	minutes := 0
	if digits == 4 {
		hours, minutes, digits = hours/100, hours%100, 2
	} else if strings.HasPrefix(rest, ":") {
		minutes, digits, rest = cutNumber(rest[1:])
	}
	if ts.offset = hours*3600 + minutes*60; text[0] == '-' {
		ts.offset = -ts.offset
	}
	return (text[0] == '+' || text[0] == '-') && rest == "" && digits > 0 && digits <= 2 && hours <= 14 && minutes <= 59
}

// parseNumeric parses a number as a time: 20241231, Unix time in seconds, milliseconds, microseconds or nanoseconds, or
// a spreadsheet's serial date. Their ranges do not overlap.
func (ts *parsedTimestamp) parseNumeric(cell string) bool {
	var n number
	if !n.parsePlain(cell, '.') && !n.parsePlain(cell, ',') || n.isNegative || n.integerDigits+n.scale > uint64Digits {
		return false
	}
	whole, fraction := n.units/powersOfTen[n.scale], n.units%powersOfTen[n.scale]
	fractionNanos := int64(fraction * powersOfTen[max(9-n.scale, 0)] / powersOfTen[max(n.scale-9, 0)])
	switch {
	case n.integerDigits == 8 && fraction == 0:
		*ts = parsedTimestamp{year: int(whole / 10000), month: int(whole / 100 % 100), day: int(whole % 100)}
	case whole >= 30000 && whole < 60000: // 1982 to 2064
		seconds := (fractionNanos*86400 + 5e8) / 1e9
		ts.setTime(time.Date(1899, 12, 30+int(whole), 0, 0, int(seconds), 0, time.UTC))
		ts.hasTime = fraction != 0
	case n.integerDigits >= 9 && n.integerDigits%3 != 2:
		scale := (n.integerDigits - 9) / 3 * 3
		perSecond := powersOfTen[scale]
		ts.setTime(time.Unix(int64(whole/perSecond), int64(whole%perSecond*powersOfTen[9-scale])+fractionNanos/int64(perSecond)).UTC())
		ts.hasTime, ts.hasOffset = true, true
	default:
		return false
	}
	return ts.isValidDate()
}

// isCompactTimestamp reports whether cell, which could be Unix time, is also a valid YYYYMMDDhh or YYYYMMDDhhmm.
func isCompactTimestamp(cell string) bool {
	const layout = "200601021504"
	if len(cell) != len(layout) && len(cell) != len(layout)-2 {
		return false
	}
	t, err := time.Parse(layout[:len(cell)], cell)
	return err == nil && t.Year() >= firstYear && t.Year() <= lastYear
}

func (ts *parsedTimestamp) setTime(t time.Time) {
	year, month, day := t.Date()
	*ts = parsedTimestamp{year: year, month: int(month), day: day, seconds: int((t.Unix()%86400 + 86400) % 86400), nanos: t.Nanosecond()}
}

// toUnixSeconds returns Unix time. zone applies if the timestamp has no offset.
func (ts *parsedTimestamp) toUnixSeconds(zone *time.Location) int64 {
	localSeconds := time.Date(ts.year, time.Month(ts.month), ts.day, 0, 0, 0, 0, time.UTC).Unix() + int64(ts.seconds)
	if ts.hasOffset || zone == time.UTC {
		return localSeconds - int64(ts.offset)
	}
	t := time.Date(ts.year, time.Month(ts.month), ts.day, 0, 0, ts.seconds, 0, zone)
	// A time in a daylight-saving gap moves forward, never back into the previous day.
	_, offset := t.Zone()
	return max(t.Unix(), localSeconds-int64(offset))
}

// cutNumber cuts up to ten digits from the start of text.
func cutNumber(text string) (value, digits int, rest string) {
	for digits < len(text) && digits < 10 && text[digits]-'0' <= 9 {
		value = value*10 + int(text[digits]-'0')
		digits++
	}
	return value, digits, text[digits:]
}

// cutDatePart cuts a number or, reporting no digits, the English name of a month. The value is 0 for neither.
func cutDatePart(text string) (value, digits int, rest string) {
	if value, digits, rest = cutNumber(text); digits > 0 {
		return value, digits, rest
	}
	return cutMonth(text)
}

func cutMonth(text string) (value, digits int, rest string) {
	n := 0
	for n < len(text) && text[n]|0x20-'a' < 26 {
		n++
	}
	for month := time.January; month <= time.December && n >= 3; month++ {
		if name := month.String(); n <= len(name) && strings.EqualFold(text[:n], name[:n]) {
			return int(month), 0, text[n:]
		}
	}
	return 0, 0, text
}

// cutSeparator cuts one separator and an optional space after it. The separator is 0 if there is none.
func cutSeparator(text string) (separator byte, rest string) {
	if text != "" {
		switch text[0] {
		case '-', '/', '.', ',', ' ':
			return text[0], strings.TrimPrefix(text[1:], " ")
		}
	}
	return 0, text
}
