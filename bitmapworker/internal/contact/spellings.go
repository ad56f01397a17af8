package contact

import "strings"

// Canonicalize returns a text that is equal for all contacts that reach the same mailbox or subscriber. contact is a
// result of [NormalizePhone] or [NormalizeEmail].
func Canonicalize(contact string) string {
	if !strings.Contains(contact, "@") {
		if alias := getPhoneAlias(contact); alias != "" && len(alias) < len(contact) {
			return alias
		}
		return contact
	}
	address := NormalizeForPlatform(Google, contact)
	if user, found := strings.CutSuffix(address, "@googlemail.com"); found {
		return user + "@gmail.com"
	}
	return address
}

// ListSpellings appends the distinct texts that any platform would hash for a contact or for its alias. contact is a
// result of [NormalizePhone] or [NormalizeEmail], and is the first text appended.
func ListSpellings(to []string, contact string) []string {
	to = append(to, contact)
	if google := NormalizeForPlatform(Google, contact); google != contact {
		to = append(to, google)
	}
	if strings.HasSuffix(contact, "@googlemail.com") {
		return append(to, Canonicalize(contact))
	}
	if alias := getPhoneAlias(contact); alias != "" && !strings.Contains(contact, "@") {
		return append(to, alias, NormalizeForPlatform(Google, alias))
	}
	return to
}

// AppendEmailSpellings appends the [ListSpellings] of the address in a source's cell, or nothing if cell has no address.
// It includes the spellings that keep the cell's invisible characters and quotes, because a list may hold hashes that were
// computed after only trimming and lower-casing the same cell.
func AppendEmailSpellings(to []string, cell string) []string {
	cleaned := cleanEmailCell(cell)
	address, ok := parseEmail(cleaned)
	if !ok {
		return to
	}
	to = ListSpellings(to, address)
	if cleaned == cell {
		return to
	}
	if unstripped, ok := parseEmail(cell); ok && unstripped != address {
		to = ListSpellings(to, unstripped)
	}
	return to
}
