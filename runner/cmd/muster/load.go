package main

import (
	"context"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

type loadCmd struct {
	Name string `arg:"" help:"The source to load into."`
	File string `arg:"" help:"CSV, TSV, JSON Lines, Parquet or .xlsx, perhaps gzipped; - for standard input."`

	Client  string `placeholder:"COL" help:"The column of client ids. A new source needs it."`
	Time    string `placeholder:"COL" help:"The column that has each row's event time."`
	Append  bool   `xor:"mode" help:"Add the rows to the source."`
	Replace bool   `xor:"mode" help:"Replace the source's rows with the file's."`
	Force   bool   `help:"Let --replace empty the source, or remove a column that an audience, a destination or a contact mark uses."`

	Duplicates fileload.Duplicates `enum:",keep,skip" default:"" placeholder:"keep|skip" help:"What an append does with rows that the source already has. By default a file that overlaps an earlier one is refused."`
	EmailCase  tabular.EmailCase   `enum:",fold,keep" default:"" placeholder:"fold|keep" help:"Whether client ids that are e-mail addresses are stored in lower case or as written. Later loads inherit it."`

	Sheet     string   `placeholder:"NAME" help:"The sheet of an .xlsx workbook. By default it is the first visible one."`
	TimeZone  string   `placeholder:"ZONE" help:"The zone of times with no offset, such as UTC or Europe/Berlin, unless a column's name gives one. By default it is the installation's."`
	Century   int      `placeholder:"YEAR" help:"The first of the 100 years that two-digit years stand for, such as 1900 or 2000. By default it is 1950, or 99 years ago for a date of birth."`
	DateOrder string   `enum:",dmy,mdy" default:"" placeholder:"dmy|mdy" help:"Whether 01/02/2024 has the day or the month first."`
	Decimal   string   `enum:",point,comma" default:"" placeholder:"point|comma" help:"The decimal mark, for numbers such as 1,234 and 1.234."`
	Text      []string `placeholder:"COL" help:"Columns to keep as text, without type inference."`
	Separator string   `placeholder:"CHAR" help:"The field separator: one character, or tab. By default it is detected."`
	Encoding  string   `placeholder:"NAME" help:"The encoding of text that is not UTF-8, such as windows-1252."`
}

func (c *loadCmd) Run(ctx context.Context, servers *Servers) error {
	hints := tabular.Hints{
		Client: c.Client, Time: c.Time, Text: c.Text, DateOrder: c.DateOrder, Decimal: c.Decimal, CenturyStart: c.Century, EmailCase: c.EmailCase,
	}
	if c.TimeZone != "" {
		var err error
		if hints.TimeZone, err = time.LoadLocation(c.TimeZone); err != nil {
			return fmt.Errorf("--time-zone takes a name such as UTC or Europe/Berlin: %w", err)
		}
	}
	store, err := servers.OpenCheckedStore(ctx)
	if err != nil {
		return err
	}
	var progress fileProgress
	request := fileload.Request{
		Source: c.Name, Path: c.File, Encoding: c.Encoding, Separator: c.Separator, Sheet: c.Sheet, Progress: progress.update,
		Hints: hints, Duplicates: c.Duplicates, Force: c.Force,
	}
	if c.Append {
		request.Mode = fileload.Append
	} else if c.Replace {
		request.Mode = fileload.Replace
	}
	result, err := fileload.Load(ctx, store, request)
	progress.clear()
	if err != nil {
		return fmt.Errorf("load %s: %w", c.File, err)
	}
	if result.Unchanged {
		fmt.Printf("%s already has this file; nothing changed\n", c.Name)
		return nil
	}
	for _, note := range result.Notes {
		fmt.Fprintln(os.Stderr, "note:", note)
	}
	title := fmt.Sprintf("loaded %s into %s", english.Plural(int(result.Rows), "row", ""), c.Name)
	return printColumns(title, result.Columns)
}

func printColumns(title string, columns []sourcetable.Column) error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, title)
	for _, column := range columns {
		fmt.Fprintf(out, "  %s\t%s\n", column.Name, column.Type)
	}
	return out.Flush()
}

// fileProgress shows on stderr the progress of each pass over a file: as a bar on a terminal, and otherwise as a line every
// 5 seconds.
type fileProgress struct {
	step          string
	bar           *progressbar.ProgressBar
	lastPrintedAt time.Time
}

func (p *fileProgress) update(step string, done, total int64) {
	if step != p.step {
		p.clear()
		p.step, p.lastPrintedAt = step, time.Now()
		if term.IsTerminal(int(os.Stderr.Fd())) {
			p.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(step),
				progressbar.OptionShowBytes(true), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
		}
	}
	if p.bar != nil {
		_ = p.bar.Set64(done)
	} else if time.Since(p.lastPrintedAt) > 5*time.Second {
		p.lastPrintedAt = time.Now()
		fmt.Fprintf(os.Stderr, "%s: %d%%\n", step, done*100/total)
	}
}

func (p *fileProgress) clear() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}
