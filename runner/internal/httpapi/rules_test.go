package httpapi_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/runner/internal/httpapi"
)

func TestCount_Sizes(t *testing.T) {
	c := newFixture(t)
	for body, size := range map[string]int64{
		`{"rule": ` + teaRule + `}`:                        3,
		`{"rule": ` + teaRule + `, "as_of": "2025-01-31"}`: 2,
		// A float would round this to its neighbour, which one client has.
		`{"rule": {"source": "orders", "where": {"code": 9007199254740993}}}`: 2,
	} {
		assert.Equal(t, size, c.Call[httpapi.Count](http.StatusOK, "POST /v1/count", body).Size, body)
	}
}

func TestProblem_InvalidRequests(t *testing.T) {
	c := newFixture(t)
	for _, test := range []struct {
		route, body  string
		status       int
		expectedText string
	}{
		{"POST /v1/count", `{"rule": {"source": "orders", "wher": {}}}`, 422, `$.wher: unknown key \"wher\"","hint":"The valid keys are`},
		{"POST /v1/count", `{"rule": ` + teaRule + `, "as_of": "2025-02-31"}`, 422, "body.as_of"},
		{"POST /v1/count", `{"rule": {"source": "\u0000"}}`, 422, "Unicode"},
		{"POST /v1/count", `{"rule": ` + strings.Repeat(`{"not":`, 5000) + teaRule + strings.Repeat("}", 5001), 422, "deep"},
		{"POST /v1/count", teaRule, 422, "rule"},
		{"POST /v1/count", `{"rule": `, 400, "JSON"},
		{"POST /v1/count", `{"rule": {"source": "orders", "where": {"code": {"gt": 1}, "code": {"lt": 9}}}}`, 400, `/rule/where/code\" is given twice`},
		{"POST /v1/count", ``, 400, "required"},
		{"POST /v1/count", strings.Repeat(" ", httpapi.DefaultMaxBody+1), 413, "larger than 4.0 MiB"},
		{"POST /v1/count?asof=2025-01-01", `{"rule": ` + teaRule + `}`, 422, "query.asof"},
		{"GET /v1/count", ``, 405, "no route GET /v1/count"},
		{"GET /v1/nothing", ``, 404, "no route"},
	} {
		response := c.Send(test.route, test.body)
		assert.Equal(t, test.status, response.Status, response.Body)
		assert.Equal(t, "application/problem+json", response.Header.Get("Content-Type"))
		assert.Contains(t, response.Body, test.expectedText)
	}
}
