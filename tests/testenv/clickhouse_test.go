package testenv_test

import (
	"net/http"
	"net/url"
	"testing"

	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestNewClickHouse_CreatesAndDropsDatabase(t *testing.T) {
	var tables []string
	getStatus := func(table string) int {
		response, err := http.Get(testenv.GetClickHouseHTTP(t) + "?query=" + url.QueryEscape("SELECT * FROM "+table))
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	t.Run("while a test runs", func(t *testing.T) {
		for range 2 {
			options, err := clickhousego.ParseDSN(testenv.NewClickHouse(t))
			require.NoError(t, err)
			conn, err := clickhousego.Open(options)
			require.NoError(t, err)
			require.NoError(t, conn.Exec(t.Context(), "CREATE TABLE t (n Int8) ORDER BY n"))
			require.NoError(t, conn.Close())
			tables = append(tables, options.Auth.Database+".t")
			require.Equal(t, http.StatusOK, getStatus(tables[len(tables)-1]))
		}
	})
	for _, table := range tables {
		require.Equal(t, http.StatusNotFound, getStatus(table))
	}
}
