package erase

import (
	"encoding/json/jsontext"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// phoneSuffixLength is how many final digits identify a phone, with or without its country code and trunk prefix.
const phoneSuffixLength = 9

var (
	phonePattern = regexp.MustCompile(`\d(?:[\s().\-\p{Pd}\p{Zs}]{0,3}\d){5,}`)
	hashPattern  = regexp.MustCompile(`[0-9a-f]{32,}`)
)

// integerMode says whether ids that are integers count, which are ambiguous among other numbers.
type integerMode bool

const (
	withIntegerIDs    integerMode = true
	withoutIntegerIDs integerMode = false
)

// traceFinder finds the ids and contacts of erased clients, and the hashes of the contacts, in free text.
// It ignores case and Unicode format characters. Its cost does not grow with the number of clients.
type traceFinder struct {
	words, integerIDs, phoneSuffixes, hashPrefixes stringSet
}

// stringSet is a set of strings that can be searched for at an offset of a text.
type stringSet struct {
	members map[string]bool
	lengths []int
}

func (scope *stringSet) add(member string) {
	if member == "" {
		return
	}
	if scope.members == nil {
		scope.members = map[string]bool{}
	}
	if scope.members[member] = true; !slices.Contains(scope.lengths, len(member)) {
		scope.lengths = append(scope.lengths, len(member))
	}
}

// hasPrefixOf reports whether text starts with a member, and canEnd accepts the text that follows it.
func (scope *stringSet) hasPrefixOf(text string, canEnd func(rest string) bool) bool {
	return slices.ContainsFunc(scope.lengths, func(length int) bool {
		return length <= len(text) && canEnd(text[length:]) && scope.members[text[:length]]
	})
}

// newTraceFinder takes contacts as [contact.ListSpellings] returns them.
func newTraceFinder(ids, contacts []string) *traceFinder {
	f := new(traceFinder)
	for _, id := range ids {
		if strings.Trim(id, "0123456789") == "" {
			f.integerIDs.add(id)
		} else {
			f.words.add(foldText(id))
		}
	}
	for _, contact := range contacts {
		if strings.Contains(contact, "@") {
			f.words.add(contact)
		} else {
			digits := strings.TrimPrefix(contact, "+")
			f.phoneSuffixes.add(digits[max(0, len(digits)-phoneSuffixLength):])
		}
	}
	for _, digest := range hashContacts(contacts) {
		f.hashPrefixes.add(digest)
	}
	return f
}

// matchText reports whether text has a trace. An id or an address must not be part of a longer word.
func (f *traceFinder) matchText(text string, mode integerMode) bool {
	text = foldText(text)
	isWordEnd := func(rest string) bool { return rest == "" || !isWordByte(rest[0]) }
	for start := range len(text) {
		if start > 0 && isWordByte(text[start-1]) {
			continue
		}
		if f.words.hasPrefixOf(text[start:], isWordEnd) || mode == withIntegerIDs && f.integerIDs.hasPrefixOf(text[start:], isWordEnd) {
			return true
		}
	}
	if len(f.hashPrefixes.members) == 0 {
		return false
	}
	acceptAny := func(string) bool { return true }
	for _, number := range phonePattern.FindAllString(text, -1) {
		digits := strings.Join(strings.FieldsFunc(number, func(r rune) bool { return !unicode.IsDigit(r) }), "")
		for start := range len(digits) {
			if f.phoneSuffixes.hasPrefixOf(digits[start:], acceptAny) {
				return true
			}
		}
	}
	return slices.ContainsFunc(hashPattern.FindAllString(text, -1), func(hash string) bool { return f.hashPrefixes.hasPrefixOf(hash, acceptAny) })
}

// matchJSON reports whether a string or a number of document has a trace, up to its first syntax error. Integer ids do not count.
func (f *traceFinder) matchJSON(document string) bool {
	decoder := jsontext.NewDecoder(strings.NewReader(document), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return false
		}
		if kind := token.Kind(); (kind == '"' || kind == '0') && f.matchText(token.String(), withoutIntegerIDs) {
			return true
		}
	}
}

// foldText returns text in lower case, without format characters.
func foldText(text string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
}

func isWordByte(b byte) bool { return 'a' <= b && b <= 'z' || '0' <= b && b <= '9' }
