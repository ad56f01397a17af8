package source

import (
	"regexp"
	"strings"
)

// These patterns match the SQL that ClickHouse itself formats, as in system.tables.
const (
	stringPattern     = `'(?:[^'\\]|\\.)*'`
	identifierPattern = "(?:`(?:[^`\\\\]|\\\\.)*`|\\w+)"
)

var (
	tokenPattern = regexp.MustCompile(`(?s)` + stringPattern + `|` + identifierPattern + `(?:\.` + identifierPattern + `)*|.`)
	unescaper    = strings.NewReplacer(`\\`, `\`, `\'`, `'`, "\\`", "`", `\n`, "\n", `\t`, "\t", `\r`, "\r", `\0`, "\x00", `\b`, "\b", `\f`, "\f")
)

// parseCall splits the leading `name` or `name(argument, ...)` of text. The arguments keep their quotes.
func parseCall(text string) (name string, arguments []string) {
	tokens := tokenPattern.FindAllString(text, -1)
	if len(tokens) == 0 {
		return "", nil
	}
	if name = unquote(tokens[0]); len(tokens) < 3 || tokens[1] != "(" || tokens[2] == ")" {
		return name, nil
	}
	depth, argument := 0, ""
	for _, token := range tokens[2:] {
		if depth == 0 && (token == "," || token == ")") {
			if arguments, argument = append(arguments, strings.TrimSpace(argument)), ""; token == ")" {
				break
			}
			continue
		}
		switch argument += token; token {
		case "(", "[":
			depth++
		case ")", "]":
			depth--
		}
	}
	return name, arguments
}

// unquote returns the value of a string literal or of an identifier.
func unquote(token string) string {
	if len(token) >= 2 && (token[0] == '\'' || token[0] == '`') {
		return unescaper.Replace(token[1 : len(token)-1])
	}
	return token
}

var columnTokenPattern = regexp.MustCompile("^[`A-Za-z_]")

// listColumnTokens returns the identifiers of an expression that are not function names. It includes keywords.
func listColumnTokens(expression string) (columns []string) {
	tokens := append(tokenPattern.FindAllString(expression, -1), "")
	for i, token := range tokens {
		if columnTokenPattern.MatchString(token) && tokens[i+1] != "(" {
			columns = append(columns, token)
		}
	}
	return columns
}
