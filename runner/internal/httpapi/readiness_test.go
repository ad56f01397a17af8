package httpapi_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/runner/internal/httpapi"
	"github.com/muster-engine/muster/runner/internal/metrics"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestReadiness_NamesClickHouseSetting(t *testing.T) {
	t.Parallel()
	const password = "test-password"
	cases := []struct{ user, profile, expectedDetail string }{
		{"read_only", "<readonly>2</readonly>", "ClickHouse is read-only"},
		{"constant", "<limit>1000</limit><constraints><limit><readonly/></limit></constraints>",
			"ClickHouse does not let Muster change its setting limit"},
	}
	usersDirectory := filepath.Join(t.TempDir(), "users.d")
	require.NoError(t, os.Mkdir(usersDirectory, 0o700))
	for _, test := range cases {
		config := fmt.Appendf(nil, `<clickhouse><profiles><%[1]s>%[2]s</%[1]s></profiles><users><%[1]s>
			<password>%[3]s</password><profile>%[1]s</profile><default_database>default</default_database>
			<grants><query>GRANT ALL ON *.*</query></grants></%[1]s></users></clickhouse>`, test.user, test.profile, password)
		require.NoError(t, os.WriteFile(filepath.Join(usersDirectory, test.user+".xml"), config, 0o600))
	}
	clickHouse, err := embedded.NewClickHouse(filepath.Dir(usersDirectory))
	require.NoError(t, err)
	t.Cleanup(clickHouse.Stop)
	require.NoError(t, clickHouse.Start(t.Context()))
	administrator := testenv.NewOnServers(t, testenv.NewPostgres(t), clickHouse.DSN("muster"))

	for _, test := range cases {
		t.Run(test.user, func(t *testing.T) {
			dsn, err := url.Parse(administrator.ClickHouseDSN)
			require.NoError(t, err)
			dsn.User = url.UserPassword(test.user, password)
			installation := testenv.Open(t, administrator.PostgresDSN, dsn.String())

			// A runner would fail to start with these settings, so the server runs without one.
			api, err := httpapi.New(t.Context(), installation.Store, nil, metrics.New(), httpapi.Options{})
			require.NoError(t, err)
			c := startServer(installation, api)
			testenv.WaitUntil(t, func(collect *assert.CollectT) {
				assert.Equal(collect, test.expectedDetail, c.Call[httpapi.Problem](http.StatusServiceUnavailable, "GET /readyz", "").Detail)
			})
		})
	}
}
