package list

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

// Selection is the entries of one form in one batch.
type Selection struct {
	List  string    `json:"list"`
	Batch int64     `json:"batch"`
	Form  plan.Form `json:"form"`
	Count int64     `json:"count"`
}

// SelectEntries returns the entries of one form in each of a list's batches that has any.
func SelectEntries(list *plan.List, form plan.Form) []Selection {
	var selections []Selection
	for _, b := range list.Batches {
		if b.Stored[form] > 0 {
			selections = append(selections, Selection{list.Name, b.ID, form, b.Stored[form]})
		}
	}
	return selections
}

// buildFromClause returns the FROM and WHERE clauses of the entries.
func (s Selection) buildFromClause(st *clickhouse.Store, params *clickhouse.Params) string {
	return fmt.Sprintf(" from %s where batch = %s and form = %s", st.Table("list_entry"), params.Int(s.Batch), params.Text(string(s.Form)))
}

// checkEntryCount fails if found is less than s.Count, so that missing entries are not mistaken for a shorter list.
func (s Selection) checkEntryCount(found int64) error {
	if found < s.Count {
		return failure.NewPermanentError("ClickHouse lacks entries of list %q: if a replica lags, or the list was replaced long after this gather was submitted, "+
			"gather again; otherwise put the list again", s.List)
	}
	return nil
}

// idExpressions are the client ids that an entry names: the entry as written, and a UUID in lower and in upper case.
// Each is the empty text, which names no client, where it would repeat the entry.
var idExpressions = []string{"", convertUUIDCase("lower"), convertUUIDCase("upper")}

func convertUUIDCase(function string) string {
	return fmt.Sprintf("if(length(id) = 36 and %[1]s(id) != id and match(id, '^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$'), %[1]s(id), '')", function)
}

// ScanIDs passes the client number and row of each id entry to consumer. An id that is in no source gets a number too,
// so the result also covers clients that appear later.
func (s Selection) ScanIDs(ctx context.Context, st *clickhouse.Store, clients *dictionary.Dictionary, consumer dictionary.Consumer) error {
	// Verify before and after the scan: a lagging replica may receive entries during it, and a replaced list may lose
	// them.
	if err := s.verifyEntries(ctx, st); err != nil {
		return err
	}
	var (
		b        sqlgen.Builder
		selects  []string
		universe []plan.RowFilter
	)
	for _, expression := range idExpressions {
		rows := plan.RowFilter{
			Source: plan.Source{Database: st.Database, Table: "list_entry", Client: &plan.Column{Name: "id", Type: "String", Expression: expression}},
			Where:  []plan.Predicate{{Column: plan.Column{Name: "batch", Type: "Int64"}, Op: plan.In, Values: []string{strconv.FormatInt(s.Batch, 10)}}},
			Window: plan.Always,
		}
		client, _ := b.Client(rows.Source)
		selects, universe = append(selects, sqlgen.Select(client, "toInt64(row)")+b.From(rows)), append(universe, rows)
	}
	text := "select * from (" + strings.Join(selects, " union all ") + ")"
	err := clients.Scan(ctx, dictionary.Query{Text: text, Params: b.Params, ClientType: "String", ValueCount: 1, Universe: universe}, consumer)
	if err != nil {
		return err
	}
	return s.verifyEntries(ctx, st)
}

// verifyEntries fails unless ClickHouse has every entry.
func (s Selection) verifyEntries(ctx context.Context, st *clickhouse.Store) error {
	var params clickhouse.Params
	found, err := st.Select[struct{ N int64 }](ctx, "select count() as n"+s.buildFromClause(st, &params), params)
	if err != nil {
		return err
	}
	return s.checkEntryCount(found[0].N)
}
