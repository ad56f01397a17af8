package tabular

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// FindColumn returns the position of a column among names, or -1. An exact match wins; failing that, case, spaces,
// hyphens and underscores are ignored, so that "Customer Id" is customer_id.
func FindColumn(names []string, name string) int {
	if name == "" {
		return -1
	}
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	folded := FoldName(name)
	return slices.IndexFunc(names, func(other string) bool { return FoldName(other) == folded })
}

// FoldName reduces a column's name to what [FindColumn] compares.
func FoldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, norm.NFC.String(name))
}

func formatDefaultName(position int) string { return fmt.Sprintf("column_%d", position+1) }

// MakeUniqueName returns name, with a number after it if it is taken.
func MakeUniqueName(taken []string, name string) string {
	distinct := name
	for n := 2; slices.Contains(taken, distinct); n++ {
		distinct = fmt.Sprintf("%s_%d", name, n)
	}
	return distinct
}
