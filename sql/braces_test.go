package sql

import (
	"testing"
	"testing/fstest"

	"github.com/jackc/tern/v2/migrate"
	"github.com/stretchr/testify/require"
)

func TestLiteralBracesFS_PreservesSQLText(t *testing.T) {
	const (
		table    = `select '{{1,2},{3,4}}', '{{{"a"}}}', '{"a": {"b": 1}}', '{{ .name }}', '{{templates}}';`
		function = table + "\n---- create above / drop below ----\nselect 2;"
	)
	migrator, err := migrate.NewMigrator(t.Context(), nil, "unused")
	require.NoError(t, err)

	require.NoError(t, migrator.LoadMigrations(literalBracesFS{fstest.MapFS{
		"001_tables.sql":          {Data: []byte(table + "\n---- create above / drop below ----\nselect 3;")},
		"002_install_code.sql":    {Data: []byte(`{{ install_snapshot "1" }}`)},
		"snapshots/1/install.sql": {Data: []byte(`{{template "a/b/f.sql" .}}`)},
		"snapshots/1/a/b/f.sql":   {Data: []byte(function)},
	}}))

	require.Len(t, migrator.Migrations, 2)
	require.Equal(t, table, migrator.Migrations[0].UpSQL)
	require.Equal(t, function, migrator.Migrations[1].UpSQL)
}
