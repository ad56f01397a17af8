package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster-engine/muster/bitmapworker/client"
)

// dayFlag is the flag of a command that computes a rule.
type dayFlag struct {
	AsOf time.Time `format:"2006-01-02" placeholder:"DATE" help:"Evaluate as if this day were today, ignoring later rows."`
}

func (f dayFlag) getDate() pgtype.Date { return pgtype.Date{Time: f.AsOf, Valid: !f.AsOf.IsZero()} }

// ruleArgs are the arguments of a command that takes a rule.
type ruleArgs struct {
	Rule string `arg:"" help:"A JSON file, - for standard input, or the JSON itself."`
	dayFlag
}

func (a *ruleArgs) readRequest() (client.Request, error) {
	rule, err := readRule(a.Rule)
	return client.Request{Rule: rule, AsOf: a.getDate()}, err
}

// readRule reads a rule from a file, from standard input or from argument itself, and checks only that it is JSON. Postgres
// checks the rest, including duplicate keys, so pass the result as text.
func readRule(argument string) (json.RawMessage, error) {
	// Postgres enforces the exact limit of 2 MiB. This one allows for white space.
	const maxBytes = 16 << 20
	var input io.Reader = os.Stdin
	name := "the rule"
	if strings.HasPrefix(strings.TrimSpace(argument), "{") {
		input = strings.NewReader(argument)
	} else if argument != "-" {
		file, err := os.Open(argument)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input, name = file, argument
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(input, unicode.BOMOverride(transform.Nop)), maxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", name, err)
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s is larger than 2 MiB", name)
	}
	var rule json.RawMessage
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, &rule)); ok {
		return nil, fmt.Errorf("%s is not JSON: line %d: %w", name, 1+strings.Count(string(text[:syntax.Offset]), "\n"), syntax)
	}
	return rule, nil
}
