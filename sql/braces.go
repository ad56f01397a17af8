package sql

import (
	"io/fs"
	"regexp"
	"strings"
)

// literalBracesFS lets SQL files contain text such as '{{1,2},{3,4}}'. Tern reads
// every file as a Go template; through this file system "{{" opens an action
// only before "template" or "install_snapshot".
type literalBracesFS struct{ fs.FS }

func (f literalBracesFS) ReadFile(name string) ([]byte, error) {
	text, err := fs.ReadFile(f.FS, name)
	if err != nil {
		return nil, err
	}
	opening := regexp.MustCompile(`\{\{+(-?\s*(template|install_snapshot)\s+")?`)
	return opening.ReplaceAllFunc(text, func(match []byte) []byte {
		if isAction := strings.HasSuffix(string(match), `"`); isAction {
			return match
		}
		return []byte(`{{"` + string(match) + `"}}`)
	}), nil
}
