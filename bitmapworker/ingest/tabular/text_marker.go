package tabular

import (
	"strings"
	"unicode"
)

// CleanCell returns the text that a cell of a spreadsheet or of delimited text stands for. It removes one text marker
// ('007, ="007", or a tab before 007), and returns what follows verbatim. A cell with no marker loses the invisible
// format characters at either end.
//
// An apostrophe is a marker only before text that needs one, so 't Hart keeps its own. For each text that CleanCell
// changes or that starts a formula, CleanCell("'" + text) is that text.
func CleanCell(cell string) string {
	text, _ := cleanCell(cell)
	return text
}

// mayNeedCleaning is a fast filter: it is true for each non-empty cell that cleanCell changes.
func mayNeedCleaning(cell string) bool {
	first := cell[0]
	return first == '\'' || first == '=' || first == '\t' || (first|cell[len(cell)-1]) > unicode.MaxASCII
}

func cleanCell(cell string) (text string, hasMarker bool) {
	if text, hasMarker = cutTextMarker(cell); hasMarker {
		return text, true
	}
	if !hasInvisibleEnd(cell) {
		return cell, false
	}
	return cutTextMarker(strings.TrimFunc(cell, func(r rune) bool { return r == ' ' || isInvisible(r) }))
}

func cutTextMarker(cell string) (text string, found bool) {
	switch {
	case len(cell) < 2:
	case (cell[0] == '\'' || cell[0] == '\t') && needsTextMarker(cell[1:]):
		return cell[1:], true
	case len(cell) > 2 && strings.HasPrefix(cell, `="`) && strings.HasSuffix(cell, `"`):
		if literal := cell[2 : len(cell)-1]; !strings.Contains(strings.ReplaceAll(literal, `""`, ""), `"`) {
			return strings.ReplaceAll(literal, `""`, `"`), true
		}
	}
	return cell, false
}

// needsTextMarker reports whether a spreadsheet would read text as a formula, a number or a date, or CleanCell would
// trim it. It skips leading apostrophes, so that a marker can itself be escaped.
func needsTextMarker(text string) bool {
	if text = strings.TrimLeft(text, "' "); text == "" {
		return false
	}
	isNumeric := strings.ContainsAny(text, "0123456789") && strings.Trim(text, "0123456789 .,:/()+-eE") == ""
	return isNumeric || strings.IndexByte("=+-@\t\r\n", text[0]) >= 0 || hasInvisibleEnd(text)
}

func hasInvisibleEnd(text string) bool { return len(strings.TrimFunc(text, isInvisible)) < len(text) }

// isInvisible reports whether r is a format character that is not part of the text beside it. That excludes the
// number signs of Arabic, which are drawn, and the tags from U+E0000, which end an emoji flag.
func isInvisible(r rune) bool {
	return r == '\u00ad' || r == '\u061c' || r >= '\u180e' && r <= '\ufeff' && unicode.Is(unicode.Cf, r)
}
