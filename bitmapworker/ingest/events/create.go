package events

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

const typeNames = "text, integer, decimal (4 places), decimal0 to decimal9, float, boolean, date and time"

var (
	defaultTimeType = tabular.Type{Kind: tabular.Time, Scale: 3}
	typesByName     = map[string]tabular.Type{
		"text": {Kind: tabular.Text}, "integer": {Kind: tabular.Integer}, "decimal": {Kind: tabular.Decimal, Scale: 4},
		"float": {Kind: tabular.Float}, "boolean": {Kind: tabular.Bool}, "date": {Kind: tabular.Date, Wide: true}, "time": defaultTimeType,
	}
	decimalTypePattern = regexp.MustCompile(`^decimal(\d)$`)
)

// Create creates an empty source and returns its columns. Each element of columns is "name:type". Unless columns
// declares them, the client column is text and the time column has millisecond precision.
func Create(ctx context.Context, st *clickhouse.Store, source, client, time string, columns []string) ([]sourcetable.Column, error) {
	names := []string{client, time, idColumn}
	defined := []tabular.Column{{Name: client, Type: typesByName["text"]}, {Name: time, Type: defaultTimeType}, {Name: idColumn, Type: typesByName["text"]}}
	givenNames := make([]string, 0, len(columns))
	for _, text := range columns {
		column, err := parseColumn(text)
		if err != nil {
			return nil, err
		}
		if i := slices.Index(names, column.Name); i >= 0 && !slices.Contains(givenNames, column.Name) {
			defined[i] = column
		} else {
			names, defined = append(names, column.Name), append(defined, column)
		}
		givenNames = append(givenNames, column.Name)
	}
	for i := range defined {
		if name := names[i]; strings.TrimSpace(name) == "" || tabular.FindColumn(append(names[:i:i], propertiesColumn), name) >= 0 {
			return nil, fmt.Errorf("a column cannot be named %q: the name is empty or taken", name)
		}
		defined[i].Type.Nullable = i > 1
	}
	if kind := defined[2].Type.Kind; kind != tabular.Text && kind != tabular.Integer {
		return nil, fmt.Errorf("%s must be text or integer", idColumn)
	}
	if kind := defined[1].Type.Kind; kind != tabular.Time && kind != tabular.Date {
		return nil, fmt.Errorf("the time column %q must be a time or a date", time)
	}
	return sourcetable.CreateEmpty(ctx, st, sourcetable.EmptySource{Source: source, Client: client, Time: time, Columns: defined, PropertiesColumn: propertiesColumn})
}

func parseColumn(text string) (tabular.Column, error) {
	colonIndex := strings.LastIndex(text, ":")
	typeName := strings.ToLower(strings.TrimSpace(text[colonIndex+1:]))
	t, isKnown := typesByName[typeName]
	if match := decimalTypePattern.FindStringSubmatch(typeName); match != nil {
		t.Scale, _ = strconv.Atoi(match[1]) // one digit
		t.Kind, isKnown = tabular.Decimal, true
	}
	if colonIndex < 0 || !isKnown {
		return tabular.Column{}, fmt.Errorf("the column %q is not NAME:TYPE; the types are %s", text, typeNames)
	}
	return tabular.Column{Name: strings.TrimSpace(text[:colonIndex]), Type: t}, nil
}
