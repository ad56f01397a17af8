// Package contact normalises phones and e-mail addresses, and spells them as advertising platforms do before
// hashing.
//
// [NormalizePhone] and [NormalizeEmail] give the normal form, which is what is exported. Platforms differ in what they then hash, so no
// single hash serves them all: [NormalizeForPlatform] gives one platform's spelling, and [ListSpellings] all of them. Several normal
// forms can reach the same mailbox or subscriber, and those have the same [Canonicalize] result.
package contact

import (
	"strings"
	"unicode"
)

// Platform is a service that takes hashed contacts.
type Platform string

// The platforms whose spellings are known.
const (
	Google Platform = "google"
	Meta   Platform = "meta"
	Yandex Platform = "yandex"
)

// NormalizeEmail returns an address trimmed, in lower case and without invisible characters, or false if the text is not an address.
func NormalizeEmail(text string) (string, bool) { return parseEmail(cleanEmailCell(text)) }

// cleanEmailCell removes invisible characters, and the quotes and trailing separator of an address copied from a mail client.
func cleanEmailCell(cell string) string {
	cell = strings.TrimRight(strings.TrimSpace(RemoveInvisible(cell)), ";,")
	if last := len(cell) - 1; last > 0 && cell[0] == cell[last] && (cell[0] == '"' || cell[0] == '\'') {
		return cell[1:last]
	}
	return cell
}

func parseEmail(text string) (string, bool) {
	address := strings.ToLower(strings.TrimSpace(text))
	if open := strings.LastIndexByte(address, '<'); open >= 0 && strings.HasSuffix(address, ">") {
		address = address[open+1 : len(address)-1] // Ann Lee <ann@example.com>
	}
	address = strings.TrimPrefix(address, "mailto:")
	user, domain, _ := strings.Cut(address, "@")
	if user == "" || !strings.Contains(domain, ".") || domain[0] == '.' || domain[len(domain)-1] == '.' ||
		strings.Contains(domain, "@") || strings.ContainsFunc(address, isInvalidInEmail) {
		return "", false
	}
	return address, true
}

func isInvalidInEmail(r rune) bool {
	return r <= ' ' || r == ',' || r == ';' || r == '<' || r == '>' || r > unicode.MaxASCII && unicode.IsSpace(r)
}

// NormalizeForPlatform returns what a platform hashes for a contact, given as [NormalizePhone] or [NormalizeEmail] returned it.
func NormalizeForPlatform(platform Platform, contact string) string {
	user, domain, isEmail := strings.Cut(contact, "@")
	switch {
	case platform != Google:
		return contact
	case !isEmail:
		return "+" + contact
	case domain != "gmail.com" && domain != "googlemail.com" || !strings.ContainsAny(user, ".+"):
		return contact
	}
	user, _, _ = strings.Cut(user, "+")
	return strings.ReplaceAll(user, ".", "") + "@" + domain
}
