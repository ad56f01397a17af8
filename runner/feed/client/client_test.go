package client_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/feed/client"
)

const (
	snapshot = "event: snapshot\ndata: " + `{"audience":"vip","version":1,"size":1,"last":true,"entered":["1"]}` + "\n\n" +
		"event: position\ndata: " + `{"position":5}` + "\n\n"
	change = "event: change\ndata: " + `{"audience":"vip","version":%d,"position":6,"size":%d,"last":%t,"entered":["2"]}` + "\n\n"
)

// Each server sends a snapshot and one more event, and then sends nothing.
func TestCache_Reconnect(t *testing.T) {
	for name, test := range map[string]struct {
		nextEvent, expectedQuery string
		containsSecondClient     bool
	}{
		"a dead connection resumes":     {fmt.Sprintf(change, 2, 2, true), "after=6", true},
		"half a version is not applied": {fmt.Sprintf(change, 2, 2, false), "after=5", false},
		"a wrong size reloads":          {fmt.Sprintf(change, 2, 9, true), "", true},
		"a skipped version reloads":     {fmt.Sprintf(change, 3, 2, true), "", false},
		"a reset reloads":               {"event: reset\nid:\ndata: {}\n\n", "", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			queries, isOpen := make(chan string, 100), new(atomic.Bool)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				// On a busy machine the cache may time out before its snapshot.
				if r.URL.RawQuery == "" && !isOpen.Load() {
					fmt.Fprint(w, snapshot+test.nextEvent)
					w.(http.Flusher).Flush()
				} else {
					queries <- r.URL.RawQuery
				}
				<-r.Context().Done()
			}))
			defer server.Close()
			cache, err := client.Open(t.Context(), client.Config{URL: server.URL, Silence: 3 * time.Second})
			require.NoError(t, err)
			defer cache.Close()
			isOpen.Store(true)

			assert.Equal(t, test.expectedQuery, <-queries)
			assert.True(t, cache.Contains("vip", "1"))
			assert.Equal(t, test.containsSecondClient, cache.Contains("vip", "2"))
			assert.Error(t, cache.Status().Err)
			assert.Positive(t, cache.Status().Lag)
		})
	}
}
