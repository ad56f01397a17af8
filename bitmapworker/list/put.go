package list

import (
	"cmp"
	"context"
	"errors"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/internal/contact"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// Change specifies how to apply entries to a list.
type Change struct {
	List string
	// Replaces makes the entries the whole list, creating it if need be. Otherwise they are added.
	Replaces bool
	// Suppress marks the list as a suppression list.
	Suppress bool
	// Force lets a suppression list shrink by more than half, and a list that an audience uses become empty.
	Force bool
}

// Receipt describes entries that have been stored. Once its process has completed,
// audience.get_list_report turns it into the counts of matched and unmatched rows.
type Receipt struct {
	Rows         int64  `json:"rows"`
	Invalid      int64  `json:"invalid"`
	FirstInvalid string `json:"first_invalid,omitempty"`
	ProcessID    int64  `json:"process_id"`
	// Run is the index of this request among those whose rows the process counts.
	Run int `json:"run"`
	// Columns, IgnoredColumns and Notes are as in [listfile.Summary].
	Columns        []string `json:"-"`
	IgnoredColumns []string `json:"-"`
	Notes          []string `json:"-"`
}

func newReceipt(summary listfile.Summary) Receipt {
	return Receipt{
		Rows: summary.Rows, Invalid: summary.Invalid, FirstInvalid: summary.FirstInvalid,
		Columns: summary.Columns, IgnoredColumns: summary.IgnoredColumns, Notes: summary.Notes,
	}
}

// InputError is an error in the entries or their options, as opposed to a server error.
type InputError struct{ error }

func (e InputError) Unwrap() error { return e.error }

// Permanent reports that a retry would fail again.
func (InputError) Permanent() bool { return true }

// PutFile applies the entries of the file at path to a list. If they cannot be stored, the list is unchanged.
func PutFile(ctx context.Context, st *clickhouse.Store, change Change, path string, options listfile.Options) (Receipt, error) {
	options, err := change.applyDefaults(ctx, st, options)
	if err != nil {
		return Receipt{}, err
	}
	w := newWriter(st)
	summary, err := w.addEntries(ctx, func(emit func(listfile.Entry) error) (listfile.Summary, error) {
		return listfile.Read(ctx, path, options, emit)
	})
	if err != nil {
		_ = w.inserts.Wait() // Handler.Compact deletes the uncommitted batches
		return Receipt{}, err
	}
	if err := w.finish(ctx); err != nil {
		return Receipt{}, err
	}
	receipt := newReceipt(summary)
	if receipt.ProcessID, err = change.commitBatches(ctx, st.PG, w.batches, []int64{summary.Rows}); err != nil {
		return Receipt{}, err
	}
	if err := mergeSmallBatches(ctx, st, change.List); err != nil {
		return receipt, errors.Join(errors.New("the list is stored, but merging its batches failed"), err)
	}
	return receipt, nil
}

// applyDefaults sets the default kind and country of options from the list's settings.
func (c Change) applyDefaults(ctx context.Context, st *clickhouse.Store, options listfile.Options) (listfile.Options, error) {
	var country string
	err := st.PG.QueryRow(ctx, "select coalesce(country, ''), coalesce(kind, '') from audience.get_list_defaults($1, $2)",
		c.List, c.Replaces).Scan(&country, &options.DefaultKind)
	if options.Country = cmp.Or(options.Country, country); err == nil && options.Country != "" {
		options.Country, err = checkCountry(options.Country)
	}
	return options, err
}

func checkCountry(code string) (string, error) {
	country, err := contact.ParseCountry(code)
	if err != nil {
		return "", InputError{err}
	}
	return country, nil
}

func (c Change) commitBatches(ctx context.Context, pg source.Querier, batches []*batch, ends []int64) (processID int64, err error) {
	return processID, pg.QueryRow(ctx, "select audience.commit_list($1, $2, $3, $4, $5, $6)",
		c.List, batches, ends, c.Replaces, c.Suppress, c.Force).Scan(&processID)
}
