package listfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
	"github.com/muster-engine/muster/bitmapworker/internal/contact"
)

// Kind is what an entry is.
type Kind string

// The kinds of entry. A hash is of a phone or of an e-mail address.
const (
	ID     Kind = "id"
	Phone  Kind = "phone"
	Email  Kind = "email"
	MD5    Kind = "md5"
	SHA256 Kind = "sha256"
	SHA512 Kind = "sha512"
)

// ParseKind returns the Kind with the given name. The empty name returns "", which means that the kind is inferred.
func ParseKind(name string) (Kind, error) {
	if kind := Kind(tabular.FoldName(name)); slices.Contains([]Kind{"", ID, Phone, Email, MD5, SHA256, SHA512}, kind) {
		return kind, nil
	}
	return "", fmt.Errorf("unknown kind %q: use id, phone, email, md5, sha256 or sha512", name)
}

func (k Kind) isHash() bool { return k == MD5 || k == SHA256 || k == SHA512 }

// minPhoneDigits is the fewest digits in a phone.
const minPhoneDigits = 7

// minHashLength is the length of an MD5. No phone is as long, so such a cell need not be tried as a number.
const minHashLength = 32

// parseHash returns the kind of hash that a cell is, if any, and the hash in lower case. Databases print one after
// 0x or \x.
func parseHash(cell string) (Kind, string) {
	if len(cell) > 32 && (cell[:2] == "0x" || cell[:2] == `\x`) {
		cell = cell[2:]
	}
	var kind Kind
	switch len(cell) {
	case 32:
		kind = MD5
	case 64:
		kind = SHA256
	case 128:
		kind = SHA512
	default:
		return "", ""
	}
	var classes byte
	for _, c := range []byte(cell) {
		classes |= hexClass[c]
	}
	switch classes {
	case 0:
		return kind, cell
	case upperHex:
		return kind, strings.ToLower(cell)
	}
	return "", ""
}

const (
	upperHex = 1 << iota
	notHex
)

// hexClass is a lookup table, because branching on the random letters and digits of a hash would be mispredicted.
var hexClass = func() (class [256]byte) {
	for c := range class {
		if strings.ContainsRune("ABCDEF", rune(c)) {
			class[c] = upperHex
		} else if !strings.ContainsRune("0123456789abcdef", rune(c)) {
			class[c] = notHex
		}
	}
	return class
}()

// resemblesPhone reports whether cell has at least minPhoneDigits digits and at most 3 letters. It keeps a truncated
// hash or a sentence from being parsed as a vanity number.
func resemblesPhone(cell string) bool {
	digits, letters := 0, 0
	for _, r := range cell {
		if unicode.IsDigit(r) {
			digits++
		} else if unicode.IsLetter(r) {
			letters++
		}
	}
	return digits >= minPhoneDigits && letters <= len("ext")
}

var (
	formattedPhonePattern = regexp.MustCompile(`^\+\d[\d\pZ().-]+$|^[\d\pZ().-]*(\(\d+\)|\d[\pZ.-]\d+[\pZ.-]\d)[\d\pZ().-]+$`)
	dateOrIPPattern       = regexp.MustCompile(`^(\d{4}[.-]\d\d[.-]\d\d|\d\d[.-]\d\d[.-]\d{4}|\d{1,3}(\.\d{1,3}){3})$`)
)

// digitsOnly stands for a number that could be an id or a phone.
const digitsOnly Kind = "id or phone"

// trimContact removes invisible characters, surrounding spaces, and the scheme that messaging services write before a phone.
func trimContact(cell string) string {
	return strings.TrimPrefix(strings.TrimSpace(contact.RemoveInvisible(cell)), "whatsapp:")
}

// classifyValue returns what a cell looks like.
func classifyValue(cell, country string) Kind {
	cell = trimContact(tabular.CleanCell(cell))
	if kind, _ := parseHash(cell); kind != "" {
		return kind
	}
	if _, ok := contact.NormalizeEmail(cell); ok {
		return Email
	}
	if digits, ok := tabular.ParseWholeNumber(cell); ok {
		cell = digits
	}
	switch {
	case !resemblesPhone(cell):
	case strings.Trim(cell, "0123456789") == "":
		// Without a country, any 10 or 11 digits may be a national number.
		if _, ok := contact.NormalizePhone(cell, country); ok && (country != "" || len(cell) > 9) || country == "" && (len(cell) == 10 || len(cell) == 11) {
			return digitsOnly
		}
	case formattedPhonePattern.MatchString(cell) && !dateOrIPPattern.MatchString(cell):
		return Phone
	}
	return ID
}

var (
	camelCaseBoundary = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	// Headers as lower-case words. They are matched whole, so that phone_type and email_opt_in are not contacts.
	headerPatterns = []struct {
		kind    Kind
		pattern *regexp.Regexp
	}{
		{Email, compileContactHeader(`e ?mails?|mail|(эл |электронная )?почта|емейл|correo|courriel`)},
		{Phone, compileContactHeader(`(tele|cell|mobile)?phones?|mobile|cell|tel|msisdn|telefon(nummer|o)?|teléfono|téléphone|телефона?`)},
		{SHA256, regexp.MustCompile(`^(hash(es)?|md5|sha ?(256|512))( hash(es)?)?$`)},
		{ID, regexp.MustCompile(`^((\pL+ ){0,2}(id|ids|uid|uuid|guid)|(client|customer|user|member|account)(s|id| no| number)?|клиент|(id|ид|код) клиента)$`)},
	}
)

func compileContactHeader(word string) *regexp.Regexp {
	const hash = `hash(ed)?|md5|sha ?(256|512)`
	return regexp.MustCompile(`^((` + hash + `|client|customer|user|contact|mobile|cell|home|work|primary|номер|мобильный) )*(` +
		word + `)( ?(` + hash + `|number|no|address|adresse|\d))*$`)
}

// classifyHeader returns what a column's name says it holds, or "". Any hash is SHA256 here; the values tell which.
func classifyHeader(name string) Kind {
	words := strings.FieldsFunc(strings.ToLower(camelCaseBoundary.ReplaceAllString(contact.RemoveInvisible(name), "$1 $2")), func(r rune) bool {
		return r != '@' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	})
	for _, header := range headerPatterns {
		if header.pattern.MatchString(strings.Join(words, " ")) {
			return header.kind
		}
	}
	return ""
}
