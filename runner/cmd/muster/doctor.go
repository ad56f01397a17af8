package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/muster-engine/muster/runner/internal/doctor"
	"github.com/muster-engine/muster/sql"
)

type doctorCmd struct{}

func (doctorCmd) Run(ctx context.Context, servers *Servers) error {
	store, err := servers.OpenStore(ctx)
	if err != nil {
		return err
	}
	findings, err := doctor.RunChecks(ctx, store)
	for _, f := range findings {
		fmt.Printf("%-7s  %-10s  %s\n", f.Status, f.Check, strings.Join(strings.Fields(f.Text), " "))
	}
	return err
}

type reconcileCmd struct{}

func (reconcileCmd) Run(ctx context.Context, servers *Servers) error {
	store, err := servers.OpenStore(ctx)
	if err != nil {
		return err
	}
	if err := sql.Check(ctx, store.PG); err != nil {
		return err
	}
	return store.Reconcile(ctx)
}
