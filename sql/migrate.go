// Package sql holds Muster's Postgres schemas and installs them.
//
// Schemas tq and audience each have their own sequence of tern migrations and
// their own version table, so the task queue can be installed alone. Tables
// change in migrations/SCHEMA. Functions, triggers and views are written in
// code/SCHEMA and reach a database as a snapshot, which the last migration of
// the sequence installs.
package sql

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/tern/v2/migrate"
)

//go:embed all:migrations
var files embed.FS

// A schema is a Postgres schema and the sequence of migrations that builds it.
type schema string

const (
	queueSchema    schema = "tq"
	audienceSchema schema = "audience"
)

// Migrate installs or upgrades schemas tq and audience. Several callers may run it at once.
func Migrate(ctx context.Context, conn *pgx.Conn) error {
	if err := queueSchema.migrate(ctx, conn); err != nil {
		return err
	}
	return audienceSchema.migrate(ctx, conn)
}

// MigrateQueue installs or upgrades schema tq alone.
func MigrateQueue(ctx context.Context, conn *pgx.Conn) error {
	return queueSchema.migrate(ctx, conn)
}

// migrationLockID is the advisory lock that tern takes, so that an earlier release's migrate waits too.
const migrationLockID = 9628173550095224

// migrate applies tern's migrations itself, because tern holds a session-level
// lock and uses the default isolation level. Neither works behind a transaction pooler.
func (s schema) migrate(ctx context.Context, conn *pgx.Conn) error {
	migrations, err := s.loadMigrations(ctx)
	if err != nil {
		return fmt.Errorf("load the migrations of schema %s: %w", s, err)
	}
	for isCurrent := false; !isCurrent; {
		err := pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) (err error) {
			isCurrent, err = s.applyNextChange(ctx, tx, migrations)
			return err
		})
		if mismatch, ok := errors.AsType[*VersionError](err); ok {
			return mismatch
		} else if err != nil {
			return fmt.Errorf("migrate schema %s: %w", s, err)
		}
	}
	return nil
}

func (s schema) loadMigrations(ctx context.Context) ([]*migrate.Migration, error) {
	loader, err := migrate.NewMigrator(ctx, nil, s.versionTable())
	if err != nil {
		return nil, err
	}
	sequence, err := s.openMigrations()
	if err != nil {
		return nil, err
	}
	err = loader.LoadMigrations(literalBracesFS{sequence})
	return loader.Migrations, err
}

// applyNextChange sets one missing replica identity or, if none is missing, applies one migration.
func (s schema) applyNextChange(ctx context.Context, tx pgx.Tx, migrations []*migrate.Migration) (isCurrent bool, err error) {
	if _, err := tx.Exec(ctx, fmt.Sprintf("select pg_advisory_xact_lock(%d)", migrationLockID)); err != nil {
		return false, err
	}
	version, err := s.readDatabaseVersion(ctx, tx)
	if err != nil {
		return false, err
	}
	if version > len(migrations) {
		return false, &VersionError{Schema: string(s), Database: version, Program: len(migrations)}
	}
	if isChanged, err := s.setReplicaIdentity(ctx, tx); err != nil || isChanged {
		return false, err
	}
	if version == len(migrations) {
		return true, nil
	}
	if version == 0 {
		if err := s.createSchema(ctx, tx); err != nil {
			return false, err
		}
	}
	if _, err := tx.Exec(ctx, migrations[version].UpSQL); err != nil {
		return false, fmt.Errorf("%s: %w", migrations[version].Name, err)
	}
	_, err = tx.Exec(ctx, fmt.Sprintf("update %s set version = %d", s.versionTable(), version+1))
	return false, err
}

// createSchema creates the schema and its version table. It tests for the schema first, because "create schema if not
// exists" requires the CREATE privilege on the database even if the schema exists.
func (s schema) createSchema(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(`
		do $$ begin if to_regnamespace('%[1]s') is null then create schema %[1]s; end if; end $$;
		create table if not exists %[2]s (version int4 primary key);
		insert into %[2]s values (0) on conflict do nothing`, s, s.versionTable()))
	return err
}

// setReplicaIdentity sets REPLICA IDENTITY FULL on one table that has no primary key. A publication of all tables
// otherwise refuses updates and deletes, including those of the next migration. Postgres logs the old rows only
// when wal_level is logical. Each transaction locks one table, so it cannot deadlock with a working runner.
func (s schema) setReplicaIdentity(ctx context.Context, tx pgx.Tx) (isChanged bool, err error) {
	var table string
	err = tx.QueryRow(ctx, `
		select c.oid::regclass::text from pg_class c
		where c.relnamespace = to_regnamespace($1) and c.relkind = 'r' and c.relreplident = 'd' and pg_has_role(c.relowner, 'usage')
			and not exists (select from pg_index i where i.indrelid = c.oid and i.indisprimary and i.indimmediate)
		limit 1`, pgx.QueryExecModeExec, string(s)).Scan(&table)
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	_, err = tx.Exec(ctx, "alter table "+table+" replica identity full")
	return true, err
}

func (s schema) openMigrations() (fs.FS, error) {
	return fs.Sub(files, path.Join("migrations", string(s)))
}

func (s schema) versionTable() string { return string(s) + ".schema_version" }
