package tabular

import (
	"math/big"
	"slices"
	"strconv"
	"time"
	"uuid"

	"github.com/parquet-go/parquet-go"
	schema "github.com/parquet-go/parquet-go/format"
	"github.com/shopspring/decimal"
)

// A leaf is a leaf column of a Parquet schema, with the function that formats its values.
type leaf struct {
	appendText func(text []byte, value parquet.Value) []byte
	isText     bool
	isRepeated bool
	chunkIndex int   // among a row group's column chunks
	mapValue   *leaf // set if this leaf holds the keys of a map

	rawKind         Kind // Integer, Decimal or Time if each value is a scaled int64, else Empty
	scale           int  // a raw value is in units of 10^-scale
	isAdjustedToUTC bool // the timestamps are instants, not local times
	readsRaw        bool // the current pass returns raw values
}

func newLeaf(t parquet.Type) leaf {
	var logical schema.LogicalTypeValue
	if t.LogicalType() != nil {
		logical = t.LogicalType().Value
	}
	switch logical := logical.(type) {
	case *schema.DecimalType:
		l := leaf{appendText: func(text []byte, v parquet.Value) []byte { return appendDecimal(text, v, logical.Scale) }}
		if logical.Precision <= decimal64Digits && logical.Scale >= 0 && logical.Scale <= logical.Precision {
			l.rawKind, l.scale = Decimal, int(logical.Scale)
		}
		return l
	case *schema.DateType:
		return leaf{appendText: func(text []byte, v parquet.Value) []byte {
			return time.Unix(int64(v.Int32())*86400, 0).UTC().AppendFormat(text, time.DateOnly)
		}}
	case *schema.TimestampType:
		perSecond := int64(time.Second / logical.Unit.Value.Duration())
		scale := slices.Index(powersOfTen[:], uint64(perSecond))
		return leaf{rawKind: Time, scale: scale, isAdjustedToUTC: logical.IsAdjustedToUTC, appendText: func(text []byte, v parquet.Value) []byte {
			t := time.Unix(v.Int64()/perSecond, v.Int64()%perSecond*(1e9/perSecond))
			if text = t.UTC().AppendFormat(text, time.RFC3339Nano); !logical.IsAdjustedToUTC {
				text = text[:len(text)-len("Z")]
			}
			return text
		}}
	case *schema.UUIDType:
		return leaf{isText: true, appendText: func(text []byte, v parquet.Value) []byte {
			return append(text, uuid.UUID(v.ByteArray()).String()...)
		}}
	case *schema.IntType:
		if !logical.IsSigned {
			return leaf{appendText: func(text []byte, v parquet.Value) []byte {
				return strconv.AppendUint(text, v.Uint64()&(1<<uint(logical.BitWidth)-1), 10)
			}}
		}
	}
	if t.Kind() == parquet.Int32 || t.Kind() == parquet.Int64 {
		return leaf{rawKind: Integer, appendText: appendPhysical}
	}
	return leaf{appendText: appendPhysical, isText: t.Kind() == parquet.ByteArray || t.Kind() == parquet.FixedLenByteArray}
}

func appendPhysical(text []byte, v parquet.Value) []byte {
	switch v.Kind() {
	case parquet.Boolean:
		return strconv.AppendBool(text, v.Boolean())
	case parquet.Int32:
		return strconv.AppendInt(text, int64(v.Int32()), 10)
	case parquet.Int64:
		return strconv.AppendInt(text, v.Int64(), 10)
	case parquet.Float:
		return strconv.AppendFloat(text, float64(v.Float()), 'f', -1, 32)
	case parquet.Double: // The shortest representation that round-trips is the original decimal.
		return strconv.AppendFloat(text, v.Double(), 'f', -1, 64)
	case parquet.Int96: // Spark's time: nanoseconds of the day, then the Julian day.
		const julian1970 = 2440588
		parts := v.Int96()
		t := time.Unix((int64(parts[2])-julian1970)*86400, int64(parts[1])<<32|int64(parts[0]))
		return t.UTC().AppendFormat(text, time.RFC3339Nano)
	default:
		return append(text, v.ByteArray()...)
	}
}

func appendDecimal(text []byte, v parquet.Value, scale int32) []byte {
	var units int64
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 || len(v.ByteArray()) <= 8 {
		units = decodeInt64(&v)
	} else {
		raw := v.ByteArray()
		long := new(big.Int).SetBytes(raw)
		if raw[0] >= 0x80 {
			long.Sub(long, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
		}
		if !long.IsInt64() {
			return append(text, decimal.NewFromBigInt(long, -scale).StringFixed(scale)...)
		}
		units = long.Int64()
	}
	if scale <= 0 || scale > uint64Digits {
		return append(text, decimal.New(units, -scale).StringFixed(scale)...)
	}
	size := uint64(units)
	if units < 0 {
		text, size = append(text, '-'), -size
	}
	text = strconv.AppendUint(text, size/powersOfTen[scale], 10)
	pointIndex := len(text)
	text = strconv.AppendUint(text, powersOfTen[scale]+size%powersOfTen[scale], 10)
	text[pointIndex] = '.' // In place of the 1 that kept the fraction's leading zeros.
	return text
}
