// Package plan defines a compiled rule, as audience.compile passes it to the worker: validated, with names and dates
// resolved and values made exact. Two rules that differ only in order or spelling have the same plan.
//
// A [Plan] is a tree of [Node] values. Its JSON is stored in queued tasks and hashed by [Key] into cache keys, so JSON
// tags and the order of fields must not change.
package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"uuid"

	"github.com/shopspring/decimal"
)

// Plan is the params of a gather's tasks.
type Plan struct {
	Zone     Zone `json:"zone"`
	UseIndex bool `json:"use_index"`
	Root     Node `json:"root"`
	// Everybody is the set of all clients. It is set only if Root may not be a subset of it.
	Everybody *Node `json:"everybody"`
	// Report lists more sets, whose sizes are also returned.
	Report []Node `json:"report"`
	// Pairs asks instead for the size of each one's intersection with those before it, and then with itself.
	Pairs bool `json:"pairs"`
	// By is given only for a breakdown.
	By *Grouping `json:"by"`
	// Keep asks for the members to be stored.
	Keep bool `json:"keep"`
	// Explain asks for statistics of every node. With DryRun, nothing is scanned or built for it.
	Explain bool `json:"explain"`
	DryRun  bool `json:"dry_run"`
}

// Node is a set of clients. At most one field other than Path is set; with
// none, the set is empty.
type Node struct {
	All       []Node     `json:"all"`
	Any       []Node     `json:"any"`
	Not       *Node      `json:"not"`
	Condition *Condition `json:"condition"`
	Sequence  *Sequence  `json:"sequence"`
	List      *List      `json:"list"`
	Sample    *Sample    `json:"draw"`
	// Stored names a set that is stored already.
	Stored *uuid.UUID `json:"stored"`
	// Path is the node's path in the rule, when the rule is being explained.
	Path string `json:"path"`
}

// Source is a table with its client id column and time column.
type Source struct {
	ID         int    `json:"id"`
	Name       string `json:"name"`
	Generation int    `json:"generation"`
	Database   string `json:"database"`
	Table      string `json:"table"`

	ReadMode

	Client *Column `json:"client,omitempty"`
	Time   *Column `json:"time,omitempty"`
}

// ReadMode is how a query must read a table to get its current rows. It depends on the engine behind the table's wrappers.
type ReadMode struct {
	// Final is true for an engine that replaces or aggregates rows when it merges.
	Final bool `json:"final,omitempty"`
	// Sign is the sign column of a VersionedCollapsingMergeTree. Only rows where it is positive count.
	Sign string `json:"sign,omitempty"`
	// FilterAfterFinal keeps filters from pruning parts, where the server would do that before FINAL.
	FilterAfterFinal bool `json:"filter_after_final,omitempty"`
	// BucketColumn, if set, is a column in which the versions of a row differ by at most BucketDays days.
	BucketColumn string `json:"bucket_column,omitempty"`
	BucketDays   int    `json:"bucket_days,omitempty"`
}

// RowFilter selects the rows of a source that are in Window and satisfy every predicate of Where.
type RowFilter struct {
	Source Source      `json:"source"`
	Where  []Predicate `json:"where,omitempty"`
	Window Window      `json:"window"`
	// Rolling is true if the window is relative to the current day. No Go code reads it, but it is part of stored JSON
	// and keys.
	Rolling bool `json:"rolling,omitempty"`
}

// Condition compares aggregates of each client's rows. With no comparison and
// no rank it holds for the clients who have a row.
type Condition struct {
	// Terms[0] is compared; the others serve as thresholds.
	Terms       []Term       `json:"terms"`
	Comparisons []Comparison `json:"comparisons,omitempty"`
	Rank        *Rank        `json:"rank,omitempty"`
	// Each lists windows that replace the terms' own, one at a time. The
	// condition must hold in AtLeast of them.
	Each    []Window `json:"each,omitempty"`
	AtLeast int      `json:"at_least,omitempty"`
	// HoldsWithoutRows is the outcome for a client with no matching row.
	// Operators find the clients whose outcome is the other one.
	HoldsWithoutRows bool `json:"holds_without_rows,omitempty"`
}

// WithWindow returns the condition for one of the windows in Each.
func (c *Condition) WithWindow(window Window) *Condition {
	single := Condition{Comparisons: c.Comparisons, Rank: c.Rank, HoldsWithoutRows: c.HoldsWithoutRows}
	for _, term := range c.Terms {
		term.Rows.Window = window
		single.Terms = append(single.Terms, term)
	}
	return &single
}

// Aggregate is a function that reduces a client's rows to a number.
type Aggregate string

// The aggregates. Count counts rows, or the values of a column that are not null.
const (
	Count    Aggregate = "count"
	Sum      Aggregate = "sum"
	Avg      Aggregate = "avg"
	Min      Aggregate = "min"
	Max      Aggregate = "max"
	Distinct Aggregate = "distinct"
)

// Term is an aggregate over some of each client's rows.
type Term struct {
	Rows      RowFilter `json:"rows"`
	Aggregate Aggregate `json:"aggregate"`
	Column    *Column   `json:"column,omitempty"`
}

// Comparison compares the first term with Value, or with Value times another term.
type Comparison struct {
	Op    Op              `json:"op"`
	Value decimal.Decimal `json:"value"`
	Term  int             `json:"term,omitempty"`
}

// Rank keeps the clients with the highest or lowest first term, and those who tie with the last.
type Rank struct {
	Bottom  bool            `json:"bottom,omitempty"`
	Count   int64           `json:"count,omitempty"`
	Percent decimal.Decimal `json:"percent,omitzero"`
}

// Sequence holds for clients with a row for each step, at strictly increasing times.
type Sequence struct {
	Rows  RowFilter     `json:"rows"`
	Steps [][]Predicate `json:"steps"`
	// Until is the last day for a step. Rows may reach further, for Unless.
	Until Day `json:"until"`
	// Unless describes a row that must not follow the last step, if it is not nil.
	Unless *[]Predicate `json:"unless,omitempty"`
	// Within is in seconds; zero is no limit.
	Within int64 `json:"within,omitempty"`
}

// Key returns the digest of values' JSON, for use as a cache key.
func Key(values ...any) string {
	digest := sha256.New()
	if err := json.NewEncoder(digest).Encode(values); err != nil {
		panic(err) // Only an unsupported type fails, which is a programming error.
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}
