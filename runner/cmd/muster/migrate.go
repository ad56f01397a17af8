package main

import (
	"context"

	"github.com/muster-engine/muster/runner/internal/installation"
)

type migrateCmd struct{}

func (migrateCmd) Run(ctx context.Context, servers *Servers) error {
	store, err := servers.OpenStore(ctx)
	if err != nil {
		return err
	}
	return installation.Migrate(ctx, store)
}
