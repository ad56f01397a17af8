package tabular

import (
	"math"
	"strconv"
	"strings"
)

// Floating-point arithmetic turns amounts into 0.30000000000000004, or zero into 4.440892e-16. One such cell would give
// its column a scale too large to index, and make 0.1 + 0.2 exceed 0.3.
const (
	// maxExactScale is the largest scale at which a number is never rounded.
	maxExactScale = 6
	moneyScale    = 4
	floatDigits   = 17
)

// roundFloatError rounds n, whose scale exceeds maxExactScale, to moneyScale if the difference is within floating-point
// error. It reports whether it did.
func (n *number) roundFloatError() bool {
	text := strings.Replace(n.plain, ",", ".", 1)
	significant := strings.Replace(strings.TrimLeft(text, "-0."), ".", "", 1)
	if len(significant) > floatDigits || strings.HasSuffix(text, "0") {
		return false
	}
	value, _ := strconv.ParseFloat(text, 64) // Digits always parse, and these are too few to be out of range.
	unit := float64(powersOfTen[moneyScale])
	rounded := math.Round(value*unit) / unit
	if math.Abs(value-rounded) > 1e-11+1e-15*math.Abs(value) || n.integerDigits > 9 {
		return false
	}
	return n.parsePlain(strconv.FormatFloat(rounded, 'f', -1, 64), '.')
}

// A floatErrorDetector determines whether every digit of a column beyond maxExactScale is floating-point error.
type floatErrorDetector struct {
	first            sampleCell
	hasExactFraction bool // some number has significant digits beyond maxExactScale
	hasNonZero       bool
	scale            int // once rounded
}

func (e *floatErrorDetector) add(n number, line int, cell string) {
	if n.scale > maxExactScale {
		if e.hasExactFraction = e.hasExactFraction || !n.roundFloatError(); e.hasExactFraction {
			return
		}
		e.first.recordFirst(line, cell)
	}
	e.scale, e.hasNonZero = max(e.scale, n.scale), e.hasNonZero || n.units != 0
}

func (e *floatErrorDetector) isDetected() bool {
	return e.first.isSet() && !e.hasExactFraction && e.hasNonZero
}
