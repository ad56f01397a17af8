package listfile

import (
	"strings"

	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// Header is the first line of an export of client ids.
const Header = "client_id"

// Escape returns an id as it is exported: after an apostrophe if a spreadsheet would run it as a formula, or if
// [tabular.CleanCell] would change it. CleanCell gives every id back. The result still needs CSV's quoting, for which
// there is [AppendLine].
func Escape(id string) string {
	if isFormula(id) || tabular.CleanCell(id) != id {
		return "'" + id
	}
	return id
}

// isFormula reports whether a spreadsheet might run text. A sign and digits alone, such as the phone +447400123456, cannot run.
func isFormula(text string) bool {
	if len(text) > 1 && (text[0] == '+' || text[0] == '-') && strings.Trim(text[1:], "0123456789") == "" {
		return false
	}
	text = strings.TrimLeft(text, "' ")
	return text != "" && strings.IndexByte("=+-@\t\r\n", text[0]) >= 0
}

// AppendLine appends an id as a line of an export, escaped and quoted so that [Read] gives it back. It quotes more
// than encoding/csv would: any separator that a reader might assume, and spaces at either end.
func AppendLine(to []byte, id string) []byte {
	if id = Escape(id); strings.ContainsAny(id, "\",;|\t\r\n\x00") || strings.TrimSpace(id) != id {
		id = `"` + strings.ReplaceAll(id, `"`, `""`) + `"`
	}
	return append(append(to, id...), '\n')
}
