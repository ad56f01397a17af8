// Package doctor implements `muster doctor`: read-only checks of an installation.
//
// The table checks lists them in order, with their dependencies. servers.go checks connections, versions and privileges,
// content.go the data that Postgres expects ClickHouse to have, and queue.go the task queue. Each check returns the text to
// show on success, or an error that says how to fix the problem.
package doctor

import (
	"context"
	"fmt"
	"time"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// Status is the result of a check.
type Status string

// The statuses. A check is skipped if one of its dependencies has not passed.
const (
	OK      Status = "ok"
	Failed  Status = "FAILED"
	Skipped Status = "skipped"
)

// Finding is the outcome of one check.
type Finding struct {
	Check  string
	Status Status
	// Text says what was found and, for a failure, how to fix it.
	Text string
}

// checkTimeout bounds each check, so that a server that hangs is reported too.
const checkTimeout = time.Minute

var checks = []struct {
	name         string
	dependencies []string
	run          func(context.Context, *clickhouse.Store) (string, error)
}{
	{"postgres", nil, checkPostgres},
	{"role", []string{"postgres"}, checkRole},
	{"writable", []string{"postgres"}, checkWritable},
	{"schemas", []string{"role"}, checkSchemas},
	{"clickhouse", nil, checkClickHouse},
	{"settings", []string{"clickhouse"}, checkSettings},
	{"grants", []string{"clickhouse"}, checkGrants},
	{"pair", []string{"schemas", "clickhouse"}, checkConsistency},
	{"dictionary", []string{"pair"}, checkDictionary},
	{"versions", []string{"pair"}, checkVersions},
	{"lists", []string{"pair"}, checkLists},
	{"sources", []string{"schemas", "clickhouse"}, checkSources},
	{"runners", []string{"schemas"}, checkRunners},
	{"lock", []string{"schemas"}, newQueueCheck("lock", "no transaction blocks the task queue")},
	{"claims", []string{"lock"}, newQueueCheck("claims", "no ready task is overdue")},
	{"chores", []string{"lock"}, newQueueCheck("chores", "none is failing")},
}

// RunChecks runs every check with the credentials of store. The error has the number of failed checks.
func RunChecks(ctx context.Context, store *clickhouse.Store) ([]Finding, error) {
	var findings []Finding
	passed, failureCount := map[string]bool{}, 0
	for _, check := range checks {
		finding := Finding{Check: check.name, Status: OK}
		for _, dependency := range check.dependencies {
			if !passed[dependency] {
				finding.Status, finding.Text = Skipped, "needs "+dependency
			}
		}
		if finding.Status == OK {
			checkContext, cancel := context.WithTimeout(ctx, checkTimeout)
			var err error
			if finding.Text, err = check.run(checkContext, store); err != nil {
				finding.Status, finding.Text = Failed, err.Error()
				failureCount++
			}
			cancel()
		}
		passed[check.name], findings = finding.Status == OK, append(findings, finding)
	}
	if failureCount > 0 {
		return findings, fmt.Errorf("%d of %d checks failed", failureCount, len(checks))
	}
	return findings, nil
}
