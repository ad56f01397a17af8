package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/export"
	"github.com/muster-engine/muster/runner/internal/fileexport"
)

// contentFlags select the format and the columns of an exported file.
type contentFlags struct {
	Format  string   `enum:"csv,csv.gz,parquet," default:"" placeholder:"FORMAT" help:"csv, csv.gz or parquet (default: by the file's name, else csv)."`
	For     string   `placeholder:"PLATFORM" help:"Write contacts hashed for google, meta or yandex, and no ids."`
	Source  string   `placeholder:"NAME" help:"The source of the columns, or the one source of the contacts."`
	Columns []string `placeholder:"COL" help:"Write these columns beside each id."`
}

// readSelection returns nil for a file of ids.
func (f *contentFlags) readSelection(ctx context.Context, servers *Servers) (selection *export.Selection, err error) {
	if f.For == "" && f.Source == "" && f.Columns == nil {
		return nil, nil
	}
	pool, err := servers.OpenPool(ctx)
	if err != nil {
		return nil, err
	}
	return selection, pool.QueryRow(ctx, "select audience.compile_export_selection(nullif($1, ''), $2, nullif(lower($3), ''))",
		f.Source, f.Columns, f.For).Scan(&selection)
}

type exportCmd struct {
	ruleArgs
	File string `arg:"" help:"A file, s3://bucket/key, or - for standard output."`
	contentFlags
	S3 export.S3Options `embed:"" group:"S3"`
}

func (c *exportCmd) Run(ctx context.Context, servers *Servers) error {
	request, err := c.readRequest()
	if err != nil {
		return err
	}
	content := export.Export{Format: export.Format(c.Format)}
	if c.Format == "" {
		if content.Format, err = export.DetectFormat(filepath.Base(c.File)); err != nil {
			return err
		}
	}
	target, err := fileexport.OpenTarget(c.File, c.S3)
	if err != nil {
		return err
	}
	if content.Selection, err = c.readSelection(ctx, servers); err != nil {
		return err
	}
	var store *clickhouse.Store
	if store, content.Clients, err = gatherMembers(ctx, servers, request); err != nil {
		return err
	}
	manifest, err := target.Write(ctx, store, content, request, c.For != "")
	if err != nil || manifest == nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Wrote %s for %s to %s.\n", formatCount(manifest.Rows, "row"), formatCount(manifest.Clients, "client"), c.File)
	return nil
}
