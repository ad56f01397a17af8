package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
)

type overlapCmd struct {
	Rules []string `arg:"" help:"Two or more rules: each a JSON file, or the JSON itself."`
	dayFlag
}

func (c *overlapCmd) Run(ctx context.Context, servers *Servers) error {
	rules := make([]string, len(c.Rules))
	for i, argument := range c.Rules {
		rule, err := readRule(argument)
		if err != nil {
			return err
		}
		rules[i] = string(rule)
	}
	matrix, err := runProcessForResult[[][]int64](ctx, servers, "select audience.overlap_matrix($1)",
		"select audience.submit_overlap($1, $2)", "["+strings.Join(rules, ",")+"]", c.getDate())
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
	for i := range matrix {
		fmt.Fprintf(table, "\t%d", i+1)
	}
	fmt.Fprintln(table, "\t")
	for i, row := range matrix {
		fmt.Fprint(table, i+1)
		for _, clients := range row {
			fmt.Fprintf(table, "\t%d", clients)
		}
		fmt.Fprintf(table, "\t  %.60s\n", strings.Join(strings.Fields(c.Rules[i]), " "))
	}
	return table.Flush()
}

type breakdownCmd struct {
	ruleArgs

	Source string `arg:"" help:"The source that has the column."`
	Column string `arg:"" help:"The column to group by."`
}

func (c *breakdownCmd) Run(ctx context.Context, servers *Servers) error {
	return c.printResult(ctx, servers, "select audience.submit_breakdown($1, $3, $4, $2)",
		"select coalesce(value, '(none)') as value, clients, percent from audience.groups($1)", c.Source, c.Column)
}

type lookupCmd struct {
	Client string `arg:"" help:"The client's id."`

	ruleArgs
}

func (c *lookupCmd) Run(ctx context.Context, servers *Servers) error {
	return c.printResult(ctx, servers, "select audience.submit_lookup($3, $1, $2)",
		"select path as set, case when holds then 'yes' else 'no' end as holds, condition from audience.findings($1)", c.Client)
}

// printResult runs the statement submit with the rule, the day and extraArgs. It waits for that process, and prints the rows
// of resultQuery, whose $1 is the process id.
func (a *ruleArgs) printResult(ctx context.Context, servers *Servers, submit, resultQuery string, extraArgs ...any) error {
	request, err := a.readRequest()
	if err != nil {
		return err
	}
	id, err := runProcess(ctx, servers, submit, append([]any{string(request.Rule), request.AsOf}, extraArgs...)...)
	if err != nil {
		return err
	}
	return printQuery(ctx, servers, resultQuery, id)
}
