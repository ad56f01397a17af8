package clickhouse

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
)

// schemaFiles has one statement per file, run in the order of the file names. Each is idempotent, since ClickHouse has
// no transactional DDL. A released file is never edited: a change to a table goes in a new file.
//
//go:embed schema/*.sql
var schemaFiles embed.FS

// membersView is replaced by every migration, so its file is edited in place.
//
//go:embed members_view.sql
var membersView string

var tableEnginePattern = regexp.MustCompile(`engine = (\w*MergeTree)`)

// Migrate creates or upgrades Muster's database in ClickHouse and associates it with
// the Postgres database, whose own schema must be installed already. In a
// database with the Replicated engine, the tables are replicated.
func (s *Store) Migrate(ctx context.Context) error {
	var params Params
	engineQuery := "select engine from system.databases where name = " + params.Text(s.Database)
	engines, err := s.SelectStrings(ctx, engineQuery, params)
	if err == nil && len(engines) == 0 {
		// The server selects the engine: Atomic, or on ClickHouse Cloud one of its own.
		if err = s.Exec(ctx, "create database if not exists "+Quote(s.Database), nil); err == nil {
			engines, err = s.SelectStrings(ctx, engineQuery, params)
		}
	}
	if err != nil {
		return fmt.Errorf("create ClickHouse database %s: %w", s.Database, err)
	}
	files, err := fs.Glob(schemaFiles, "schema/*.sql")
	if err != nil {
		return err
	}
	for _, file := range files {
		statement, err := schemaFiles.ReadFile(file)
		if err != nil {
			return err
		}
		if slices.Contains(engines, "Replicated") {
			statement = tableEnginePattern.ReplaceAll(statement, []byte("engine = Replicated$1"))
		}
		if err := s.execDDL(ctx, string(statement)); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
	}
	if err := s.createViews(ctx); err != nil {
		return fmt.Errorf("create the views of members: %w", err)
	}
	if err := s.recordInstallationID(ctx); err != nil {
		return err
	}
	return s.CheckConsistency(ctx)
}

// execDDL runs a statement that is written for a database named muster.
func (s *Store) execDDL(ctx context.Context, statement string) error {
	return s.Exec(ctx, strings.ReplaceAll(statement, "muster.", Quote(s.Database)+"."), nil)
}

// createViews creates members, whose parameter version is optional, and version_members, which requires it.
// Where the server has no optional parameters, members has only the parameter audience.
func (s *Store) createViews(ctx context.Context) error {
	const optionalVersion = "{version:Nullable(String)}"
	members := membersView
	_, err := s.SelectStrings(ctx, "select ifNull("+optionalVersion+", '')", nil)
	if exception, ok := errors.AsType[*Error](err); ok && exception.IsCode(errUnknownQueryParameter) {
		members = strings.Replace(members, optionalVersion, "cast(null as Nullable(String))", 1)
	} else if err != nil {
		return err
	}
	if err := s.execDDL(ctx, members); err != nil {
		return err
	}
	return s.execDDL(ctx, strings.NewReplacer(optionalVersion, "{version:String}", "muster.members", "muster.version_members").Replace(membersView))
}

// recordInstallationID writes the installation's id into a ClickHouse database that has none. It writes nothing if the
// installation has already numbered clients, so that CheckConsistency rejects an empty database.
func (s *Store) recordInstallationID(ctx context.Context) error {
	var id string
	var isNew bool
	err := s.PG.QueryRow(ctx, "select installation, committed = 0 from audience.settings, audience.dictionary").Scan(&id, &isNew)
	if err != nil || !isNew {
		return err
	}
	var params Params
	return s.Exec(ctx, fmt.Sprintf("insert into %[1]s select %[2]s where (select count() from %[1]s) = 0",
		s.Table("installation"), params.Value("UUID", id)), params)
}
