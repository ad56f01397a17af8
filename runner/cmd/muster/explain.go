package main

import (
	"context"
	"fmt"
)

type explainCmd struct {
	ruleArgs

	Analyze bool `help:"Compute the rule, and add sizes, times and how many clients each condition removes."`
}

func (c *explainCmd) Run(ctx context.Context, servers *Servers) error {
	request, err := c.readRequest()
	if err != nil {
		return err
	}
	text, err := runProcessForResult[string](ctx, servers, "select audience.format_explanation($1)",
		"select audience.submit_explain($1, $2, $3)", string(request.Rule), request.AsOf, c.Analyze)
	if err != nil {
		return err
	}
	_, err = fmt.Println(text)
	return err
}

type funnelCmd struct{ ruleArgs }

func (c *funnelCmd) Run(ctx context.Context, servers *Servers) error {
	request, err := c.readRequest()
	if err != nil {
		return err
	}
	sizes, err := runProcessForResult[[]int64](ctx, servers, "select audience.sizes($1)",
		"select audience.submit_funnel($1, $2)", string(request.Rule), request.AsOf)
	if err != nil {
		return err
	}
	fmt.Printf("%4s  %12s  %8s\n", "step", "clients", "of first")
	for i, size := range sizes {
		fmt.Printf("%4d  %12d  %7.1f%%\n", i+1, size, 100*float64(size)/float64(max(sizes[0], 1)))
	}
	return nil
}
