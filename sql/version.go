package sql

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/tern/v2/migrate"
)

// A Querier is a connection, a pool or a transaction.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// A VersionError reports a schema that is older or newer than this program.
type VersionError struct {
	Schema   string
	Database int // 0 if the schema is not installed
	Program  int
}

func (e *VersionError) Error() string {
	remedy := "run `muster migrate`"
	if e.Database > e.Program {
		remedy = "upgrade muster"
	}
	return fmt.Sprintf("schema %s is at version %d and this program needs version %d: %s",
		e.Schema, e.Database, e.Program, remedy)
}

// Check returns a [*VersionError] unless both schemas are at this program's versions.
func Check(ctx context.Context, db Querier) error {
	if err := queueSchema.checkVersion(ctx, db); err != nil {
		return err
	}
	return audienceSchema.checkVersion(ctx, db)
}

// CheckQueue is [Check] for schema tq alone.
func CheckQueue(ctx context.Context, db Querier) error {
	return queueSchema.checkVersion(ctx, db)
}

func (s schema) checkVersion(ctx context.Context, db Querier) error {
	program, err := s.getProgramVersion()
	if err != nil {
		return fmt.Errorf("list the migrations of schema %s: %w", s, err)
	}
	database, err := s.readDatabaseVersion(ctx, db)
	if err != nil {
		return fmt.Errorf("read the version of schema %s: %w", s, err)
	}
	if database != program {
		return &VersionError{Schema: string(s), Database: database, Program: program}
	}
	return nil
}

func (s schema) getProgramVersion() (int, error) {
	sequence, err := s.openMigrations()
	if err != nil {
		return 0, err
	}
	migrations, err := migrate.FindMigrations(sequence)
	return len(migrations), err
}

func (s schema) readDatabaseVersion(ctx context.Context, db Querier) (int, error) {
	var isInstalled bool
	// QueryExecModeExec prepares no statement, so db may be any connection behind a transaction pooler.
	err := db.QueryRow(ctx, "select to_regclass($1) is not null", pgx.QueryExecModeExec, s.versionTable()).Scan(&isInstalled)
	if err != nil || !isInstalled {
		return 0, err
	}
	var version int
	err = db.QueryRow(ctx, "select version from "+s.versionTable(), pgx.QueryExecModeExec).Scan(&version)
	return version, err
}
