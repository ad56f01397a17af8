package exec

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/shopspring/decimal"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// NewRank returns the clients with the highest or lowest score, and those that tie with the last of them. The score is
// the first of measures, divided by the second if there are two. Only clients that have a row and a value are ranked.
// It reports false if a score could be too large to compare exactly on these segments.
func NewRank(measures []*Measure, rank plan.Rank) (_ Operator, ok bool) {
	// The quotient of two exact float64 rises with the exact quotient, which the histogram relies on.
	maxBits := 63
	if len(measures) == 2 {
		maxBits = 53
	}
	return &ranking{measures: measures, rank: rank, present: NewPresence(measures[0].Rows)}, measures[0].FindMagnitudeBound().BitLen() <= maxBits
}

type ranking struct {
	leaf
	measures []*Measure
	rank     plan.Rank
	present  Operator
	members  bitset.Dense
}

// score is a fraction with a positive denominator, negated if need be so that higher ranks first.
type score struct {
	numerator, denominator int64
	client                 uint32
}

// bucketBits is the number of leading bits of a score's float32 that choose its bucket of the histogram.
const bucketBits = 16

func (s score) getBucket() uint32 {
	encoded := math.Float32bits(float32(float64(s.numerator) / float64(s.denominator)))
	return (encoded ^ (uint32(int32(encoded)>>31) | 1<<31)) >> (32 - bucketBits)
}

func compareScores(a, b score) int {
	if a.denominator == b.denominator {
		return cmp.Compare(a.numerator, b.numerator)
	}
	leftHigh, leftLow := multiplySigned(a.numerator, b.denominator)
	rightHigh, rightLow := multiplySigned(b.numerator, a.denominator)
	return cmp.Or(cmp.Compare(leftHigh, rightHigh), cmp.Compare(leftLow, rightLow))
}

// multiplySigned returns the 128-bit product of any value and a positive factor.
func multiplySigned(value, factor int64) (high int64, low uint64) {
	unsignedHigh, low := bits.Mul64(uint64(value), uint64(factor))
	return int64(unsignedHigh) - factor&(value>>63), low
}

func (r *ranking) String() string { return fmt.Sprintf("rank by %s", r.measures[0]) }

// prepare finds the members in two passes. The first counts the scores in a histogram. The second takes every client above
// the bucket in which the cutoff lies, and collects the scores in that bucket, which are then sorted exactly.
func (r *ranking) prepare(ctx context.Context, x *Execution) error {
	for _, measure := range r.measures {
		if err := measure.prepare(ctx, x); err != nil {
			return err
		}
	}
	histograms := make([][1 << bucketBits]uint32, cap(x.workers))
	err := r.forEachScore(ctx, x, func(w *worker, scores []score) {
		for _, s := range scores {
			histograms[w.index][s.getBucket()]++
		}
	})
	if err != nil {
		return err
	}
	var counts [1 << bucketBits]int64
	var rankedCount int64
	for i := range histograms {
		for bucket, count := range histograms[i][:] {
			counts[bucket], rankedCount = counts[bucket]+int64(count), rankedCount+int64(count)
		}
	}
	remaining, cutoffBucket := min(r.countKept(rankedCount), rankedCount), uint32(len(counts)-1)
	for ; remaining > counts[cutoffBucket]; cutoffBucket-- {
		remaining -= counts[cutoffBucket]
	}

	x.charge(int64(x.blockCount) * bitset.BlockBytes)
	if r.members = make(bitset.Dense, x.blockCount); remaining == 0 {
		return nil
	}
	add := func(s score) { r.members[s.client/bitset.BlockSize].Set(uint16(s.client)) }
	const scoreBytes = 24
	defer x.budget.Charge(counts[cutoffBucket] * scoreBytes)()
	candidates, candidateCount := make([]score, counts[cutoffBucket]), new(atomic.Int64)
	err = r.forEachScore(ctx, x, func(_ *worker, scores []score) {
		inBucket := scores[:0]
		for _, s := range scores {
			if bucket := s.getBucket(); bucket > cutoffBucket {
				add(s)
			} else if bucket == cutoffBucket {
				inBucket = append(inBucket, s)
			}
		}
		copy(candidates[candidateCount.Add(int64(len(inBucket)))-int64(len(inBucket)):], inBucket)
	})
	if err != nil {
		return err
	}
	slices.SortFunc(candidates, func(a, b score) int { return compareScores(b, a) })
	for _, s := range candidates {
		if compareScores(s, candidates[remaining-1]) >= 0 {
			add(s)
		}
	}
	return nil
}

// countKept returns how many of rankedCount clients the rank asks for, before ties.
func (r *ranking) countKept(rankedCount int64) int64 {
	if r.rank.Count > 0 {
		return r.rank.Count
	}
	return r.rank.Percent.Shift(-2).Mul(decimal.NewFromInt(rankedCount)).Ceil().IntPart()
}

// forEachScore passes the scores of the ranked clients to visit, some of one block at a time. visit may overwrite them.
func (r *ranking) forEachScore(ctx context.Context, x *Execution, visit func(w *worker, scores []score)) error {
	sign := r.measures[0].getSign()
	if r.rank.Bottom {
		sign = -sign
	}
	return x.run(ctx, r.present, func(w *worker, block int, present *bitset.Block) {
		if present.IsEmpty() {
			return
		}
		values := make([]*accumulator, len(r.measures))
		for i, measure := range r.measures {
			scratch := w.acquireAccumulator()
			defer w.releaseAccumulator(scratch)
			values[i] = measure.evaluate(w, block, present, scratch).toWide(scratch)
		}
		scores := make([]score, 0, 512)
		for offset := range present.Offsets() {
			s := score{sign * values[0][offset], 1, uint32(block*bitset.BlockSize) | uint32(offset)}
			if len(values) == 2 {
				s.denominator = values[1][offset]
			}
			if s.denominator == 0 || values[0][offset] == noValue {
				continue
			}
			if scores = append(scores, s); len(scores) == cap(scores) {
				visit(w, scores)
				scores = scores[:0]
			}
		}
		visit(w, scores)
	})
}

func (r *ranking) filter(_ *worker, block int, selection *bitset.Block) {
	selection.And(&r.members[block])
}
