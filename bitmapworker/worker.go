// Package bitmapworker holds the handlers of the audience engine's tasks. It
// keeps no state that another runner could not load from ClickHouse, and holds no
// scheduling policy: audience.task_type says how each type of task is run.
package bitmapworker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/erase"
	"github.com/muster-engine/muster/bitmapworker/internal/exec"
	"github.com/muster-engine/muster/bitmapworker/internal/indexer"
	"github.com/muster-engine/muster/bitmapworker/internal/memory"
	"github.com/muster-engine/muster/bitmapworker/internal/publish"
	"github.com/muster-engine/muster/bitmapworker/internal/query"
	"github.com/muster-engine/muster/bitmapworker/internal/segment"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/list"
	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// The defaults of [Options].
const (
	DefaultMemory    = 2 << 30
	DefaultIndexSize = 20 << 30
)

// budgetPercent is the share of [Options.Memory] that is live data. The garbage collector needs the rest.
const budgetPercent = 72

// Options tune a [Worker].
type Options struct {
	// Memory bounds the worker's caches and working space, in bytes. Default: [DefaultMemory].
	Memory int64
	// IndexDirectory is where the segments are kept. Runners and installations may share it.
	// Default: muster/index in the user's cache directory, or in the temporary directory if there is none.
	IndexDirectory string
	// IndexSize bounds the segment files, in bytes. Default: [DefaultIndexSize].
	IndexSize int64
	// Logger receives the failures of background work. Default: [slog.Default].
	Logger *slog.Logger
}

// Worker does the engine's tasks for one runner.
type Worker struct {
	*query.Engine
}

// New returns a Worker with empty caches, and with the segments that an earlier runner left in the index directory.
func New(ctx context.Context, st *clickhouse.Store, options Options) (*Worker, error) {
	var installation string
	if err := st.PG.QueryRow(ctx, "select installation::text from audience.settings").Scan(&installation); err != nil {
		return nil, fmt.Errorf("read the installation's id: %w", err)
	}
	directory := cmp.Or(options.IndexDirectory, findDefaultIndexDirectory())
	segments, err := segment.OpenStore(filepath.Join(directory, installation), cmp.Or(options.IndexSize, DefaultIndexSize))
	if err != nil {
		return nil, fmt.Errorf("open the index directory: %w", err)
	}
	host, _ := os.Hostname() // the name is only for people to read
	budget := memory.NewBudget(cmp.Or(options.Memory, DefaultMemory) * budgetPercent / 100)
	e := &query.Engine{
		Store: st, Sets: setstore.New(st, budget), Dictionary: dictionary.New(st, budget), Snapshotter: source.NewSnapshotter(st),
		Budget: budget, Executor: exec.NewExecutor(budget),
	}
	e.Snapshotter.Validate = sourcetable.NewSnapshotValidator(st).Validate
	e.Matcher = &list.Matcher{Store: st, Sets: e.Sets, Dictionary: e.Dictionary, Snapshotter: e.Snapshotter, Budget: budget}
	e.Indexer = indexer.New(indexer.Config{
		Store: st, Segments: segments, Dictionary: e.Dictionary, Snapshotter: e.Snapshotter, Budget: budget,
		RunnerName: host + ":" + segments.Directory(), Logger: cmp.Or(options.Logger, slog.Default()),
	})
	return &Worker{e}, nil
}

func findDefaultIndexDirectory() string {
	if cache, err := os.UserCacheDir(); err == nil && os.MkdirAll(filepath.Join(cache, "muster"), 0o755) == nil {
		return filepath.Join(cache, "muster", "index")
	}
	return filepath.Join(os.TempDir(), "muster-"+strconv.Itoa(os.Getuid()), "index")
}

// RunBackground maintains the index, and keeps erased clients out of the caches, until ctx ends.
func (w *Worker) RunBackground(ctx context.Context) {
	var running sync.WaitGroup
	running.Go(func() { w.Indexer.Run(ctx) })
	running.Go(func() { erase.Handler{Engine: w.Engine}.WatchPurges(ctx) })
	running.Wait()
}

// TrackMemory counts memory that another part of the runner uses against the worker's budget.
func (w *Worker) TrackMemory(getBytes func() int64) { w.Budget.Track(getBytes) }

// Close frees the caches. No handler may be running.
func (w *Worker) Close() error {
	w.Sets.Close()
	return w.Indexer.Segments.Close()
}

// Handlers returns the handler of each type of task.
func (w *Worker) Handlers() map[string]task.Handler {
	publisher := publish.New(w.Engine)
	lists := list.Handler{Store: w.Store, Budget: w.Budget}
	deliveries := delivery.Handler{Store: w.Store, Sets: w.Sets, Publisher: publisher}
	eraser := erase.Handler{Engine: w.Engine}
	return map[string]task.Handler{
		"audience.deliver":         w.runAfterRollbacks(task.Typed(deliveries.Deliver)),
		"audience.tend_deliveries": task.Typed(deliveries.RunMaintenance),
		"audience.feed_ids":        task.Typed(deliveries.ReadPage),

		publish.PrepareType:            task.Typed(publisher.Prepare),
		publish.PrepareSuppressionType: task.Typed(publisher.PrepareSuppression),
		"audience.publish":             task.Typed(publisher.Publish),
		"audience.suppress":            task.Typed(publisher.Suppress),
		"audience.show":                task.Typed(publisher.SyncMembersView),
		"audience.tend":                task.Typed(publisher.RunMaintenance),
		"audience.warm_up":             task.Typed(publisher.WarmUp),

		"audience.snapshot":      publisher.WithHighPriority(task.Typed(w.Snapshot)),
		"audience.evaluate":      publisher.WithHighPriority(task.Typed(w.Evaluate)),
		query.ScanType:           w.runAfterRollbacks(task.Typed(w.Scan)),
		"audience.index":         task.Typed(w.Indexer.Index),
		"audience.verify":        task.Typed(w.Indexer.Verify),
		"audience.clean_up":      task.Typed(w.CleanUp),
		"audience.register":      task.Typed(w.register),
		"audience.remove":        task.Typed(w.remove),
		"audience.recover_loads": task.Typed(w.recoverLoads),

		list.MatchType:            w.runAfterRollbacks(task.Typed(w.Matcher.Match)),
		list.HashType:             w.runAfterRollbacks(task.Typed(w.Matcher.HashContacts)),
		"audience.index_contacts": task.Typed(w.Matcher.IndexContacts),
		"audience.tally":          task.Typed(w.Tally),
		"audience.mark_contacts":  task.Typed(lists.MarkContacts),
		"audience.put_list":       task.Typed(lists.Put),
		"audience.add_to_lists":   task.Typed(lists.Add),
		"audience.tidy_lists":     task.Typed(lists.Compact),
		"audience.hide":           task.Typed(eraser.Suppress),
		"audience.purge":          task.Typed(eraser.Purge),
		query.SampleHashesType:    w.runAfterRollbacks(task.Typed(w.ComputeSampleHashes)),
		"audience.break_down":     w.runAfterRollbacks(task.Typed(w.BreakDown)),
		"audience.look_up":        w.runAfterRollbacks(task.Typed(w.LookUp)),
	}
}

// runAfterRollbacks wraps a handler that reads whole tables. It may run after a crash of ClickHouse that came later
// than its snapshot, and that left part of an appended file in one of them.
func (w *Worker) runAfterRollbacks(handle task.Handler) task.Handler {
	return func(ctx context.Context, t *task.Task) (any, error) {
		if err := sourcetable.WaitForRollbacks(ctx, w.Store); err != nil {
			return nil, err
		}
		return handle(ctx, t)
	}
}

func (w *Worker) recoverLoads(ctx context.Context, _ *task.Task, _ struct{}) (struct{}, error) {
	return struct{}{}, sourcetable.RecoverAll(ctx, w.Store)
}

func (w *Worker) register(ctx context.Context, _ *task.Task, spec source.Spec) (struct{}, error) {
	return struct{}{}, source.Register(ctx, w.Store, w.Store.PG, spec)
}

func (w *Worker) remove(ctx context.Context, _ *task.Task, name string) (struct{}, error) {
	return struct{}{}, source.Remove(ctx, w.Store, name)
}
