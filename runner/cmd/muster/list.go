package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/list"
)

type listCmd struct {
	Put      listPutCmd      `cmd:"" help:"Store or replace a list."`
	Add      listAddCmd      `cmd:"" help:"Add entries to a list."`
	List     listListCmd     `cmd:"" help:"List the lists."`
	Suppress listSuppressCmd `cmd:"" help:"Subtract a list from every result."`
	Remove   listRemoveCmd   `cmd:"" help:"Remove a list."`
}

// listFileArgs are the arguments of a command that reads a list.
type listFileArgs struct {
	Name string `arg:"" help:"The list's name in rules."`
	File string `arg:"" help:"Client ids, phones, e-mail addresses or their hashes, in any format that 'muster load' reads; - for standard input."`

	Kind      string `placeholder:"KIND" help:"The kind of the entries, if that is ambiguous: id, phone, email, md5, sha256 or sha512."`
	Column    string `placeholder:"COL" help:"The one column to read, by name or from 1."`
	Country   string `placeholder:"CC" help:"The country of phones with no country code. By default that of the sources."`
	Separator string `placeholder:"CHAR" help:"The field separator: one character, or tab. By default it is detected."`
	Encoding  string `placeholder:"NAME" help:"The encoding of text that is not UTF-8, such as windows-1252."`
	Sheet     string `placeholder:"NAME" help:"The sheet of an .xlsx workbook. By default the first visible one."`
}

func (a *listFileArgs) applyChange(ctx context.Context, servers *Servers, change list.Change) error {
	kind, err := listfile.ParseKind(a.Kind)
	if err != nil {
		return err
	}
	store, err := servers.OpenCheckedStore(ctx)
	if err != nil {
		return err
	}
	var progress fileProgress
	change.List = a.Name
	receipt, err := list.PutFile(ctx, store, change, a.File, listfile.Options{
		Kind: kind, Column: a.Column, Country: a.Country, Separator: a.Separator, Encoding: a.Encoding, Sheet: a.Sheet,
		Progress: func(done, total int64) { progress.update("reading", done, total) },
	})
	if progress.clear(); err != nil {
		return fmt.Errorf("%s: %w", a.File, err)
	}
	for _, note := range receipt.Notes {
		fmt.Fprintln(os.Stderr, "note:", note)
	}
	if len(receipt.Columns) > 1 {
		fmt.Fprintf(os.Stderr, "note: read the columns %s; --column reads only one\n", quoteNames(receipt.Columns))
	} else if len(receipt.IgnoredColumns) > 0 {
		fmt.Fprintf(os.Stderr, "note: read the column %s; --column selects another\n", quoteNames(receipt.Columns))
	}
	if receipt.Invalid > 0 {
		fmt.Fprintln(os.Stderr, "note: the first invalid row is", receipt.FirstInvalid)
	}

	stopProgress := startProgressDisplay(ctx, store.PG)
	err = client.Wait(ctx, store.PG, receipt.ProcessID)
	if stopProgress(); err != nil {
		return fmt.Errorf("the list is stored, but its matches were not counted: %w", err)
	}
	var matched, unmatched int64
	if err := store.PG.QueryRow(ctx, "select matched, unmatched from audience.get_list_report($1)", receipt).Scan(&matched, &unmatched); err != nil {
		return err
	}
	_, err = fmt.Printf("%s: %s read, %d matched, %d unmatched, %d invalid\n", a.Name, formatCount(receipt.Rows, "row"), matched, unmatched, receipt.Invalid)
	return err
}

func quoteNames(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = strconv.Quote(name)
	}
	return strings.Join(quoted, ", ")
}

type listPutCmd struct {
	listFileArgs

	Suppression bool `help:"Subtract the list from every result. Replacing the list later does not clear this."`
	Force       bool `help:"Let a suppression list shrink to less than half, or a list that an audience uses become empty."`
}

func (c *listPutCmd) Run(ctx context.Context, servers *Servers) error {
	return c.applyChange(ctx, servers, list.Change{Replaces: true, Suppress: c.Suppression, Force: c.Force})
}

type listAddCmd struct{ listFileArgs }

func (c *listAddCmd) Run(ctx context.Context, servers *Servers) error {
	return c.applyChange(ctx, servers, list.Change{})
}

type listListCmd struct{}

func (c *listListCmd) Run(ctx context.Context, servers *Servers) error {
	return printQuery(ctx, servers, `select name as list, entries, array_to_string(kinds, ', ') as kinds, is_suppression as suppression,
		version, date_trunc('second', date_changed) as changed from audience.list_summary order by name`)
}

type listSuppressCmd struct {
	Name string `arg:""`
	Off  bool   `help:"Make it an ordinary list again."`
}

func (c *listSuppressCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.set_suppression($1, $2)", c.Name, !c.Off)
}

type listRemoveCmd struct {
	Name  string `arg:""`
	Force bool   `help:"Remove it even if it is a suppression list."`
}

func (c *listRemoveCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.remove_list($1, $2)", c.Name, c.Force)
}

type sourceContactsCmd struct {
	Name    string `arg:""`
	Phone   string `placeholder:"COL" help:"The column of phones."`
	Email   string `placeholder:"COL" help:"The column of e-mail addresses."`
	Country string `placeholder:"CC" help:"The country of phones with no country code, such as US."`
	Off     bool   `help:"Unmark the columns of --phone and --email, or all of the source's if neither is given."`
	Force   bool   `help:"Replace or unmark a column, or change the country, even if a suppression list is matched against it."`
}

func (c *sourceContactsCmd) Run(ctx context.Context, servers *Servers) error {
	if c.Off && c.Country != "" {
		return errors.New("--off cannot be combined with --country")
	} else if c.Off {
		return execSQL(ctx, servers, "select audience.unmark_contacts($1, nullif($2, ''), nullif($3, ''), $4)", c.Name, c.Phone, c.Email, c.Force)
	}
	store, err := servers.OpenCheckedStore(ctx)
	if err != nil {
		return err
	}
	var params list.MarkParams
	err = store.PG.QueryRow(ctx, "select audience.build_contacts_spec($1, nullif($2, ''), nullif($3, ''), nullif($4, ''), $5)",
		c.Name, c.Phone, c.Email, c.Country, c.Force).Scan(&params)
	if err == nil {
		_, err = list.Handler{Store: store}.MarkContacts(ctx, nil, &params)
	}
	return err
}
