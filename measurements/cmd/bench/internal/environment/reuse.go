package environment

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/measurements/dataset"
	"github.com/muster-engine/muster/sql"
)

// PrepareBank generates the tables of bank, unless an earlier run left them with the same parameters. It registers no source.
// Generating resets the installation, so no runner may be running.
func (e *Environment) PrepareBank(ctx context.Context, bank dataset.Bank) error {
	bank.LastMonth = bank.MonthStart(dataset.Months - 1)
	manifestPath, manifest := filepath.Join(e.directory, "dataset.txt"), fmt.Sprintf("%+v\n", bank)
	stored, err := os.ReadFile(manifestPath)
	if string(stored) == manifest {
		return nil
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}

	// The manifest is absent while the tables are incomplete.
	if err := errors.Join(os.RemoveAll(manifestPath), e.Exec(ctx, "drop database if exists "+bank.Database+" sync", nil)); err != nil {
		return err
	}
	var hasSources bool
	if err := e.PG.QueryRow(ctx, "select exists (select from audience.source)").Scan(&hasSources); err != nil {
		return err
	} else if hasSources {
		if err := e.reset(ctx); err != nil {
			return err
		}
	}
	started := time.Now()
	fmt.Fprint(os.Stderr, "Generating the dataset")
	if err := bank.CreateTables(ctx, e.Store, func() { fmt.Fprint(os.Stderr, ".") }); err != nil {
		return err
	}
	if err := e.WaitForMerges(ctx); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, " %.0f s\n", time.Since(started).Seconds())
	return os.WriteFile(manifestPath, []byte(manifest), 0o600)
}

// PrepareSources is [Environment.PrepareBank] followed by the registration of the bank's sources.
func (e *Environment) PrepareSources(ctx context.Context, bank dataset.Bank) error {
	if err := e.PrepareBank(ctx, bank); err != nil {
		return err
	}
	return bank.Register(ctx, e.Store)
}

// WaitForMerges waits until ClickHouse has run no merge or mutation for a second. Those would compete with a measurement.
func (e *Environment) WaitForMerges(ctx context.Context) error {
	for lastBusy := time.Now(); time.Since(lastBusy) < time.Second; time.Sleep(100 * time.Millisecond) {
		if mergeCount, err := e.QueryCount(ctx, "select count() from system.merges"); err != nil {
			return err
		} else if mergeCount > 0 {
			lastBusy = time.Now()
		}
	}
	return nil
}

// schemaDigestQuery hashes the routines and columns of Muster's schemas.
const schemaDigestQuery = `
	select md5(coalesce(string_agg(definition, '' order by definition), '')) from (
		select pg_get_functiondef(oid) from pg_proc where pronamespace::regnamespace::text in ('tq', 'audience') and prokind in ('f', 'p')
		union all
		select concat_ws(' ', table_name, column_name, data_type) from information_schema.columns where table_schema in ('tq', 'audience')
	) definitions (definition)`

// hasCurrentSchema reports whether Postgres has the SQL that this program would install. It compares with a temporary
// database, because unreleased SQL changes without a new version number.
func (e *Environment) hasCurrentSchema(ctx context.Context) (bool, error) {
	if sql.Check(ctx, e.PG) != nil {
		return false, nil //nolint:nilerr // A missing or outdated schema is not an error here.
	}
	for _, statement := range []string{"drop database if exists reference", "create database reference"} {
		if _, err := e.PG.Exec(ctx, statement); err != nil {
			return false, err
		}
	}
	config := e.PG.Config().ConnConfig
	config.Database = "reference"
	reference, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return false, err
	}
	defer reference.Close(ctx)
	var expected, actual string
	err = errors.Join(sql.Migrate(ctx, reference),
		reference.QueryRow(ctx, schemaDigestQuery).Scan(&expected), e.PG.QueryRow(ctx, schemaDigestQuery).Scan(&actual))
	return actual == expected, err
}
