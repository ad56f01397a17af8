package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/muster-engine/muster/bitmapworker/client"
)

type indexCmd struct {
	Name    string `arg:"" help:"The source."`
	Rebuild bool   `help:"Discard the index and build it again."`
	Verify  bool   `help:"Also compare every segment with the table, and fail if one differs."`
}

// indexStatus is the result of the task "index".
type indexStatus struct {
	SegmentCount int    `json:"pieces"`
	Bytes        uint64 `json:"bytes"`
	IndexedRows  int64  `json:"indexed_rows"`
	Note         string `json:"note"`
}

func (c *indexCmd) Run(ctx context.Context, servers *Servers) error {
	pool, err := servers.OpenPool(ctx)
	if err != nil {
		return err
	}
	stopProgress := startSpinner(ctx, pool, func(ctx context.Context, _ int) string { return formatIndexProgress(ctx, pool, c.Name) })
	processID, err := client.Run(ctx, pool, "select audience.submit_index($1, $2, $3)", c.Name, c.Rebuild, c.Verify)
	if stopProgress(); err != nil {
		return err
	}
	var status indexStatus
	err = pool.QueryRow(ctx, "select tq.result($1, 'index')", processID).Scan(&status)
	switch {
	case err != nil:
	case status.Note != "":
		_, err = fmt.Printf("No index: %s. Rules on it use scans.\n", status.Note)
	default:
		_, err = fmt.Printf("%s: %s in %s, %s\n", c.Name, formatCount(status.IndexedRows, "row"), formatCount(status.SegmentCount, "segment"), humanize.IBytes(status.Bytes))
	}
	return err
}

// formatIndexProgress describes the progress of the runner that has indexed the smallest percentage of source.
func formatIndexProgress(ctx context.Context, pool *pgxpool.Pool, source string) string {
	var (
		indexedRows, totalRows int64
		percent                float64
	)
	err := pool.QueryRow(ctx, `select indexed_rows, total_rows, percent from audience.index_progress
		where source = $1 and percent is not null order by percent limit 1`, source).Scan(&indexedRows, &totalRows, &percent)
	if err != nil {
		return "indexing" // No runner has reported yet. The wait itself reports connection errors.
	}
	return fmt.Sprintf("indexed %s of %s rows (%.1f%%)", humanize.Comma(indexedRows), humanize.Comma(totalRows), percent)
}
