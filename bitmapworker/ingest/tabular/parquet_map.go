package tabular

import (
	"encoding/binary"
	"encoding/json/jsontext"
	"errors"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/tidwall/gjson"
	"golang.org/x/text/unicode/norm"
)

// MapType is the ClickHouse type of a column of kind [Map].
const MapType = "Map(String, String)"

// isMapEntry reports whether two consecutive leaves are the keys and the scalar values of a map that is in no list.
func isMapEntry(key, value parquet.LeafColumn) bool {
	last := len(key.Path) - 1
	return last >= 2 && key.MaxRepetitionLevel == 1 && value.MaxRepetitionLevel == 1 && key.Path[last] == "key" &&
		slices.Contains([]string{"key_value", "map"}, key.Path[last-1]) && slices.Equal(value.Path, append(key.Path[:last:last], "value"))
}

// declaresMap reports whether the cells of a column are the JSON objects of a Parquet map.
func (f *File) declaresMap(column int) bool {
	p, ok := f.format.(*parquetFormat)
	return ok && p.leaves[column].mapValue != nil
}

// appendMap appends the entries of one row as a JSON object, without those whose value is null.
func (r *leafReader) appendMap(text []byte) ([]byte, error) {
	var keys []string
	if err := r.readRow(func(key parquet.Value) { keys = append(keys, r.formatValue(key)) }); err != nil {
		return nil, err
	}
	separator, index := byte('{'), 0
	err := r.valueReader.readRow(func(value parquet.Value) {
		if index < len(keys) && !value.IsNull() { // AppendQuote fails only on invalid UTF-8, which it replaces.
			text, _ = jsontext.AppendQuote(append(text, separator), keys[index])
			text, _ = jsontext.AppendQuote(append(text, ':'), r.valueReader.formatValue(value))
			separator = ','
		}
		index++
	})
	if err == nil && index != len(keys) {
		err = errors.New("a map has different numbers of keys and values")
	}
	if separator == ',' {
		text = append(text, '}')
	}
	return text, err
}

func (r *leafReader) formatValue(value parquet.Value) string {
	if value.IsNull() {
		return ""
	}
	return string(r.appendText(nil, value))
}

// appendMaps adds a map for each cell, which is a JSON object or empty.
func (v *Vector) appendMaps(cells []string) {
	var entryCount uint64
	if len(v.Offsets) > 0 {
		entryCount = binary.LittleEndian.Uint64(v.Offsets[len(v.Offsets)-8:])
	}
	for _, cell := range cells {
		gjson.Parse(cell).ForEach(func(key, value gjson.Result) bool {
			v.Keys, v.Values = AppendText(v.Keys, norm.NFC.String(key.Str)), AppendText(v.Values, norm.NFC.String(value.Str))
			entryCount++
			return true
		})
		v.Offsets = binary.LittleEndian.AppendUint64(v.Offsets, entryCount)
	}
}
