package clickhouse

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
)

// minExternalSetBytes is the length of an array parameter from which it is sent as an external table.
// ClickHouse copies a literal at each step of query analysis, which cannot be cancelled and, from about
// 130,000 elements, takes too long to be usable. Below this length a literal is faster than a subquery.
const minExternalSetBytes = 32 << 10

var (
	// externalTableStatementPattern matches the statements that can read external tables. A mutation cannot, because it
	// runs after its query has ended.
	externalTableStatementPattern = regexp.MustCompile(`^(?i)[\s(]*(select|with|insert|explain)\b`)
	// arrayOperandPattern matches a placeholder of an array after `in` or in arrayJoin.
	arrayOperandPattern = regexp.MustCompile(`(?i)(\bin\s+|\barrayJoin\()\{(p\d+):(Array\([^{}']+\))\}`)
)

// externalizeSets moves the large sets of query from its parameters to external tables.
// Each table has one row, with the array in its text form, so that it serves any element type.
func externalizeSets(query *ch.Query) {
	isLarge := func(p proto.Parameter) bool { return len(p.Value) >= minExternalSetBytes }
	if !slices.ContainsFunc(query.Parameters, isLarge) || !externalTableStatementPattern.MatchString(query.Body) {
		return
	}
	var externalized []string
	query.Body = arrayOperandPattern.ReplaceAllStringFunc(query.Body, func(operand string) string {
		match := arrayOperandPattern.FindStringSubmatch(operand)
		operator, name, arrayType := match[1], match[2], match[3]
		index := slices.IndexFunc(query.Parameters, func(p proto.Parameter) bool { return p.Key == name })
		if index < 0 || !isLarge(query.Parameters[index]) {
			return operand
		}
		table := "_set_" + name
		if !slices.Contains(externalized, name) {
			externalized = append(externalized, name)
			var column proto.ColStr
			column.Append(decodeParameter(query.Parameters[index].Value))
			query.ExternalTables = append(slices.Clip(query.ExternalTables),
				ch.ExternalTable{Name: table, Data: proto.Input{{Name: "elements", Data: &column}}})
		}
		if strings.HasSuffix(operator, "(") {
			return fmt.Sprintf("%s(select cast(elements as %s) from %s)", operator, arrayType, table)
		}
		return fmt.Sprintf("%s(select arrayJoin(cast(elements as %s)) from %s)", operator, arrayType, table)
	})
	query.Parameters = slices.DeleteFunc(slices.Clone(query.Parameters), func(p proto.Parameter) bool {
		return slices.Contains(externalized, p.Key) && !strings.Contains(query.Body, "{"+p.Key+":")
	})
}
