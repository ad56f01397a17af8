package tabular

import (
	"regexp"
	"strings"
	"time"
)

// defaultCenturyStart is the first of the 100 years that two-digit years stand for.
const defaultCenturyStart = 1950

var (
	camelCaseBoundary = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	timeZonePattern   = regexp.MustCompile(`(?:^|\PL)((?:utc|gmt)(?: ?[+-]\d{1,2}(?::?\d\d)?)?)(?:$|\PL)`)
	birthDatePattern  = regexp.MustCompile(`birth|geburt|naissance|nacimiento|рожден|(?:^|\PL)(?:born|dob|bday)(?:$|\PL)`)
)

// splitWords returns a column's name in lower case, with a space at each camel-case boundary.
func splitWords(name string) string {
	return strings.ToLower(camelCaseBoundary.ReplaceAllString(name, "$1 $2"))
}

// parseTimeZone returns the zone in a name such as "Created (UTC)", date_gmt or "Paid at (GMT+03:00)", or nil.
func parseTimeZone(columnName string) *time.Location {
	match := timeZonePattern.FindStringSubmatch(strings.ReplaceAll(splitWords(columnName), "−", "-"))
	if match == nil {
		return nil
	}
	var ts parsedTimestamp
	name := strings.ToUpper(strings.ReplaceAll(match[1], " ", ""))
	if !ts.parseOffset(name) {
		return nil
	}
	if ts.offset == 0 {
		return time.UTC
	}
	return time.FixedZone(name, ts.offset)
}

// getCenturyStart returns the first year that a two-digit year may stand for. A date of birth is never in a future year.
func (h Hints) getCenturyStart(columnName string) int {
	switch {
	case h.CenturyStart != 0:
		return h.CenturyStart
	case birthDatePattern.MatchString(splitWords(columnName)):
		return time.Now().Year() - 99
	}
	return defaultCenturyStart
}
