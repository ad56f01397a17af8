package surface

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/muster-engine/muster/measurements/cmd/bench/internal/environment"
	"github.com/muster-engine/muster/measurements/dataset"
)

// size holds the number of each kind of object in an installation.
type size struct {
	clients int
	// These objects exist before any scenario runs.
	audiences, versions, lists, processes int
	// entries is the length of a file, a list or a request. shortListLength is that of an erasure, a suppression list or a task graph.
	entries, shortListLength int
	// width is the conditions of a wide rule, and values those of a long `in`.
	width, values int
}

func scaleSize(clients int) size {
	scale := func(divisor, limit int) int { return min(max(clients/divisor, 2), limit) }
	return size{
		clients: clients, audiences: scale(1000, 1000), versions: scale(5000, 1000), lists: scale(5000, 1000), processes: scale(10, 1_000_000),
		entries: scale(10, 100_000), shortListLength: scale(1000, 10_000), width: scale(2000, 1000), values: scale(20, 100_000),
	}
}

func (s size) String() string {
	return fmt.Sprintf("- %d clients have %d transactions, %d audiences, one of them with %d versions, %d lists and %d finished processes. "+
		"Files, lists and requests have %d entries, and `$few` is %d. `$wide` has %d conditions, and `$long` an `in` of %d values.",
		s.clients, 10*s.clients, s.audiences, s.versions, s.lists, s.processes, s.entries, s.shortListLength, s.width, s.values)
}

// fixture is an installation with a history of audiences, versions, lists and processes.
type fixture struct {
	*environment.Environment

	size   size
	runner *environment.RunnerProcess
	// directory holds the files that commands read and write.
	directory string
	// round counts the scenario runs, serial counts the generated values, and id is $id.
	round, serial int
	id            int64
}

func newFixture(ctx context.Context, e *environment.Environment, size size) (s *fixture, err error) {
	s = &fixture{Environment: e, size: size}
	err = e.PrepareSources(ctx, dataset.Bank{Database: "bank", Clients: size.clients, Transactions: 10 * size.clients, LastMonth: time.Now().UTC()})
	if err != nil {
		return nil, err
	}
	if s.runner, err = e.StartRunnerProcess(ctx); err != nil {
		return nil, err
	}
	if s.directory, err = os.MkdirTemp("", "muster-bench-surface"); err == nil {
		err = s.populate(ctx)
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("populate the installation: %w", err)
	}
	return s, nil
}

func (s *fixture) close() {
	s.runner.Stop()
	_ = os.RemoveAll(s.directory)
}

func (s *fixture) populate(ctx context.Context) error {
	const task = `'[{"name": "past", "type": "past"}]'::jsonb`
	for _, part := range []struct {
		times int
		steps []string
	}{
		{1, []string{
			"muster source contacts clients --phone phone --email email --country RU",
			"muster index clients",
			"muster index transactions",
			"muster events create clicks --client client_id --time time --column name:text,amount:decimal2",
			"select audience.set_population('clients')",
			"select audience.define('half', '$half')",
			"await select audience.refresh('half')",
		}},
		{s.size.audiences, []string{"select audience.define('audience $n', '$rule')", "select audience.refresh('audience $n')"}},
		{s.size.versions, []string{"select audience.define('versioned', '$rule')", "await select audience.refresh('versioned')"}},
		{s.size.lists, []string{"call audience.put_list('list $n', '{$few}', 'id')"}},
		{1, []string{
			fmt.Sprintf("select tq.submit_many('past', array_fill(%s, array[%d]))", task, s.size.processes),
			fmt.Sprintf("select tq.complete(array_agg(task_id), array_agg(attempt)) from tq.claim('past', '{past}', %d)", s.size.processes),
			"vacuum analyze", // as autovacuum would have by now
		}},
	} {
		for range part.times {
			s.round++
			for _, line := range part.steps {
				if err := s.prepareStep(ctx, line)(); err != nil {
					return fmt.Errorf("%s: %w", line, err)
				}
			}
		}
	}
	return nil
}
