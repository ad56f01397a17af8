package exec

import (
	"context"
	"math"
	"math/big"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// NewComparison returns the clients whose measures satisfy every one of bounds.
// It reports false if a sum or a product could overflow an int64 on these segments.
func NewComparison(measures []*Measure, bounds []plan.Bound) (_ Operator, ok bool) {
	c := &comparison{measures: measures}
	for _, bound := range bounds {
		total, compiled := new(big.Int), compiledBound{}
		for _, product := range bound.Sum {
			magnitude, weight := new(big.Int).Abs(product.Weight), product.Weight.Int64()
			if !magnitude.IsInt64() {
				return nil, false
			}
			for _, index := range product.Measures {
				magnitude.Mul(magnitude, measures[index].FindMagnitudeBound())
				weight *= measures[index].getSign()
			}
			total.Add(total, magnitude)
			compiled.products = append(compiled.products, compiledProduct{weight, product.Measures})
		}
		if total.Cmp(big.NewInt(math.MaxInt64)) >= 0 {
			return nil, false
		}
		low, high := bound.Min, bound.Max
		if bound.IsPlain() && compiled.products[0].weight < 0 {
			low, high = negate(high), negate(low)
		}
		compiled.ranges = NewRanges(low, high, bound.Outside)
		c.bounds = append(c.bounds, compiled)
	}
	return c, true
}

func negate(value *big.Int) *big.Int {
	if value == nil {
		return nil
	}
	return new(big.Int).Neg(value)
}

// NewRanges returns the part of [AllValues] from low to high, or with isOutside the rest of it. A nil end is open.
func NewRanges(low, high *big.Int, isOutside bool) []Range {
	lowest, highest := big.NewInt(AllValues.Low), big.NewInt(AllValues.High)
	if low == nil || low.Cmp(lowest) < 0 {
		low = lowest
	}
	if high == nil || high.Cmp(highest) > 0 {
		high = highest
	}
	var ranges []Range
	switch isEmpty := low.Cmp(high) > 0; {
	case isEmpty && isOutside:
		ranges = append(ranges, AllValues)
	case isOutside:
		if low.Int64() > AllValues.Low {
			ranges = append(ranges, Range{AllValues.Low, low.Int64() - 1})
		}
		if high.Int64() < AllValues.High {
			ranges = append(ranges, Range{high.Int64() + 1, AllValues.High})
		}
	case !isEmpty:
		ranges = append(ranges, Range{low.Int64(), high.Int64()})
	}
	return ranges
}

type comparison struct {
	leaf
	measures []*Measure
	bounds   []compiledBound
}

// compiledBound is a [plan.Bound] on accumulated values. With one product, ranges apply to its measure directly.
type compiledBound struct {
	products []compiledProduct
	ranges   []Range
}

type compiledProduct struct {
	weight         int64
	measureIndexes []int
}

func (c *comparison) String() string {
	descriptions := make([]string, len(c.measures))
	for i, measure := range c.measures {
		descriptions[i] = measure.String()
	}
	return "compare " + strings.Join(descriptions, ", ")
}

func (c *comparison) prepare(ctx context.Context, x *Execution) error {
	for _, measure := range c.measures {
		if err := measure.prepare(ctx, x); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) filter(w *worker, block int, selection *bitset.Block) {
	// Each measure is evaluated when the first bound needs it.
	values, scratch := make([]blockValues, len(c.measures)), make([]*accumulator, len(c.measures))
	defer func() {
		for _, accumulator := range scratch {
			if accumulator != nil {
				w.releaseAccumulator(accumulator)
			}
		}
	}()
	for _, bound := range c.bounds {
		isPlain := len(bound.products) == 1
		for _, product := range bound.products {
			for _, i := range product.measureIndexes {
				if scratch[i] == nil {
					scratch[i] = w.acquireAccumulator()
					values[i] = c.measures[i].evaluate(w, block, selection, scratch[i])
				}
				if !isPlain {
					if values[i] = (blockValues{wide: values[i].toWide(scratch[i])}); c.measures[i].isExtreme() {
						values[i].keepInRanges(w, selection, []Range{AllValues})
					}
				}
			}
		}
		if isPlain {
			values[bound.products[0].measureIndexes[0]].keepInRanges(w, selection, bound.ranges)
		} else {
			bound.keepWeightedSums(w, values, selection)
		}
		if selection.IsEmpty() {
			return
		}
	}
}

// keepWeightedSums clears the bits of selection for which the sum of the bound's products is in none of its ranges.
func (b *compiledBound) keepWeightedSums(w *worker, values []blockValues, selection *bitset.Block) {
	matches := w.acquireBlock()
	defer w.releaseBlock(matches)
	*matches = bitset.Block{}
	sums := &w.batch.widened
	for start := 0; start < bitset.BlockSize; start += batchSize {
		clear(sums[:])
		for _, product := range b.products {
			first := (*[batchSize]int64)(values[product.measureIndexes[0]].wide[start:])
			if len(product.measureIndexes) == 1 {
				for i := range sums {
					sums[i] += product.weight * first[i]
				}
				continue
			}
			second := (*[batchSize]int64)(values[product.measureIndexes[1]].wide[start:])
			for i := range sums {
				sums[i] += product.weight * first[i] * second[i]
			}
		}
		for _, r := range b.ranges {
			matchRange(matches[start/64:], reinterpret[uint64](sums[:]), uint64(r.Low), uint64(r.High-r.Low))
		}
	}
	selection.And(matches)
}
