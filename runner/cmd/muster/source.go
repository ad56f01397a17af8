package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/source"
)

type sourceCmd struct {
	Add        sourceAddCmd        `cmd:"" help:"Register a ClickHouse table or view, or read its columns again."`
	List       sourceListCmd       `cmd:"" help:"List the sources, or the columns of one."`
	Column     sourceColumnCmd     `cmd:"" help:"Define a column as an expression."`
	Contacts   sourceContactsCmd   `cmd:"" help:"Mark the columns that lists of contacts are matched against."`
	Population sourcePopulationCmd `cmd:"" help:"Mark a source as part of the population."`
	Remove     sourceRemoveCmd     `cmd:"" help:"Unregister a source. Its table is dropped only if Muster created it."`
}

type sourceAddCmd struct {
	Name   string `arg:"" help:"The source's name in rules."`
	Table  string `arg:"" help:"The table, as DATABASE.TABLE."`
	Client string `xor:"kind" required:"" placeholder:"COL" help:"The column of client ids."`
	Lookup bool   `xor:"kind" required:"" help:"Register a lookup table, which has no client column."`
	Time   string `placeholder:"COL" help:"The time column that 'during' filters on."`
}

func (c *sourceAddCmd) Run(ctx context.Context, servers *Servers) error {
	database, table, ok := strings.Cut(c.Table, ".")
	if !ok {
		return fmt.Errorf("%q names no database: write DATABASE.TABLE, such as default.%[1]s", c.Table)
	}
	if c.Client == "" && !c.Lookup {
		return errors.New("--client needs the name of a column")
	}
	store, err := servers.OpenCheckedStore(ctx)
	if err != nil {
		return err
	}
	return source.Register(ctx, store, store.PG, source.Spec{
		Name: c.Name, Database: strings.Trim(database, "`"), Table: strings.Trim(table, "`"), Client: c.Client, Time: c.Time,
	})
}

type sourceListCmd struct {
	Name string `arg:"" optional:"" help:"The source whose columns to list."`
}

func (c *sourceListCmd) Run(ctx context.Context, servers *Servers) error {
	if c.Name != "" {
		return printQuery(ctx, servers, `select name as column, type, expression from audience.source_column
			where source_id = (select id from audience.find_source($1)) order by position`, c.Name)
	}
	return printQuery(ctx, servers, `select name as source, database || '.' || table_name as table, client_column as client,
		time_column as time, id in (select id from audience.population) as population,
		(select min(p.percent) || '%' from audience.index_progress p where p.source = s.name) as indexed
		from audience.source s order by name`)
}

type sourceColumnCmd struct {
	Source     string `arg:""`
	Name       string `arg:"" help:"The column's name in rules."`
	Expression string `arg:"" optional:"" help:"A ClickHouse expression, such as 'Quantity * UnitPrice'."`
	Drop       bool   `help:"Drop the column instead."`
}

func (c *sourceColumnCmd) Run(ctx context.Context, servers *Servers) error {
	if c.Drop {
		return execSQL(ctx, servers, "select audience.drop_column($1, $2)", c.Source, c.Name)
	}
	store, err := servers.OpenCheckedStore(ctx)
	if err != nil {
		return err
	}
	var spec source.Spec
	if err := store.PG.QueryRow(ctx, "select audience.build_column_spec($1, $2, $3)", c.Source, c.Name, c.Expression).Scan(&spec); err != nil {
		return err
	}
	return source.Register(ctx, store, store.PG, spec)
}

type sourcePopulationCmd struct {
	Name string `arg:""`
	Off  bool   `help:"Unmark it instead."`
}

func (c *sourcePopulationCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.set_population($1, $2)", c.Name, !c.Off)
}

type sourceRemoveCmd struct {
	Name string `arg:""`
}

func (c *sourceRemoveCmd) Run(ctx context.Context, servers *Servers) error {
	store, err := servers.OpenCheckedStore(ctx)
	if err != nil {
		return err
	}
	return source.Remove(ctx, store, c.Name)
}
