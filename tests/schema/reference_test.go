package schema_test

import (
	"flag"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/testenv"
)

var update = flag.Bool("update", false, "write docs/sql.md from the schemas' comments")

const referenceIntro = `# SQL reference

This page is generated from the comments in the schemas, which ` + "`\\df+` and `\\d+`" + ` show in psql. Anything not listed is internal.
A procedure commits while it waits, so run it with ` + "`call`" + `, outside a transaction block. A function runs in your transaction.
[Operations](operations.md#postgres-roles) lists the privileges of each role.
`

// referenceQuery renders every routine, table and view that has a comment as Markdown, by schema and kind.
// It omits those whose comment starts with "Internal.".
const referenceQuery = `
	with entry (schema, heading, name, signature, comment) as (
		select p.pronamespace, 'functions and procedures', p.proname,
			case p.prokind when 'p' then 'call ' else '' end || p.oid::regproc || '('
				|| regexp_replace(pg_get_function_arguments(p.oid), '\mIN |::[a-z ]+(\[\])?', '', 'g') || ')'
				|| coalesce(' returns ' || nullif(pg_get_function_result(p.oid), 'void'), ''),
			obj_description(p.oid, 'pg_proc')
		from pg_proc p
		union all
		select c.relnamespace, 'tables and views', c.relname, c.oid::regclass::text, obj_description(c.oid, 'pg_class')
		from pg_class c where c.relkind in ('r', 'v')
	), section as (
		select schema::regnamespace::text, heading, string_agg(
			format('| %1$s%2$s%1$s | %3$s |', chr(96), signature, replace(comment, '|', '\|')), e'\n' order by name collate "C") as rows
		from entry where schema::regnamespace::text in ('audience', 'tq') and comment not like 'Internal.%'
		group by 1, 2
	)
	select string_agg(format(e'\n## %s: %s\n\n| Name | Purpose |\n|---|---|\n%s\n', schema, heading, rows), '' order by schema, heading) from section`

func TestSQLReference_MatchesComments(t *testing.T) {
	t.Parallel()
	conn := connect(t, testenv.NewPostgres(t))
	var tables string
	require.NoError(t, conn.QueryRow(t.Context(), referenceQuery).Scan(&tables))

	const pagePath = "../../docs/sql.md"
	if *update {
		require.NoError(t, os.WriteFile(pagePath, []byte(referenceIntro+tables), 0o600))
	}
	actual, err := os.ReadFile(pagePath)
	require.NoError(t, err)
	assert.Equal(t, referenceIntro+tables, string(actual), "run: go test ./tests/schema -run Reference -update")
}
