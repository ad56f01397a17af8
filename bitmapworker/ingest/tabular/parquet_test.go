package tabular

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type payment struct {
	ID     int64   `parquet:"id"`
	At     int64   `parquet:"at,timestamp(microsecond)"`
	Amount int64   `parquet:"amount,decimal(2:18)"`
	Fee    [4]byte `parquet:"fee,decimal(3:9)"`
	Units  *int32  `parquet:"units,optional"`
	Price  float64 `parquet:"price"`
	City   string  `parquet:"city,dict"`
}

// Raw values have their own code path, which must produce the same bytes as the same values in text.
func TestParquet_EncodesLikeCSV(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, tick := range []int64{1, 1000, 1_000_000} {
		var rows []payment
		var csv strings.Builder
		csv.WriteString("id,at,amount,fee,units,price,city\n")
		for i := range 20_000 {
			row := payment{
				ID: int64(random.Uint64()), At: (random.Int64N(2e15) - 1e14) / 1e6 * 1e6, Amount: random.Int64N(2e6) - 1e6,
				Fee: [4]byte{0xff, 0xff, 0xff, byte(i)}, Price: float64(i%1000) / 100, City: "Kazan",
			}
			units := ""
			if i == 15_000 {
				row.At += tick
				row.Units, units = new(int32(-5)), "-5"
			}
			rows = append(rows, row)
			fmt.Fprintf(&csv, "%d,%s,%s,%s,%s,%v,Kazan\n", row.ID, time.UnixMicro(row.At).UTC().Format(time.RFC3339Nano),
				decimal.New(row.Amount, -2).StringFixed(2), decimal.New(int64(i%256-256), -3).StringFixed(3), units, row.Price)
		}
		var content bytes.Buffer
		require.NoError(t, parquet.Write(&content, rows, parquet.MaxRowsPerRowGroup(12_000)))
		expected := encodeContent(t, csv.String(), Hints{Time: "at"})
		assert.True(t, expected == encodeContent(t, content.String(), Hints{Time: "at"}), "tick %d", tick)
		assert.True(t, expected == encodeContent(t, gzipText(content.String()), Hints{Time: "at"}), "gzipped, tick %d", tick)
	}
}

func TestParquet_ErrorNamesRow(t *testing.T) {
	var content bytes.Buffer
	excluded := time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC).UnixMicro()
	require.NoError(t, parquet.Write(&content, []payment{{}, {}, {At: excluded}}))
	_, err := inferFile(t, writeTempFile(t, content.String()), Hints{Time: "at"})
	assert.ErrorContains(t, err, `row 3, column "at": "9999-12-31T00:00:00Z"`)
}

func TestParquet_FloatUsesDecimalPoint(t *testing.T) {
	var content bytes.Buffer
	require.NoError(t, parquet.Write(&content, []payment{{Price: 1.234}}))
	assert.Equal(t, encodeContent(t, content.String(), Hints{}), encodeContent(t, content.String(), Hints{Decimal: "comma"}))
}

func TestParquet_MapIsOneColumn(t *testing.T) {
	type record struct {
		ID    int64              `parquet:"id"`
		Props map[string]*string `parquet:"props"`
		Tags  []string           `parquet:"tags,list"`
	}
	var content bytes.Buffer
	require.NoError(t, parquet.Write(&content, []record{{ID: 1, Props: map[string]*string{"a": nil, "b": new(`"`)}}, {ID: 2, Tags: []string{"x"}}}))
	assert.Contains(t, encodeContent(t, content.String(), Hints{}), "props "+MapType)
	asText := Hints{Text: []string{"props"}}
	assert.Equal(t, encodeContent(t, `{"id":1,"props":{"b":"\""}}`+"\n"+`{"id":2,"tags":["x"]}`, asText), encodeContent(t, content.String(), asText))
}
