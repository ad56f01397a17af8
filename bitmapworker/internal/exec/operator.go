// Package exec evaluates a physical plan in memory.
//
// A plan is a tree of operators. Each [Operator] stands for a set of clients, and works by narrowing a selection:
// it takes one bit for each client of a block and clears the bits of the clients that are not in its set. An
// [Execution] runs the whole tree on one block at a time, on all cores, so the intermediate results stay in the CPU's
// cache and an operator is skipped for a block in which the earlier ones have left no client.
//
// The leaves read roaring bitmaps ([NewBitmap]) or the forward index ([NewPresence], [NewComparison], [NewRank],
// [NewSequence]). Package planner builds the tree. This package does no I/O other than reading mapped segments.
package exec

import (
	"context"
	"math/bits"
	"slices"
	"strconv"

	"github.com/muster-engine/muster/bitmapworker/internal/bitset"
)

// Operator is a set of client numbers. A complement also contains the numbers that belong to no client.
type Operator interface {
	// Children returns the operands.
	Children() []Operator
	// String names the operator and its parameters, without its children.
	String() string

	// prepare does the work that is common to all blocks. It is called once, after that of the children.
	prepare(ctx context.Context, x *Execution) error
	// filter clears the bits of selection, which is not empty, whose clients in block are not in the set.
	filter(w *worker, block int, selection *bitset.Block)
}

// leaf provides Children for an operator without operands.
type leaf struct{}

func (leaf) Children() []Operator { return nil }

// stateless provides prepare for an operator that needs none.
type stateless struct{}

func (stateless) prepare(context.Context, *Execution) error { return nil }

// Empty is the set with no client.
var Empty Operator = &empty{}

type empty struct {
	leaf
	stateless
}

func (*empty) String() string { return "empty" }

func (*empty) filter(_ *worker, _ int, selection *bitset.Block) { *selection = bitset.Block{} }

// NewNot returns the complement of operand.
func NewNot(operand Operator) Operator {
	if inner, ok := operand.(*not); ok {
		return inner.operand
	}
	return &not{operand: operand}
}

type not struct {
	stateless
	operand Operator
}

func (n *not) Children() []Operator { return []Operator{n.operand} }
func (*not) String() string         { return "not" }

func (n *not) filter(w *worker, block int, selection *bitset.Block) {
	inside := w.acquireBlock()
	defer w.releaseBlock(inside)
	*inside = *selection
	n.operand.filter(w, block, inside)
	selection.AndNot(inside)
}

// NewAnd returns the intersection of operands, which are evaluated in order. With none, it contains every number.
func NewAnd(operands ...Operator) Operator {
	if slices.Contains(operands, Empty) {
		return Empty
	}
	if len(operands) == 1 {
		return operands[0]
	}
	return &and{operands: operands}
}

type and struct {
	stateless
	operands []Operator
}

func (a *and) Children() []Operator { return a.operands }
func (*and) String() string         { return "and" }

func (a *and) filter(w *worker, block int, selection *bitset.Block) {
	for i, operand := range a.operands {
		if i > 0 && selection.IsEmpty() {
			return
		}
		operand.filter(w, block, selection)
	}
}

// NewOr returns the union of operands, which are evaluated in order.
func NewOr(operands ...Operator) Operator { return NewAtLeast(1, operands...) }

// NewAtLeast returns the clients that are in minCount or more of operands. minCount must be positive.
func NewAtLeast(minCount int, operands ...Operator) Operator {
	operands = slices.DeleteFunc(slices.Clone(operands), func(operand Operator) bool { return operand == Empty })
	switch {
	case minCount > len(operands):
		return Empty
	case minCount == len(operands):
		return NewAnd(operands...)
	}
	return &atLeast{minCount: minCount, operands: operands}
}

type atLeast struct {
	stateless
	minCount int
	operands []Operator
}

func (a *atLeast) Children() []Operator { return a.operands }

func (a *atLeast) String() string {
	if a.minCount == 1 {
		return "or"
	}
	return "at least " + strconv.Itoa(a.minCount)
}

// filter keeps a bit-sliced counter for each client, initialized to 2^len(digits) - minCount. The counter overflows
// when the client has matched minCount operands, and the later operands then skip that client.
func (a *atLeast) filter(w *worker, block int, selection *bitset.Block) {
	digits := make([]*bitset.Block, bits.Len(uint(a.minCount-1)))
	for i := range digits {
		digits[i] = w.acquireBlock()
		defer w.releaseBlock(digits[i])
		if *digits[i] = (bitset.Block{}); -a.minCount>>i&1 != 0 {
			digits[i].Fill()
		}
	}
	undecided, carries := w.acquireBlock(), w.acquireBlock()
	defer w.releaseBlock(undecided)
	defer w.releaseBlock(carries)
	*undecided = *selection
	for _, operand := range a.operands {
		*carries = *undecided
		operand.filter(w, block, carries)
		for _, digit := range digits {
			for i, carry := range carries {
				digit[i], carries[i] = digit[i]^carry, digit[i]&carry
			}
		}
		if undecided.AndNot(carries); undecided.IsEmpty() {
			break
		}
	}
	selection.AndNot(undecided)
}
