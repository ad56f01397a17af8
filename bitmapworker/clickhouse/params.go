package clickhouse

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"
)

// Params collects the values of a query, which are sent separately from its text.
// Each method adds a value and returns the placeholder to write in its place.
// An array of any size may follow `in` or be the argument of arrayJoin: [Store.Do] sends a large one as an external table.
type Params []proto.Parameter

var (
	textEscaper       = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\t", `\t`, "\n", `\n`, "\r", `\r`)
	textUnescaper     = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\t`, "\t", `\n`, "\n", `\r`, "\r")
	identifierEscaper = strings.NewReplacer(`\`, `\\`, "`", "\\`")
)

// Quote returns a name as a ClickHouse identifier.
func Quote(name string) string { return "`" + identifierEscaper.Replace(name) + "`" }

// Value adds a value of a ClickHouse type, in that type's text form.
func (p *Params) Value(typeName, text string) string {
	name := "p" + strconv.Itoa(len(*p))
	// The protocol carries the text form as a string literal, hence a second escaping.
	*p = append(*p, proto.Parameter{Key: name, Value: "'" + textEscaper.Replace(text) + "'"})
	return fmt.Sprintf("{%s:%s}", name, typeName)
}

// decodeParameter returns the text that [Params.Value] encoded.
func decodeParameter(encoded string) string {
	return textUnescaper.Replace(encoded[1 : len(encoded)-1])
}

// Int adds an Int64.
func (p *Params) Int(value int64) string { return p.Value("Int64", strconv.FormatInt(value, 10)) }

// Text adds a String.
func (p *Params) Text(value string) string { return p.Value("String", textEscaper.Replace(value)) }

// Texts adds an Array(String).
func (p *Params) Texts(values []string) string { return p.Quoted("String", values) }

// Quoted adds an array of a type whose elements are written in quotes, such as UUID.
func (p *Params) Quoted(typeName string, values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = "'" + textEscaper.Replace(value) + "'"
	}
	return p.Numbers(typeName, quoted)
}

// Numbers adds an array of a numeric type.
func (p *Params) Numbers(typeName string, values []string) string {
	return p.Value("Array("+typeName+")", "["+strings.Join(values, ",")+"]")
}
