package chaos_test

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
)

// receiver is a webhook endpoint that applies deliveries as docs/delivery.md specifies. outputDirectory is a second destination.
type receiver struct {
	outputDirectory string

	mu        sync.Mutex
	seenKeys  map[string]bool
	audiences map[string]*audienceState
	// deliveredMembers has the receiver's members at the end of each delivery.
	deliveredMembers map[webhook.Header][]string
}

type audienceState struct {
	delivery int64
	// entered has the clients that the current delivery has added.
	members, entered map[string]bool
}

func newReceiver(c *cluster) *receiver {
	r := &receiver{outputDirectory: c.T.TempDir(), seenKeys: map[string]bool{}, audiences: map[string]*audienceState{}, deliveredMembers: map[webhook.Header][]string{}}
	server := httptest.NewServer(r)
	c.T.Cleanup(server.Close)
	c.ExecSQL(`select audience.add_destination('hook', $1, '{"batch": 10}'), audience.add_destination('folder', $2)`, server.URL, r.outputDirectory)
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var batch webhook.Batch
	if err := json.NewDecoder(request.Body).Decode(&batch); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.audiences[batch.Audience] == nil {
		r.audiences[batch.Audience] = &audienceState{members: map[string]bool{}}
	}
	state := r.audiences[batch.Audience]
	if r.seenKeys[batch.Key] || batch.Delivery < state.delivery {
		return
	}
	if r.seenKeys[batch.Key] = true; batch.Delivery > state.delivery {
		state.delivery, state.entered = batch.Delivery, map[string]bool{}
	}
	for _, id := range batch.Exited {
		delete(state.members, id)
	}
	for _, id := range batch.Entered {
		state.members[id], state.entered[id] = true, true
	}
	if batch.Last && batch.Full {
		state.members = state.entered
	}
	if batch.Last {
		r.deliveredMembers[batch.Header] = sortKeys(state.members)
	}
}

func sortKeys(set map[string]bool) []string {
	return append([]string{}, slices.Sorted(maps.Keys(set))...)
}
