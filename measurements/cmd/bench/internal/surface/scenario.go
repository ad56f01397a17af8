package surface

import (
	"bufio"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/tidwall/gjson"

	"github.com/muster-engine/muster/measurements/internal/timing"
)

// A script is a series of scenarios, separated by empty lines. A scenario runs several times, so it must remove what it creates.
// Each of its lines is a step:
//
//	muster ARGUMENTS     runs a command
//	GET /path [BODY]     sends a request, with any method; a stream of the feed is read up to its first position
//	await SQL            submits a process and waits for it
//	SQL                  runs a statement and reads its rows
//	- STEP               is not timed
//	# TEXT               is a comment
//
// $name is expanded by [fixture.expandVariable]. $id is the last process that a step started, or whatever number it selected.
//
//go:embed scripts
var scripts embed.FS

type step struct {
	line    string
	isTimed bool
	// medians has a time for each installation so far.
	medians []time.Duration
}

type (
	scenario  []step
	scenarios []scenario
)

func readScenarios() (all scenarios, err error) {
	paths, err := fs.Glob(scripts, "scripts/*")
	for _, path := range paths {
		text, err := scripts.ReadFile(path)
		if err != nil {
			return nil, err
		}
		for paragraph := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
			var steps scenario
			for line := range strings.SplitSeq(paragraph, "\n") {
				if line, isUntimed := strings.CutPrefix(line, "- "); !strings.HasPrefix(line, "#") {
					steps = append(steps, step{line: line, isTimed: !isUntimed})
				}
			}
			all = append(all, steps)
		}
	}
	return all, err
}

func (all scenarios) filter(pattern *regexp.Regexp) scenarios {
	return slices.DeleteFunc(slices.Clone(all), func(steps scenario) bool {
		return !slices.ContainsFunc(steps, func(s step) bool { return pattern.MatchString(s.line) })
	})
}

// runScenario runs a scenario -rounds times, and appends the median time to each step.
func (s *fixture) runScenario(ctx context.Context, steps scenario) error {
	times := make([][]time.Duration, len(steps))
	for range roundCount {
		s.round++
		for i, step := range steps {
			runStep := s.prepareStep(ctx, step.line)
			started := time.Now()
			if err := runStep(); err != nil {
				return fmt.Errorf("%s: %w", step.line, err)
			}
			times[i] = append(times[i], time.Since(started))
		}
	}
	for i := range steps {
		steps[i].medians = append(steps[i].medians, timing.Median(times[i]))
	}
	return nil
}

// prepareStep expands a step's variables, which is not timed, and returns the function that runs it.
func (s *fixture) prepareStep(ctx context.Context, line string) func() error {
	expand := func(text string) string { return os.Expand(text, s.expandVariable) }
	switch verb, rest, _ := strings.Cut(line, " "); verb {
	case "muster":
		args := strings.Fields(rest)
		for i := range args {
			args[i] = expand(args[i])
		}
		return func() error { return s.runCommand(args) }
	case "GET", "POST", "PUT", "DELETE":
		path, body, _ := strings.Cut(expand(rest), " ")
		return func() error { return s.sendRequest(ctx, verb, path, body) }
	case "await":
		submit := expand(rest)
		return func() error {
			if err := s.runQuery(ctx, submit); err != nil {
				return err
			}
			return s.runQuery(ctx, fmt.Sprintf("call tq.wait(%d)", s.id))
		}
	}
	statement := expand(line)
	return func() error { return s.runQuery(ctx, statement) }
}

func (s *fixture) runCommand(args []string) error {
	var stderr strings.Builder
	command := s.Command(args...)
	command.Stderr = &stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, &stderr)
	}
	return nil
}

func (s *fixture) sendRequest(ctx context.Context, method, path, body string) error {
	if strings.HasPrefix(path, "/v1/feed") {
		stream, err := s.runner.Open(ctx, method, path, nil)
		if err != nil {
			return err
		}
		defer stream.Close()
		lines := bufio.NewScanner(stream)
		for lines.Buffer(nil, 16<<20); lines.Scan(); {
			if string(lines.Bytes()) == "event: position" {
				return nil
			}
		}
		return errors.Join(errors.New("the feed ended without a position event"), lines.Err())
	}
	response, err := s.runner.Call(ctx, method, path, strings.NewReader(body))
	if len(response) < 1000 {
		if id := gjson.GetBytes(response, "process_id"); id.Exists() {
			s.id = id.Int()
		}
	}
	return err
}

// runQuery sends text and gets text, as psql does.
func (s *fixture) runQuery(ctx context.Context, statement string) error {
	rows, _ := s.PG.Query(ctx, statement, pgx.QueryExecModeSimpleProtocol)
	for rows.Next() {
		if values := rows.RawValues(); len(values) == 1 && !strings.Contains(statement, " * from ") {
			if id, err := strconv.ParseInt(string(values[0]), 10, 64); err == nil {
				s.id = id
			}
		}
	}
	return rows.Err()
}

// listUntimed returns the public routines and the routes that no scenario calls.
func (s *fixture) listUntimed(ctx context.Context, all scenarios) (names []string, err error) {
	var lines []string
	for _, step := range slices.Concat(all...) {
		if step.isTimed {
			lines = append(lines, step.line)
		}
	}
	text := strings.Join(lines, "\n")
	err = s.PG.QueryRow(ctx, `
		select array_agg(name order by name) from (
			select oid::regproc::text, pronamespace, obj_description(oid, 'pg_proc') from pg_proc
			union all
			select oid::regclass::text, relnamespace, obj_description(oid, 'pg_class') from pg_class where relkind = 'v'
		) entry (name, schema, comment)
		where schema::regnamespace::text in ('audience', 'tq') and comment is not null and $1 !~ (name || '\M')`, text).Scan(&names)
	if err != nil {
		return nil, err
	}
	description, err := s.runner.Call(ctx, "GET", "/openapi.json", nil)
	parameter := regexp.MustCompile(`\{\w+\}`)
	for path, methods := range gjson.GetBytes(description, "paths").ForEach {
		for method := range methods.ForEach {
			route := strings.ToUpper(method.Str) + " " + path.Str
			if !regexp.MustCompile(`(?m)^` + parameter.ReplaceAllString(route, `[^/ ]+`) + `([? ]|$)`).MatchString(text) {
				names = append(names, route)
			}
		}
	}
	return names, err
}
