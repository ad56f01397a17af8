package events

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
)

const (
	// An object is flattened into keys such as "page.url" while its own key is shorter than maxKeyPrefixBytes.
	// Otherwise it is stored as JSON.
	maxKeyPrefixBytes = 100
	// maxCachedKeys bounds parser.columnIndexes.
	maxCachedKeys = 4096
)

// A parser turns events into rows, one at a time.
type parser struct {
	*rowBatch
	columnIndexes map[string]int

	// The state of the current event:
	values          []gjson.Result // by column
	propertyObjects []gjson.Result // its "properties"
	propertyPairs   []string       // alternating keys and values for the properties column
	err             error
}

// parseEvents converts events to rows, and records each invalid event as a rejection. It fails only if the rows exceed
// limit bytes, which a wide table can cause.
func parseEvents(l *layout, events []event, received time.Time, limit int64) (*rowBatch, error) {
	p := parser{rowBatch: newRowBatch(l, events), columnIndexes: map[string]int{}, values: make([]gjson.Result, len(l.columns))}
	now := formatUnixMillis(received)
	for i, e := range events {
		if err := p.parseEvent(e, now); err != nil {
			p.rejected = append(p.rejected, Rejection{Index: i, Line: e.line, Reason: err.Error(), client: p.extractClientID(e), text: e.text})
		}
		if (i%64 == 0 || len(e.text) > 4<<10) && p.size() > limit {
			return nil, errOverBudget
		}
	}
	return p.rowBatch, nil
}

func formatUnixMillis(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }

func (p *parser) parseEvent(e event, now string) error {
	clear(p.values)
	p.propertyPairs, p.propertyObjects, p.err = p.propertyPairs[:0], p.propertyObjects[:0], nil
	if len(e.text) > MaxEventBytes {
		return fmt.Errorf("the event is larger than %d MiB", MaxEventBytes>>20)
	}
	object, err := tabular.ReadObject(e.text)
	if err != nil {
		return err
	}
	gjson.Parse(object).ForEach(p.parseField)
	for _, properties := range p.propertyObjects {
		p.parseProperties(properties)
	}
	if !utf8.ValidString(e.text) {
		return errors.New("the event is not in UTF-8")
	} else if p.err != nil {
		return p.err
	}

	l := p.layout
	var k eventKey
	for i := range l.columns {
		c, vector, cell := &l.columns[i], &p.columns[i].Vector, getText(&p.values[i])
		switch {
		case i == l.clientIndex && cell == "":
			err = errors.New("it is missing, and an event must have a client")
		case i == l.clientIndex:
			k.client, err = p.appendClientID(vector, c, &p.values[i])
		case i == l.idIndex && cell != "":
			k.id, err = appendID(vector, c, &p.values[i])
		case i == l.idIndex && e.origin != nil && c.Kind == tabular.Text:
			k.id, err = vector.AppendID(&c.Type, e.origin.id)
		case i == l.timeIndex:
			err = p.appendTime(vector, cell, e, now)
		default:
			err = vector.Append(&c.Type, cell, l.zone)
		}
		if err != nil {
			p.rollBackRow()
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	p.commitRow(k, p.propertyPairs)
	return nil
}

// parseField assigns a top-level field to its column or, if it has none, to the properties column.
func (p *parser) parseField(name, value gjson.Result) bool {
	switch i := p.findColumn(name.Str); {
	case value.Type == gjson.Null:
	case i != noColumn:
		if first := &p.values[i]; first.Exists() && getText(first) != getText(&value) {
			p.err = fmt.Errorf("%s: the event gives it two values", p.layout.names[i])
		}
		p.values[i] = value
	case value.IsObject() && strings.EqualFold(name.Str, propertiesColumn):
		p.propertyObjects = append(p.propertyObjects, value)
	default:
		p.addProperty(name.Str, value)
	}
	return true
}

// parseProperties adds the fields of a "properties" object to the properties column. They precede the top-level fields,
// because a rule reads the first of two equal keys. They also fill columns that are still unset, except event_id, which
// as a property usually identifies something else, such as a concert.
func (p *parser) parseProperties(properties gjson.Result) {
	topLevelCount := len(p.propertyPairs)
	properties.ForEach(func(name, value gjson.Result) bool {
		if i := p.findColumn(name.Str); i != noColumn && i != p.layout.idIndex && !p.values[i].Exists() {
			p.values[i] = value
		}
		p.addProperty(name.Str, value)
		return true
	})
	p.propertyPairs = append(p.propertyPairs, p.propertyPairs[:topLevelCount]...)
	p.propertyPairs = p.propertyPairs[:copy(p.propertyPairs, p.propertyPairs[topLevelCount:])]
}

// addProperty adds a value to the properties column, flattening objects. A nested value also fills the column named by
// its dotted path, which is how a Parquet load names the fields of a struct.
func (p *parser) addProperty(name string, value gjson.Result) {
	switch {
	case value.Type == gjson.Null:
	case value.IsObject() && len(name) < maxKeyPrefixBytes:
		value.ForEach(func(inner, value gjson.Result) bool {
			path := name + "." + inner.Str
			if i := p.findColumn(path); i != noColumn && !p.values[i].Exists() {
				p.values[i] = value
			}
			p.addProperty(path, value)
			return true
		})
	default:
		p.propertyPairs = append(p.propertyPairs, name, getText(&value))
	}
}

func (p *parser) findColumn(name string) int {
	i, isKnown := p.columnIndexes[name]
	if !isKnown {
		if i = p.layout.findColumn(name); len(p.columnIndexes) < maxCachedKeys {
			p.columnIndexes[name] = i
		}
	}
	return i
}

// getText returns a string's content, a number's digits or a nested value's JSON.
func getText(value *gjson.Result) string {
	switch value.Type {
	case gjson.String:
		return value.Str
	case gjson.Null:
		return ""
	}
	return value.Raw
}

func parseID(value *gjson.Result) (string, error) {
	if value.Type == gjson.String {
		return value.Str, nil
	}
	if digits, ok := tabular.ParseWholeNumber(value.Raw); ok {
		return digits, nil
	}
	return "", errors.New("an id must be a string or a whole number")
}

func appendID(vector *tabular.Vector, c *column, value *gjson.Result) (string, error) {
	id, err := parseID(value)
	if err != nil {
		return "", err
	}
	return vector.AppendID(&c.Type, id)
}

// parseClientID is parseID, with e-mail addresses in lower case if the source's loads fold them.
func (p *parser) parseClientID(value *gjson.Result) (string, error) {
	id, err := parseID(value)
	if p.layout.emailCase == tabular.FoldEmailCase {
		id = tabular.FoldEmail(id)
	}
	return id, err
}

func (p *parser) appendClientID(vector *tabular.Vector, c *column, value *gjson.Result) (string, error) {
	id, err := p.parseClientID(value)
	if err := cmp.Or(err, dictionary.CheckIDLength(len(id))); err != nil {
		return "", err
	}
	return vector.AppendID(&c.Type, id)
}

func (p *parser) appendTime(vector *tabular.Vector, cell string, e event, now string) error {
	if cell == "" && e.origin != nil {
		cell = formatUnixMillis(e.origin.time)
	}
	err := vector.Append(&p.layout.columns[p.layout.timeIndex].Type, cmp.Or(cell, now), p.layout.zone)
	if err == nil && vector.Nulls[len(vector.Nulls)-1] == 1 {
		return fmt.Errorf("%.20q is not a date or a time", cell)
	}
	return err
}

// extractClientID returns the client id of the event that was just rejected, or "" if it has none. Erasure finds
// rejected events by it.
func (p *parser) extractClientID(e event) string {
	value := p.values[p.layout.clientIndex]
	if !value.Exists() {
		value = gjson.Get(e.text, gjson.Escape(p.layout.client))
	}
	id, _ := p.parseClientID(&value)
	return id
}
