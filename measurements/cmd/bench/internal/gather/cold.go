package gather

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/measurements/internal/timing"
)

// temporarySource reads a copy of the transactions, which section unindexed may modify.
var temporarySource = source.Spec{Name: "scratch", Database: "bank", Table: "scratch", Client: "client_id", Time: "ts"}

// runRestart measures a runner that has its index files and nothing in memory.
func (b *benchmark) runRestart(ctx context.Context) error {
	newRow := func(title string, generate func(int) query) row {
		return row{
			title: title, target: 10, maxSamples: 3, generate: generate, beforeCount: b.restartRunner,
			afterCount: func(ctx context.Context) error { return b.waitForIndex(ctx, "transactions") },
		}
	}
	return b.measureRows(ctx,
		newRow("Spend over whole months AND MCC", b.newSpendAndCodes),
		newRow("Filtered sum", func(index int) query { return b.newFilteredSum(b.drawWindow(), index) }))
}

// runUnindexed measures counts that the index cannot answer, on a copy of the last three months.
func (b *benchmark) runUnindexed(ctx context.Context) error {
	quarter, g := b.selectLastQuarter(), *b.generator
	g.source, g.table = temporarySource.Name, "bank."+temporarySource.Table
	if err := b.copyPartitions(ctx, quarter, g.table); err != nil {
		return err
	}
	register := func(ctx context.Context) error { return source.Register(ctx, b.Store, b.PG, temporarySource) }
	// The restart cancels the background build that the count has requested.
	unregister := func(ctx context.Context) error {
		return errors.Join(b.StopRunner(), b.removeTemporarySource(ctx), b.restartRunner(ctx), b.waitForIndex(ctx, "transactions"))
	}
	deletedCount := 0
	deleteClient := func(ctx context.Context) error {
		deletedCount++
		// The clients with the lowest indexes are the most active, so each delete modifies many parts.
		return b.Exec(ctx, fmt.Sprintf("delete from %s where client_id = %s", g.table, b.bank.FormatID(fmt.Sprint(deletedCount))), nil)
	}
	filteredSum := func(index int) query { return g.newFilteredSum(quarter, index) }
	spendAndCodes := func(int) query { return g.drawSpendAndCodes(quarter).toQuery() }
	err := b.measureRows(ctx,
		row{title: "No segment yet: filtered sum", target: 1, maxSamples: 3, generate: filteredSum, beforeCount: register, afterCount: unregister},
		row{title: "No segment yet: spend AND MCC", target: 1, maxSamples: 3, generate: spendAndCodes, beforeCount: register, afterCount: unregister},
		row{
			title: "Filtered sum, during back-to-back deletes", target: 0.67, generate: filteredSum, write: deleteClient,
			beforeWrites: func(ctx context.Context) error { return errors.Join(register(ctx), b.waitForIndex(ctx, g.source)) },
		})
	if err != nil {
		return err
	}
	return errors.Join(unregister(ctx), b.Exec(ctx, "drop table "+g.table+" sync", nil))
}

// copyPartitions creates a table that has hard links to the parts of transactions in w, which must be whole months.
func (b *benchmark) copyPartitions(ctx context.Context, w window, table string) error {
	if err := b.Exec(ctx, "create or replace table "+table+" as bank.transactions", nil); err != nil {
		return err
	}
	partitions, err := b.SelectStrings(ctx, "select distinct _partition_id from bank.transactions where "+w.sql(), nil)
	for _, partition := range partitions {
		err = errors.Join(err, b.Exec(ctx, fmt.Sprintf("alter table %s attach partition id '%s' from bank.transactions", table, partition), nil))
	}
	return err
}

func (b *benchmark) removeTemporarySource(ctx context.Context) error {
	if isRegistered, err := b.isRegistered(ctx, temporarySource.Name); err != nil || !isRegistered {
		return err
	}
	return source.Remove(ctx, b.Store, temporarySource.Name)
}

// runRebuild counts once a second while the index of transactions is built from scratch.
func (b *benchmark) runRebuild(ctx context.Context) error {
	var processID int64
	started := time.Now()
	if err := b.PG.QueryRow(ctx, "select audience.submit_index('transactions', rebuild => true)").Scan(&processID); err != nil {
		return err
	}
	var times []time.Duration
	for tick, isFinished := time.Tick(time.Second), false; !isFinished; <-tick {
		_, elapsed, err := b.timeMuster(ctx, b.newSpendAndCodes(0))
		if times = append(times, elapsed); err == nil {
			err = b.PG.QueryRow(ctx, "select date_finished is not null from tq.process where id = $1", processID).Scan(&isFinished)
		}
		if err != nil {
			return err
		}
	}
	fmt.Printf("Spend AND MCC, %d times during a rebuild of %.0f s: median %.1f ms, slowest %.1f ms.\n",
		len(times), time.Since(started).Seconds(), timing.Milliseconds(timing.Median(times)), timing.Milliseconds(slices.Max(times)))
	return errors.Join(b.WaitForProcess(ctx, processID), b.compareAnswers(ctx, b.newSpendAndCodes(0)))
}
