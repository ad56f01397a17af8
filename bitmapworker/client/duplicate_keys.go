package client

import (
	"bytes"
	"errors"
	"fmt"

	"encoding/json/jsontext"
)

// CheckDuplicateKeys returns an error if an object in a JSON request body has a duplicate key. Postgres validates only
// the rule, not the fields around it. Other syntax errors are left to the caller's decoder.
func CheckDuplicateKeys(text []byte) error {
	err := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowInvalidUTF8(true)).SkipValue()
	if syntaxErr, ok := errors.AsType[*jsontext.SyntacticError](err); ok && errors.Is(err, jsontext.ErrDuplicateName) {
		return fmt.Errorf("the key at %.200q is given twice: put a column's tests in one object, and several sets in an array", syntaxErr.JSONPointer)
	}
	return nil
}
