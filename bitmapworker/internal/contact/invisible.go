package contact

import (
	"strings"
	"unicode"
)

// RemoveInvisible returns text without Unicode format characters (byte-order marks, zero-width spaces, direction marks,
// soft hyphens), variation selectors and other default-ignorable code points.
func RemoveInvisible(text string) string {
	if !strings.ContainsFunc(text, isInvisible) {
		return text
	}
	return strings.Map(func(r rune) rune {
		if isInvisible(r) {
			return -1
		}
		return r
	}, text)
}

func isInvisible(r rune) bool {
	return r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
