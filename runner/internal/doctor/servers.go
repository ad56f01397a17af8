package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/sql"
)

const minPostgresVersion = 15

func checkPostgres(ctx context.Context, store *clickhouse.Store) (string, error) {
	var (
		major            int
		isFsyncOn, isTLS bool
	)
	err := store.PG.QueryRow(ctx, `select current_setting('server_version_num')::int / 10000, current_setting('fsync')::boolean,
		exists (select from pg_stat_ssl where pid = pg_backend_pid() and ssl)`).Scan(&major, &isFsyncOn, &isTLS)
	switch {
	case err != nil:
		return "", fmt.Errorf("check MUSTER_POSTGRES, and that the server is up: %w", err)
	case major < minPostgresVersion:
		return "", fmt.Errorf("version %d is too old: upgrade to %d or later", major, minPostgresVersion)
	case !isFsyncOn:
		return "", errors.New("a power failure could lose commits: turn fsync on")
	case isTLS:
		return fmt.Sprintf("version %d, over TLS", major), nil
	}
	return fmt.Sprintf("version %d, without TLS", major), nil
}

func checkRole(ctx context.Context, store *clickhouse.Store) (string, error) {
	var (
		user              string
		isOwner, isWorker *bool
	)
	err := store.PG.QueryRow(ctx, `
		select quote_ident(current_user), bool_and(pg_has_role(n.nspowner, 'usage')), bool_and(has_function_privilege(p.oid, 'execute'))
		from pg_namespace n join pg_proc p on p.pronamespace = n.oid where n.nspname = 'audience'`).Scan(&user, &isOwner, &isWorker)
	switch {
	case err != nil:
		return "", err
	case isOwner == nil:
		return "", errors.New("this database has no schema audience: run `muster migrate`")
	case *isOwner:
		return user + " is the administrator", nil
	case *isWorker:
		return user + " is a worker", nil
	}
	return "", fmt.Errorf("%[1]s cannot be a runner: use another role, or have the administrator run select audience.set_role('%[1]s', 'worker')", user)
}

func checkSchemas(ctx context.Context, store *clickhouse.Store) (string, error) {
	return "at this program's version", sql.Check(ctx, store.PG)
}

func checkClickHouse(ctx context.Context, store *clickhouse.Store) (string, error) {
	versions, err := store.SelectStrings(ctx, "select version()", nil)
	if clickhouse.IsMisconfigured(err) {
		return "", err
	} else if err != nil {
		return "", fmt.Errorf("check MUSTER_CLICKHOUSE, and that the server is up: %w", err)
	}
	return "version " + versions[0], nil
}

func checkSettings(ctx context.Context, store *clickhouse.Store) (string, error) {
	notes, err := store.CheckSettings(ctx)
	return strings.Join(append([]string{"ClickHouse accepts Muster's settings"}, notes...), "; "), err
}

func checkGrants(ctx context.Context, store *clickhouse.Store) (string, error) {
	var missingGrants []string
	for _, grant := range []string{
		"SELECT, INSERT, CHECK, ALTER TABLE, CREATE TABLE, CREATE VIEW, DROP TABLE, DROP VIEW ON " + clickhouse.Quote(store.Database) + ".*",
		"TABLE ENGINE ON MergeTree",
		"TABLE ENGINE ON ReplacingMergeTree",
		"SELECT ON system.parts",
		"SELECT ON system.parts_columns",
		"SELECT ON system.detached_parts",
		"SELECT ON system.mutations",
	} {
		var isGranted bool
		if err := store.CH.QueryRow(ctx, "CHECK GRANT "+grant).Scan(&isGranted); err != nil {
			return "", err
		}
		if !isGranted {
			missingGrants = append(missingGrants, "GRANT "+grant)
		}
	}
	if len(missingGrants) > 0 {
		return "", fmt.Errorf("the ClickHouse user needs %s", strings.Join(missingGrants, "; "))
	}
	return "all that a runner needs in database " + store.Database, nil
}

func checkRunners(ctx context.Context, store *clickhouse.Store) (string, error) {
	var runnerCount int
	if err := store.PG.QueryRow(ctx, "select runners from audience.activity()").Scan(&runnerCount); err != nil {
		return "", err
	}
	if runnerCount == 0 {
		return "", errors.New("none is running: start one with `muster run`")
	}
	return fmt.Sprintf("%d running", runnerCount), nil
}
