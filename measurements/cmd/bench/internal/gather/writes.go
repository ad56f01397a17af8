package gather

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/measurements/dataset"
)

const steadyWriteInterval = 200 * time.Millisecond

// runAppends measures counts on a table that receives new rows, which ClickHouse merges as usual.
func (b *benchmark) runAppends(ctx context.Context) error {
	appendRows := func(rowCount int) func(context.Context) error {
		return func(ctx context.Context) error {
			b.insertedRowCount += rowCount
			return b.bank.AppendTransactions(ctx, b.Store, b.rowCount+b.insertedRowCount-rowCount, rowCount)
		}
	}
	generate := func(int) query { return b.drawSpendAndCodes(b.selectLastQuarter()).toQuery() }
	return b.measureAndDropNewParts(ctx, "transactions",
		row{title: "Spend AND MCC, right after 10,000 new rows", target: 10, generate: generate, beforeCount: appendRows(10_000)},
		row{
			title: "Spend AND MCC, under 2,000 new rows every 200 ms", target: 10, generate: generate,
			write: appendRows(2000), writeInterval: steadyWriteInterval,
		})
}

// runUpserts measures attribute rules on profiles, a ReplacingMergeTree with a row for every client.
func (b *benchmark) runUpserts(ctx context.Context) error {
	isRegistered, err := b.isRegistered(ctx, "profiles")
	if err == nil && !isRegistered {
		err = b.createProfiles(ctx)
	}
	if err != nil {
		return err
	}
	if err := b.indexSource(ctx, source.Spec{Name: "profiles", Database: "bank", Table: "profiles", Client: "client_id"}); err != nil {
		return err
	}
	fmt.Println()
	upsert := func(ctx context.Context) error {
		const rowCount = 1000
		b.insertedRowCount += rowCount
		return b.Exec(ctx, fmt.Sprintf("insert into bank.profiles select %s, %d from numbers(%d, %d)",
			b.bank.FormatClientColumns(fmt.Sprintf("modulo(intHash64(number), %d)", b.clientCount)),
			time.Now().UnixMicro(), b.clientCount+b.insertedRowCount, rowCount), nil)
	}
	return b.measureAndDropNewParts(ctx, "profiles",
		row{title: "Region and age, right after 1,000 upserts", target: 5, generate: b.newAttributeRule, beforeCount: upsert},
		row{
			title: "Region and age, under 1,000 upserts every 200 ms", target: 5, generate: b.newAttributeRule,
			write: upsert, writeInterval: steadyWriteInterval,
		})
}

// createProfiles copies clients into a ReplacingMergeTree, as version 0.
func (b *benchmark) createProfiles(ctx context.Context) error {
	for _, statement := range []string{
		`create or replace table bank.profiles engine = ReplacingMergeTree(version) order by client_id
			empty as select *, toUInt64(0) as version from bank.clients`,
		`insert into bank.profiles select *, 0 from bank.clients
			settings min_insert_block_size_rows = 10000000, min_insert_block_size_bytes = 0, max_insert_threads = 1`,
	} {
		if err := b.Exec(ctx, statement, nil); err != nil {
			return err
		}
	}
	return b.WaitForMerges(ctx)
}

func (g *generator) newAttributeRule(int) query {
	region, minAge := dataset.Regions[g.random.IntN(len(dataset.Regions))], 18+g.random.IntN(30)
	maxAge := minAge + 10 + g.random.IntN(20)
	return query{
		shape: "attributes",
		rule:  fmt.Sprintf(`{"source": "profiles", "where": {"region": %q, "age": {"gte": %d, "lt": %d}}}`, region, minAge, maxAge),
		statements: []string{
			fmt.Sprintf("select count() from bank.profiles final where region = '%s' and age >= %d and age < %d", region, minAge, maxAge),
		},
	}
}

// measureAndDropNewParts measures rows that insert into a table, and then drops the parts that hold only inserted rows.
// That restores the table for the next run, unless ClickHouse has merged them with an older part, as it does in a small table.
func (b *benchmark) measureAndDropNewParts(ctx context.Context, table string, rows ...row) error {
	activeParts := "from system.parts where active and database = 'bank' and table = '" + table + "'"
	lastBlock, err := b.QueryCount(ctx, "select toUInt64(max(max_block_number)) "+activeParts)
	if err != nil {
		return err
	}
	if err := b.measureRows(ctx, rows...); err != nil {
		return err
	}
	if err := b.Exec(ctx, "system stop merges bank."+table, nil); err != nil {
		return err
	}
	if err := b.WaitForMerges(ctx); err != nil {
		return err
	}
	parts, err := b.SelectStrings(ctx, fmt.Sprintf("select name %s and min_block_number > %d", activeParts, lastBlock), nil)
	for _, part := range parts {
		err = errors.Join(err, b.Exec(ctx, fmt.Sprintf("alter table bank.%s drop part '%s'", table, part), nil))
	}
	return errors.Join(err, b.Exec(ctx, "system start merges bank."+table, nil), b.waitForIndex(ctx, table))
}
