package main

import (
	"context"
	"fmt"
)

type tokenCmd struct {
	Create tokenCreateCmd `cmd:"" help:"Print a new token. It cannot be shown again."`
	List   tokenListCmd   `cmd:"" help:"List the tokens."`
	Revoke tokenRevokeCmd `cmd:"" help:"Revoke a token."`
}

type tokenCreateCmd struct {
	Name     string   `arg:"" help:"The token's name, such as that of its user."`
	Scope    []string `default:"read" help:"Its permissions: read, ingest, write or contacts; the last two include read (default: ${default})."`
	Lifetime *string  `placeholder:"TIME" help:"How long it is valid, such as '90 days' (default: until it is revoked)."`
}

func (c *tokenCreateCmd) Run(ctx context.Context, servers *Servers) error {
	pool, err := servers.OpenPool(ctx)
	if err != nil {
		return err
	}
	var token string
	if err := pool.QueryRow(ctx, "select audience.create_token($1, $2, $3)", c.Name, c.Scope, c.Lifetime).Scan(&token); err != nil {
		return err
	}
	_, err = fmt.Println(token)
	return err
}

type tokenListCmd struct{}

func (tokenListCmd) Run(ctx context.Context, servers *Servers) error {
	return printQuery(ctx, servers, `select name as token, array_to_string(scopes, ',') as scopes,
		date_trunc('second', date_created) as created, date_trunc('second', date_expires) as expires from audience.token order by name`)
}

type tokenRevokeCmd struct {
	Name string `arg:""`
}

func (c *tokenRevokeCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.revoke_token($1)", c.Name)
}
