package httpapi_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/runner/internal/httpapi"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestSources_IndexProgress(t *testing.T) {
	c := newFixtureWithOptions(t, server.Options{Worker: bitmapworker.Options{IndexSize: 64 << 20}})
	c.RunMuster("index", "orders")
	testenv.WaitUntil(t, func(collect *assert.CollectT) {
		assert.Equal(collect, new(100.0), c.Call[httpapi.Source](http.StatusOK, "GET /v1/sources/orders", "").IndexedPercent)
	})
	metrics := c.Send("GET /metrics", "").Body
	assert.Regexp(t, `(?m)^muster_index_disk_bytes [1-9]`, metrics)
	assert.Contains(t, metrics, "\nmuster_index_disk_limit_bytes 6.7108864e+07\n")

	// A second runner that has indexed 2 of the 5 rows determines the figure.
	c.ExecSQL(`select audience.record_index_status(id, generation, 'second runner',
		'{"total_rows": 5, "indexed_rows": 2, "pieces": 1, "bytes": 100, "note": ""}', false) from audience.source`)
	assert.Equal(t, new(40.0), c.Call[httpapi.Items[httpapi.Source]](http.StatusOK, "GET /v1/sources", "").Items[0].IndexedPercent)
	stdout, _ := c.RunMuster("source", "list")
	assert.Regexp(t, `population +indexed\norders .* 40\.0%\n`, stdout)
}
