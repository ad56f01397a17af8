package httpapi_test

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/runner/internal/httpapi"
	"github.com/muster-engine/muster/runner/internal/metrics"
	"github.com/muster-engine/muster/tests/testenv"
)

type openAPI struct {
	Paths map[string]map[string]struct {
		Security []struct{ Token []string }
	}
}

func TestRoutes_RequireTokenScope(t *testing.T) {
	c := newFixture(t)
	anonymous, unknownToken := c, c
	anonymous.Token, unknownToken.Token = "", "muster_"+strings.Repeat("0", 64)
	withoutScope := map[string]testenv.HTTPClient{"read": c.WithScopes("ingest"), "write": c.WithScopes("read", "ingest"), "ingest": c.WithScopes("write")}

	document := anonymous.Call[openAPI](http.StatusOK, "GET /openapi.json", "")
	require.Contains(t, document.Paths, "/metrics")
	for path, operations := range document.Paths {
		for method, operation := range operations {
			route := strings.ToUpper(method) + " " + regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "1")
			response := anonymous.Send(route+"?token="+c.Token, "")
			assert.Equal(t, http.StatusUnauthorized, response.Status, route)
			assert.Equal(t, "Bearer", response.Header.Get("WWW-Authenticate"), route)
			assert.Equal(t, http.StatusUnauthorized, unknownToken.Send(route, "").Status, route)
			assert.Equal(t, http.StatusForbidden, withoutScope[operation.Security[0].Token[0]].Send(route, "").Status, route)
			// A browser asks this before it lets another site send a token.
			assert.Empty(t, anonymous.Send("OPTIONS "+strings.Fields(route)[1], "").Header.Get("Access-Control-Allow-Origin"), route)
		}
	}
}

func TestTokenCommands_Lifecycle(t *testing.T) {
	c := newFixture(t)
	token, _ := c.RunMuster("token", "create", "crm", "--scope", "write")
	c.Token = strings.TrimSpace(token)
	assert.JSONEq(t, `{"name": "crm", "scopes": ["read", "write"]}`, c.Send("GET /v1/token", "").Body)
	assert.NotContains(t, c.QueryValue[string]("select t::text from audience.token t where name = 'crm'"), c.Token[7:])

	listed, _ := c.RunMuster("token", "list")
	assert.Regexp(t, `crm +read,write `, listed)
	for expectedText, args := range map[string][]string{
		"already a token": {"create", "crm"},
		"the scopes":      {"create", "x", "--scope", "admin"},
		"soon":            {"create", "x", "--lifetime", "soon"},
		"no token":        {"revoke", "x"},
	} {
		assert.Contains(t, c.RunMusterExpectingError(append([]string{"token"}, args...)...), expectedText)
	}

	c.RunMuster("token", "revoke", "crm")
	assert.Equal(t, http.StatusUnauthorized, c.Send("GET /v1/token", "").Status)
}

func TestToken_Expiry(t *testing.T) {
	c := newFixture(t)
	c.Token = c.QueryValue[string]("select audience.create_token('brief', lifetime => '1 hour')")
	assert.Equal(t, http.StatusOK, c.Send("GET /v1/token", "").Status)
	c.ExecSQL("select tq.set_clock(now() + '61 minutes')")
	assert.Equal(t, http.StatusUnauthorized, c.Send("GET /v1/token", "").Status)
}

func TestStream_EndsOnTokenRevocation(t *testing.T) {
	t.Parallel()
	r := testenv.NewWithoutRunner(t)
	server, err := httpapi.New(t.Context(), r.Store, client.NewSetStore(r.Store), metrics.New(), httpapi.Options{TimeLimit: time.Hour})
	require.NoError(t, err)
	server.HandleFunc(httpapi.Route{Pattern: "GET /v1/stream", Scope: httpapi.Read, Summary: "Stream", Stream: true},
		func(w http.ResponseWriter, r *http.Request) error {
			_, hasDeadline := r.Context().Deadline()
			assert.False(t, hasDeadline)
			assert.NoError(t, http.NewResponseController(w).Flush())
			<-r.Context().Done()
			return nil
		})

	c := startServer(r, server).WithScopes("read")
	response, err := http.DefaultClient.Do(c.Request("GET /v1/stream", nil))
	require.NoError(t, err)
	defer response.Body.Close()
	c.ExecSQL("select audience.revoke_token(name) from audience.token")
	_, err = io.ReadAll(response.Body)
	assert.NoError(t, err)
}
