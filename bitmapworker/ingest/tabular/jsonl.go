package tabular

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// maxNesting bounds the recursion of the JSON validator.
const maxNesting = 1000

// nonFinite maps the non-finite numbers that Python writes to valid JSON.
var (
	nonFinite         = map[string]string{"NaN": "null", "Infinity": `"Infinity"`, "-Infinity": `"-Infinity"`}
	stringOrNonFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)
)

// commentPattern matches a line of JSON Lines that is skipped: a comment or a Markdown code fence.
var commentPattern = regexp.MustCompile("^(#|//|" + codeFence + ")")

// isJSONLines reports whether the first line that is not a comment starts a JSON object.
func isJSONLines(text string) bool {
	for end := detectLineEnd(text); commentPattern.MatchString(text); {
		_, text, _ = strings.Cut(text, end)
		text = strings.TrimSpace(text)
	}
	inside, isObject := strings.CutPrefix(text, "{")
	return isObject && strings.HasPrefix(strings.TrimSpace(inside), `"`)
}

// detectLineEnd returns the last character of each line, given the start of the text.
func detectLineEnd(start string) string {
	if strings.Contains(start, "\r") && !strings.Contains(start, "\n") {
		return "\r"
	}
	return "\n"
}

// jsonLinesFormat is one object a line. Its columns are the keys of all the objects, in order of appearance.
type jsonLinesFormat struct {
	file          *File
	lineEnd       string
	keyPrefixes   []string // "key": for each column
	columnIndexes map[string]int
	hasFractions  [MaxColumns]bool // the columns in which a JSON number has a fraction
}

func (j *jsonLinesFormat) read(out *batcher, digest io.Writer) error {
	text, err := j.file.openText(digest)
	if err != nil {
		return err
	}
	var cells []string
	for text.unread != "" || !text.atEOF {
		object, _, whole := strings.Cut(text.unread, j.lineEnd)
		if !whole && !text.atEOF {
			if err := text.fill(); err != nil {
				return err
			}
			continue
		}
		line := text.line
		if err := text.consume(min(len(object)+1, len(text.unread)), 1); err != nil {
			return err
		}
		if object = strings.TrimSuffix(strings.TrimSpace(object), ","); object == "" || object[0] != '{' && commentPattern.MatchString(object) {
			continue
		}
		if cells, err = j.appendCells(cells[:0], object); err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		}
		if isBlank(cells) {
			continue
		}
		if err := out.add(cells, line, len(object)); err != nil {
			return err
		}
	}
	return nil
}

// appendCells appends an object's values. Numbers keep their digits, and nested values their JSON.
func (j *jsonLinesFormat) appendCells(cells []string, object string) (_ []string, err error) {
	if flat, ok := j.appendFlatCells(cells, object); ok {
		return flat, nil
	}
	if object, err = ReadObject(object); err != nil {
		return nil, err
	}
	cells = append(cells, make([]string, len(j.keyPrefixes))...)
	gjson.Parse(object).ForEach(func(key, value gjson.Result) bool {
		var position int
		if position, err = j.findOrAddColumn(key); err != nil {
			return false
		}
		if position == len(cells) {
			cells = append(cells, "")
		}
		if value.Type == gjson.String {
			cells[position] = value.Str
		} else if value.Type != gjson.Null {
			cells[position] = value.Raw
			j.hasFractions[position] = j.hasFractions[position] || value.Type == gjson.Number && strings.Contains(value.Raw, ".")
		}
		return true
	})
	return cells, err
}

// ReadObject is [ReadJSON] for one object with no space around it.
func ReadObject(text string) (string, error) {
	object, err := ReadJSON(text)
	if !errors.Is(err, errTooDeep) && (err != nil || text[0] != '{') {
		return "", fmt.Errorf("%s is not a whole JSON object, and JSON Lines has one on each line", formatExcerpt(text))
	}
	return object, err
}

var errTooDeep = fmt.Errorf("the object is nested more than %d deep", maxNesting)

// ReadJSON returns one JSON value that is safe to give to gjson, which would read the key after a NaN in its place.
// NaN becomes null, and Infinity a string.
func ReadJSON(text string) (string, error) {
	if len(text) > maxNesting && measureNesting(text) > maxNesting {
		return "", errTooDeep
	}
	if gjson.Valid(text) {
		return text, nil
	}
	if strings.Contains(text, "NaN") || strings.Contains(text, "Infinity") {
		text = stringOrNonFinite.ReplaceAllStringFunc(text, func(match string) string { return cmp.Or(nonFinite[match], match) })
	}
	if !gjson.Valid(text) {
		return "", errors.New("the JSON is malformed or cut short")
	}
	return text, nil
}

// appendFlatCells is the fast path of appendCells, several times faster than gjson. It handles the known keys in order,
// with no escapes or nested values, and returns false for any other line, including an invalid one.
func (j *jsonLinesFormat) appendFlatCells(cells []string, object string) ([]string, bool) {
	rest, ok := strings.CutPrefix(object, "{")
	if !ok || strings.IndexByte(rest, '\\') >= 0 {
		return nil, false
	}
	var n number
	for i, start := range j.keyPrefixes {
		if rest, ok = strings.CutPrefix(strings.TrimPrefix(rest, " "), start); !ok {
			return nil, false
		}
		var cell string
		if rest, ok = strings.CutPrefix(strings.TrimPrefix(rest, " "), `"`); ok {
			end := strings.IndexByte(rest, '"')
			if end < 0 {
				return nil, false
			}
			cell, rest = rest[:end], rest[end+1:]
		} else {
			end := 0
			for end < len(rest) && rest[end] != ',' && rest[end] != '}' {
				end++
			}
			if cell, rest = rest[:end], rest[end:]; cell == "null" {
				cell = ""
			} else if n.parsePlain(cell, '.') {
				j.hasFractions[i] = j.hasFractions[i] || n.scale > 0
			} else if cell != "true" && cell != "false" {
				return nil, false
			}
		}
		if cells = append(cells, cell); rest == "}" {
			return append(cells, make([]string, len(j.keyPrefixes)-i-1)...), true
		}
		if rest, ok = strings.CutPrefix(rest, ","); !ok {
			break
		}
	}
	return nil, false
}

func (j *jsonLinesFormat) findOrAddColumn(key gjson.Result) (int, error) {
	if position, known := j.columnIndexes[key.Str]; known {
		return position, nil
	}
	if j.columnIndexes == nil {
		j.columnIndexes = map[string]int{}
	}
	name := strings.Clone(key.Str)
	j.columnIndexes[name], j.keyPrefixes = len(j.keyPrefixes), append(j.keyPrefixes, key.Raw+":")
	return len(j.keyPrefixes) - 1, j.file.addName(name)
}

func measureNesting(json string) (maxDepth int) {
	depth, inString := 0, false
	for i := 0; i < len(json); i++ {
		switch c := json[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '{' || c == '[':
			depth++
			maxDepth = max(maxDepth, depth)
		case c == '}' || c == ']':
			depth--
		}
	}
	return maxDepth
}
