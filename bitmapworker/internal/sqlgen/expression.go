package sqlgen

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// tokenRegexp matches a string literal, a quoted identifier, a comment, a name with the parenthesis that makes it a call,
// or any other single character.
var tokenRegexp = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`(?:[^`\\\\]|\\\\.)*`" +
	`|--[^\n]*|/\*.*?\*/|[\w.]+(?:\s*\()?|.`)

// timeConstructors are the functions that default to the server's zone, by the number of arguments that precede the zone.
var timeConstructors = []*regexp.Regexp{
	regexp.MustCompile(`^(?i:now|current_timestamp)$`),
	regexp.MustCompile(`^(?:now64|toDateTime(?:32)?(?:OrNull|OrZero)?|fromUnixTimestamp64[A-Za-z]+` +
		`|parseDateTime(?:32)?BestEffort(?:US)?(?:OrNull|OrZero)?)$`),
	regexp.MustCompile(`^(?:toDateTime64(?:OrNull|OrZero)?|parseDateTime64BestEffort(?:US)?(?:OrNull|OrZero)?` +
		`|parseDateTime(?:InJodaSyntax)?(?:OrNull|OrZero)?|fromUnixTimestamp|(?i:from_unixtime))$`),
}

// compileExpression returns a defined column's expression, evaluated in c.TimeZone wherever it names no zone.
//
// The setting session_timezone cannot do this: it changes how partitions are pruned, but not how a column is read.
func (b *Builder) compileExpression(c *plan.Column) string {
	if c.TimeZone == "" {
		return "(" + c.Expression + ")"
	}
	zone, tokens := b.Params.Text(c.TimeZone), tokenRegexp.FindAllString(c.Expression, -1)
	expression := "(" + addZoneArguments(tokens, zone) + ")"
	for name := range strings.SplitSeq(c.TimeColumns, plan.NameSeparator) {
		quoted := clickhouse.Quote(name)
		if slices.ContainsFunc(tokens, func(token string) bool { return token == name || token == quoted || token == `"`+name+`"` }) {
			// The lambda's parameter shadows the column, by ClickHouse's own scoping rules.
			expression = fmt.Sprintf("arrayMap(%[1]s -> %[2]s, [toTimeZone(%[1]s, %[3]s)])[1]", quoted, expression, zone)
		}
	}
	return expression
}

// addZoneArguments joins tokens, passing zone to each call that would otherwise use the server's.
func addZoneArguments(tokens []string, zone string) string {
	// A group is an open parenthesis, bracket or brace. function is empty unless it is a call's.
	type group struct {
		function      string
		offset        int
		argumentCount int
	}
	var text string
	groups := []group{{}}
	for _, token := range tokens {
		current := &groups[len(groups)-1]
		switch {
		case strings.Contains(")]}", token) && len(groups) > 1:
			text = text[:current.offset] + addZoneArgument(current.function, text[current.offset:]+token, current.argumentCount, zone)
			groups = groups[:len(groups)-1]
			continue
		case token == ",":
			current.argumentCount++
		case strings.TrimSpace(token) != "":
			current.argumentCount = max(current.argumentCount, 1)
		}
		if strings.ContainsAny(token[len(token)-1:], "([{") && !strings.HasPrefix(token, "--") {
			groups = append(groups, group{function: strings.TrimSpace(token[:len(token)-1]), offset: len(text)})
		}
		text += token
	}
	return text
}

// addZoneArgument returns one call with zone added, if its function takes one and was given none.
func addZoneArgument(function, call string, argumentCount int, zone string) string {
	switch name := strings.ToLower(function); {
	case name == "today", name == "current_date", name == "curdate":
		return "toDate(now(" + zone + "))"
	case name == "yesterday":
		return "(toDate(now(" + zone + ")) - 1)"
	case argumentCount == 1 && strings.HasPrefix(function, "parseDateTime64BestEffort"):
		// The zone decides how the text is parsed, so the default precision is spelled out to reach it.
		return strings.TrimSuffix(call, ")") + ", 3, " + zone + ")"
	case argumentCount < len(timeConstructors) && timeConstructors[argumentCount].MatchString(function):
		if argumentCount > 0 {
			zone = ", " + zone
		}
		return strings.TrimSuffix(call, ")") + zone + ")"
	case slices.ContainsFunc(timeConstructors[min(argumentCount, len(timeConstructors)):], func(r *regexp.Regexp) bool { return r.MatchString(function) }):
		// An optional argument before the zone is missing.
		return "toTimeZone(" + call + ", " + zone + ")"
	}
	return call
}
