package main

import (
	"context"

	"github.com/muster-engine/muster/measurements"
)

type reportCmd struct {
	Name    string `arg:"" optional:"" help:"The report. Without one, they are listed."`
	Period  string `default:"24 hours" help:"The period to report on, such as '7 days'."`
	Process int64  `placeholder:"ID" help:"The process for critical-path; by default the latest."`
}

func (c *reportCmd) Run(ctx context.Context, servers *Servers) error {
	if c.Name == "" {
		list := measurements.Table{Columns: []string{"report", "shows"}}
		for _, report := range measurements.Reports() {
			list.Rows = append(list.Rows, []string{report.Name, report.Description})
		}
		return printTable(list)
	}
	report, err := measurements.Find(c.Name)
	if err != nil {
		return err
	}
	pool, err := servers.OpenPool(ctx)
	if err != nil {
		return err
	}
	table, err := report.Run(ctx, pool, measurements.Options{Period: c.Period, Process: c.Process})
	if err != nil {
		return err
	}
	return printTable(table)
}
