package tabular

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// currencyNames maps the abbreviations that spreadsheets write beside an amount to their currency. It omits the ISO
// codes that are also words, such as ALL, TOP and TRY.
var currencyNames = func() map[string]string {
	names := map[string]string{
		"р.": "₽", "руб": "₽", "руб.": "₽", "RUB": "₽", "грн": "₴", "грн.": "₴", "UAH": "₴", "USD": "$", "US$": "$", "EUR": "€", "GBP": "£",
		"zł": "PLN", "Kč": "CZK", "Ft": "HUF", "lei": "RON", "лв.": "BGN", "kr.": "kr", "R$": "BRL", "A$": "AUD", "CA$": "CAD",
		"NZ$": "NZD", "HK$": "HKD", "MX$": "MXN", "Rs.": "₹", "INR": "₹", "Rp": "IDR",
	}
	for code := range strings.FieldsSeq("AED AUD BGN BRL BYN CAD CHF CNY CZK DKK HKD HUF IDR JPY KZT MXN NOK NZD PLN RON SEK SGD ZAR kr") {
		names[code] = code
	}
	return names
}()

// cutCurrency removes a currency's symbol or abbreviation from either end of text.
func cutCurrency(text string) (rest, currency string) {
	if r, size := utf8.DecodeRuneInString(text); unicode.Is(unicode.Sc, r) {
		return strings.TrimSpace(text[size:]), text[:size]
	}
	if start := strings.LastIndexAny(text, "0123456789)- ") + 1; start > 0 {
		if currency, found := currencyNames[text[start:]]; found {
			return strings.TrimSpace(text[:start]), currency
		}
	}
	// A letter directly before the digits makes a code, as in USD100.
	if end := strings.IndexAny(text, "0123456789(- "); end > 0 && (text[end] == ' ' || text[end-1] == '$' || text[end-1] == '.') {
		if currency, found := currencyNames[text[:end]]; found {
			return strings.TrimSpace(text[end:]), currency
		}
	}
	if r, size := utf8.DecodeLastRuneInString(text); unicode.Is(unicode.Sc, r) {
		return strings.TrimSpace(text[:len(text)-size]), text[len(text)-size:]
	}
	return text, ""
}
