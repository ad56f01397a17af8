package schema_test

import (
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/tests/testenv"
)

// codeObjectsQuery lists every routine, view and trigger, with a digest of its definition, comment and privileges.
const codeObjectsQuery = `
	with object (schema, class, id, definition) as (
		select pronamespace, tableoid, oid, concat(pg_get_functiondef(oid), proacl) from pg_proc where prokind in ('f', 'p')
		union all
		select relnamespace, tableoid, oid, concat(pg_get_viewdef(oid), reloptions, relacl) from pg_class where relkind = 'v'
		union all
		select c.relnamespace, t.tableoid, t.oid, pg_get_triggerdef(t.oid)
		from pg_trigger t join pg_class c on c.oid = t.tgrelid where not t.tgisinternal
	)
	select o.type, o.identity, md5(concat(definition, obj_description(id, class::regclass::name)))
	from object, pg_identify_object(class, id, 0) o
	where object.schema in ('tq'::regnamespace, 'audience'::regnamespace)
	order by 1, 2`

// Every database applies all snapshots in order, and a snapshot drops nothing, so migrations must drop obsolete objects.
func TestMigrate_LeavesNoObsoleteCode(t *testing.T) {
	t.Parallel()
	conn := connect(t, testenv.NewPostgres(t))
	type object struct{ Type, Identity, Digest string }
	listObjects := func() []object {
		rows, _ := conn.Query(t.Context(), codeObjectsQuery)
		objects, err := pgx.CollectRows(rows, pgx.RowToStructByPos[object])
		require.NoError(t, err)
		return objects
	}
	execSQL := func(statement string) {
		_, err := conn.Exec(t.Context(), statement)
		require.NoError(t, err)
	}

	upgraded := listObjects()
	for _, o := range upgraded {
		execSQL("drop " + o.Type + " if exists " + o.Identity + " cascade")
	}
	require.Empty(t, listObjects())
	// The last migration of each sequence is its newest snapshot.
	execSQL("update tq.schema_version set version = version - 1; update audience.schema_version set version = version - 1")
	require.NoError(t, sql.Migrate(t.Context(), conn))

	fresh := listObjects()
	require.Empty(t, slices.DeleteFunc(upgraded, func(o object) bool { return slices.Contains(fresh, o) }),
		"sql/code no longer has these: drop them in a migration")
}

func TestFunctions_SetSearchPathUnlessInternal(t *testing.T) {
	t.Parallel()
	conn := connect(t, testenv.NewPostgres(t))
	_, err := conn.Exec(t.Context(), "select audience.set_role('pg_signal_backend', 'submitter')")
	require.NoError(t, err)
	rows, _ := conn.Query(t.Context(), `
		select oid::regprocedure::text from pg_proc
		where pronamespace in ('tq'::regnamespace, 'audience'::regnamespace) and prokind = 'f'
			and 'search_path=pg_catalog, pg_temp' <> all (coalesce(proconfig, '{}'))
			and (prosecdef or prosqlbody is null and (
				prorettype = 'trigger'::regtype or obj_description(oid) is not null or has_function_privilege('pg_signal_backend', oid, 'execute')))`)
	exposed, err := pgx.CollectRows(rows, pgx.RowTo[string])
	require.NoError(t, err)
	require.Empty(t, exposed)
}
