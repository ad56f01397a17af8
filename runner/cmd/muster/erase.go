package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgx/v5"
)

type eraseCmd struct {
	Clients []string `arg:"" name:"client" sep:"none" help:"The ids of the clients. This cannot be undone."`
}

func (c *eraseCmd) Run(ctx context.Context, servers *Servers) error {
	pool, err := servers.OpenPool(ctx)
	if err != nil {
		return err
	}
	var erasureID int64
	// Postgres logs the parameters of a statement, but not the data of a COPY.
	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		rows := pgx.CopyFromSlice(len(c.Clients), func(i int) ([]any, error) { return []any{c.Clients[i]}, nil })
		if _, err := tx.CopyFrom(ctx, pgx.Identifier{"audience", "erasure_input"}, []string{"client_id"}, rows); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `with input as (delete from audience.erasure_input returning client_id)
			select audience.submit_erasure(array(select client_id from input))`).Scan(&erasureID)
	})
	if err != nil {
		return err
	}
	stopProgress := startProgressDisplay(ctx, pool)
	_, err = pool.Exec(ctx, "call audience.await_erasure($1)", erasureID)
	if stopProgress(); err != nil {
		return err
	}
	var idCount, foundCount int
	if err := pool.QueryRow(ctx, "select clients, clients_found from audience.erasure where id = $1", erasureID).Scan(&idCount, &foundCount); err != nil {
		return err
	}
	message := "erased " + english.Plural(foundCount, "client", "")
	if foundCount < idCount {
		message += " for " + english.Plural(idCount, "id", "") + "; an id that no source has is excluded from now on too"
	}
	_, err = fmt.Println(message)
	return err
}
