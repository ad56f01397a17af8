package tabular

import "strings"

// EmailCase selects how upper-case letters are stored in client ids that are e-mail addresses.
type EmailCase string

// The values of EmailCase. The zero value keeps the letters, but is not a decision by the user.
const (
	FoldEmailCase EmailCase = "fold"
	KeepEmailCase EmailCase = "keep"
)

// EmailPattern is the LIKE pattern of the ids that count as e-mail addresses.
const EmailPattern = "_%@_%._%"

// isEmail reports whether id, which is not empty, matches EmailPattern.
func isEmail(id string) bool {
	_, domain, _ := strings.Cut(id[1:], "@")
	return len(domain) > 2 && strings.Contains(domain[1:len(domain)-1], ".")
}

// FoldEmail returns id in lower case if it is an e-mail address, and otherwise unchanged.
func FoldEmail(id string) string {
	if id != "" && isEmail(id) {
		return strings.ToLower(id)
	}
	return id
}

// An emailProfile records the e-mail addresses in the client column.
type emailProfile struct {
	hasEmails bool
	upperCase sampleCell
}

func (p *emailProfile) add(id string, line int) {
	if p.upperCase.isSet() || !isEmail(id) {
		return
	}
	if p.hasEmails = true; strings.ToLower(id) != id {
		p.upperCase.recordFirst(line, id)
	}
}

func (s *Schema) applyEmailCase(column *Column, p *emailProfile) {
	s.HasEmailIDs, s.HasUpperCaseEmailIDs = p.hasEmails, p.upperCase.isSet()
	switch {
	case !p.upperCase.isSet():
	case s.hints.EmailCase == FoldEmailCase:
		column.foldsEmails = true
		s.addNotef("%s and the other e-mail addresses are stored in lower case", s.formatCell(column.Name, p.upperCase))
	case s.hints.EmailCase == "":
		s.addNotef("%s has upper-case letters, and ids are case-sensitive: --email-case fold stores e-mail addresses in lower case",
			s.formatCell(column.Name, p.upperCase))
	}
}
