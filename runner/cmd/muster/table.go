package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"github.com/muster-engine/muster/measurements"
)

// printQuery prints the result of a query in Postgres, in columns under their names.
func printQuery(ctx context.Context, servers *Servers, query string, args ...any) error {
	pool, err := servers.OpenPool(ctx)
	if err != nil {
		return err
	}
	table, err := measurements.Query(ctx, pool, query, args...)
	if err != nil {
		return err
	}
	return printTable(table)
}

// formatCount returns n and noun, in the plural unless n is 1. It has no thousands separator, so that scripts can parse it.
func formatCount[N int | int64 | uint64](n N, noun string) string {
	return fmt.Sprint(n, " ", english.PluralWord(int(n), noun, ""))
}

// printTable prints each row on one line. It quotes a cell that has control characters, so users' text cannot send escape
// sequences to the terminal.
func printTable(table measurements.Table) error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, strings.Join(table.Columns, "\t"))
	for _, row := range table.Rows {
		for i, cell := range row {
			if row[i] = strings.Join(strings.Fields(cell), " "); strings.ContainsFunc(row[i], unicode.IsControl) {
				row[i] = strconv.Quote(row[i])
			}
		}
		fmt.Fprintln(out, strings.Join(row, "\t"))
	}
	return out.Flush()
}
