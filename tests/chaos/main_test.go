// Package chaos_test injects random faults into an installation under load, and then checks that no result was
// wrong, no data was lost and no resource leaked. `make chaos` is the long run.
package chaos_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/muster-engine/muster/tests/testenv"
)

var (
	seed       = flag.Uint64("seed", 1, "the seed of the data, the rules and the order of the faults")
	faultCount = flag.Int("faults", len(faults), "how many faults to inject")
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestChaos_RandomFaults(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	w := newWorkload(c)

	ctx, stopWorkload := context.WithCancel(t.Context())
	var operations sync.WaitGroup
	defer operations.Wait()
	defer stopWorkload()
	for _, operation := range w.listOperations() {
		operations.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				operation()
			}
		})
	}

	// Each kind of fault is injected once before any is repeated.
	random, startTime := rand.New(rand.NewPCG(*seed, 1)), time.Now()
	var order []int
	for n := 0; n < *faultCount && !t.Failed(); n++ {
		if n%len(faults) == 0 {
			order = random.Perm(len(faults))
		}
		// Wait for 3 results or 1 second, so that most faults hit a recovered installation and some hit one that is still recovering.
		resultCount, deadline := w.resultCount.Load(), time.Now().Add(time.Second)
		for w.resultCount.Load() < resultCount+3 && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
		newRandomSleep(random, 300*time.Millisecond)()
		fault := faults[order[n%len(faults)]]
		t.Logf("%s fault %d: %s (%d results so far)", time.Now().Format(time.TimeOnly), n+1, fault.name, w.resultCount.Load())
		fault.inject(c, random)
	}
	stopWorkload()
	operations.Wait()
	if t.Failed() {
		return
	}

	w.waitUntilIdle()
	c.checkProcesses()
	w.checkVersions()
	w.checkLoads()
	c.checkDictionary()
	c.checkLeaks()
	w.receiver.checkOutputDirectory(t)
	t.Logf("%d faults in %s: %d results, %d loads and %d versions checked",
		*faultCount, time.Since(startTime).Round(time.Second), w.resultCount.Load(), w.sales.fileCount, len(w.published))
}
