package dictionary

import (
	"slices"
	"strings"
	"uuid"
)

// AppendIDSpellings appends the ids that id, as given by a user, stands for. The first is id itself.
// A UUID also stands for its lower-case and upper-case forms. Every other id is case-sensitive.
func AppendIDSpellings(spellings []string, id string) []string {
	const hyphenatedUUIDLength = 36
	first := len(spellings)
	spellings = append(spellings, id)
	if len(id) != hyphenatedUUIDLength {
		return spellings
	}
	if _, err := uuid.Parse(id); err != nil {
		return spellings
	}
	for _, spelling := range [...]string{strings.ToLower(id), strings.ToUpper(id)} {
		if !slices.Contains(spellings[first:], spelling) {
			spellings = append(spellings, spelling)
		}
	}
	return spellings
}
