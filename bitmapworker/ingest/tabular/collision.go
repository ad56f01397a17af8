package tabular

import "strings"

// maxTrackedNumbers bounds a collisionDetector. A column with more distinct fractions holds amounts, not codes.
const maxTrackedNumbers = 4096

// A collisionDetector finds two cells that differ only in the trailing zeros of a fraction, such as the versions 2.1
// and 2.10, and so become one number.
type collisionDetector struct {
	cells         map[uint64]string // by units and scale, without trailing zeros
	isDone        bool
	earlierCell   string
	collidingCell sampleCell
}

func (d *collisionDetector) add(n *number, line int, cell string) {
	const scaleBits, maxDigits = 5, 17 // 10^maxDigits << scaleBits fits in 64 bits, with a bit for the sign.
	if len(n.plain) != len(cell) || n.integerDigits+n.scale > maxDigits {
		return
	}
	units, scale := n.units, uint64(n.scale)
	for scale > 0 && units%10 == 0 {
		units, scale = units/10, scale-1
	}
	key := (units<<scaleBits|scale)<<1 | uint64(boolToByte(n.isNegative))
	switch earlier, found := d.cells[key]; {
	case !found:
		d.cells[key] = strings.Clone(cell)
		d.isDone = len(d.cells) == maxTrackedNumbers
	case earlier != cell:
		d.earlierCell, d.isDone = earlier, true
		d.collidingCell.recordFirst(line, cell)
	}
}
