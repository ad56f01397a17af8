package contact

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/nyaruka/phonenumbers"
)

// maxDigits is the longest number that is read without the library.
const maxDigits = 17

// parsePhoneFast parses common formats many times faster than the library, using the library's metadata. It accepts
// only ASCII digits and punctuation, and only where no prefix but the one that it strips could apply, so that the
// library would give the same result. For other input it returns false.
func parsePhoneFast(text, country string) (string, bool) {
	var buffer [maxDigits]byte
	plus, n := strings.HasPrefix(text, "+"), 0
	if len(text) > 2*maxDigits {
		return "", false
	}
	for _, c := range []byte(strings.TrimPrefix(text, "+")) {
		switch {
		case c-'0' <= 9 && n < maxDigits:
			buffer[n] = c
			n++
		case c != ' ' && c != '-' && c != '(' && c != ')' && c != '.':
			return "", false
		}
	}
	digits, all := string(buffer[:n]), getPlans()
	if plus {
		for length := 1; length <= min(3, n); length++ {
			if getPlan := all.byCode[digits[:length]]; getPlan != nil {
				return digits, getPlan().isNational(digits[length:])
			}
		}
		return "", false
	}

	getPlan := all.byCountry[country]
	if getPlan == nil {
		return "", false
	}
	p := getPlan()
	if p.exitCode.matches(digits) {
		return "", false
	}
	if national, found := strings.CutPrefix(digits, p.code); found {
		return digits, p.isNational(national) && p.nationalPattern.MatchString(national) && !p.nationalPattern.MatchString(digits)
	}
	if national, found := strings.CutPrefix(digits, p.trunk); found && p.trunk != "" {
		return p.code + national, p.isNational(national) && !p.nationalPattern.MatchString(digits) && p.prefixes.matchesExactly(p.trunk, digits)
	}
	return p.code + digits, p.isNational(digits)
}

// numberingPlan is a country's telephone numbering plan.
type numberingPlan struct {
	code            string // 44
	trunk           string // 0, dialled before a national number
	exitCode        prefix // 00, dialled before a country code
	prefixes        prefix // all that may be dialled before a national number
	lengths         []int32
	nationalPattern *regexp.Regexp
	getMainPlan     func() *numberingPlan // of the country that owns the code
}

// isNational reports whether digits are a number of a possible length, with no prefix.
func (p *numberingPlan) isNational(digits string) bool {
	return len(digits) > 3 && digits[0] != '0' && slices.Contains(p.lengths, int32(len(digits))) &&
		!p.prefixes.matches(digits) && (p.getMainPlan == nil || p.getMainPlan().isNational(digits))
}

// A prefix is a pattern for the start of a number. Most are plain digits, which need no regular expression.
type prefix struct {
	literal          string
	pattern          *regexp.Regexp
	hasTransformRule bool // the library rewrites the prefix instead of stripping it
}

func newPrefix(pattern string) prefix {
	if strings.Trim(pattern, "0123456789") == "" {
		return prefix{literal: pattern}
	}
	return prefix{pattern: regexp.MustCompile("^(?:" + pattern + ")")}
}

func (p *prefix) matches(digits string) bool {
	if p.pattern != nil {
		return p.pattern.MatchString(digits)
	}
	return p.literal != "" && strings.HasPrefix(digits, p.literal)
}

// matchesExactly reports whether the library would strip exactly start from digits.
func (p *prefix) matchesExactly(start, digits string) bool {
	if p.pattern != nil {
		return !p.hasTransformRule && p.pattern.FindString(digits) == start
	}
	return p.literal == start
}

type planIndex struct {
	byCountry, byCode map[string]func() *numberingPlan
}

// getPlans compiles each country's patterns when they are first needed.
var getPlans = sync.OnceValue(func() planIndex {
	index := planIndex{map[string]func() *numberingPlan{}, map[string]func() *numberingPlan{}}
	collection, _ := phonenumbers.MetadataCollection() // Without it every number goes to the library.
	for _, country := range collection.GetMetadata() {
		code := strconv.Itoa(int(country.GetCountryCode()))
		isMain := phonenumbers.GetRegionCodeForCountryCode(int(country.GetCountryCode())) == country.GetId()
		getPlan := sync.OnceValue(func() *numberingPlan {
			general := country.GetGeneralDesc()
			p := &numberingPlan{
				code: code, trunk: country.GetNationalPrefix(),
				exitCode: newPrefix(country.GetInternationalPrefix()), prefixes: newPrefix(country.GetNationalPrefixForParsing()),
				nationalPattern: regexp.MustCompile("^(?:" + general.GetNationalNumberPattern() + ")$"),
				lengths: slices.DeleteFunc(slices.Clone(general.GetPossibleLength()), func(length int32) bool {
					return slices.Contains(general.GetPossibleLengthLocalOnly(), length)
				}),
			}
			p.prefixes.hasTransformRule = country.GetNationalPrefixTransformRule() != ""
			if !isMain {
				p.getMainPlan = index.byCode[code]
			}
			return p
		})
		if isMain {
			index.byCode[code] = getPlan
		}
		if country.GetId() != phonenumbers.REGION_CODE_FOR_NON_GEO_ENTITY {
			index.byCountry[country.GetId()] = getPlan
		}
	}
	return index
})
