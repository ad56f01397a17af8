package httpapi

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/singleflight"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/runner"
	"github.com/muster-engine/muster/sql"
	"github.com/muster-engine/muster/sql/connpool"
)

const (
	readinessTimeout = 5 * time.Second
	// minReadinessInterval bounds the load that requests without a token can cause.
	minReadinessInterval  = 100 * time.Millisecond
	settingsCacheDuration = 30 * time.Second
)

// readiness runs one check at a time. Concurrent requests share its result.
type readiness struct {
	flight    singleflight.Group
	startedAt time.Time

	settingsCheckedAt time.Time
	settingsError     error
}

// A readinessFailure has constant text in summary, for the response. cause may name hosts, roles and values, and is only logged.
type readinessFailure struct {
	summary string
	cause   error
}

func (s *Server) serveReadiness(w http.ResponseWriter, r *http.Request) {
	result, _, _ := s.readiness.flight.Do("", func() (any, error) {
		time.Sleep(time.Until(s.readiness.startedAt.Add(minReadinessInterval)))
		s.readiness.startedAt = time.Now()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), readinessTimeout)
		defer cancel()
		for _, check := range []func(context.Context) *readinessFailure{s.checkPostgres, s.checkClickHouse, s.checkQueue} {
			if failure := check(ctx); failure != nil {
				s.options.Logger.Warn("not ready", "summary", failure.summary, "error", failure.cause)
				return failure.summary, nil
			}
		}
		return "", nil
	})
	if summary := result.(string); summary != "" {
		NewProblem(http.StatusServiceUnavailable, summary, "The runner's log and `muster doctor` have the details.").write(w)
		return
	}
	_, _ = io.WriteString(w, "ok\n")
}

const postgresNotReady = "Postgres is not ready"

func (s *Server) checkPostgres(ctx context.Context) *readinessFailure {
	err := connpool.CheckWritable(ctx, s.Store.PG)
	if errors.Is(err, connpool.ErrReadOnly) {
		return &readinessFailure{"Postgres is read-only", err}
	} else if err == nil {
		err = sql.Check(ctx, s.Store.PG)
	}
	if err != nil {
		return &readinessFailure{postgresNotReady, err}
	}
	return nil
}

// checkClickHouse does not use the runner's pool: a runner whose every connection is scanning is busy, not unready.
func (s *Server) checkClickHouse(ctx context.Context) *readinessFailure {
	err := s.Store.CH.Ping(ctx)
	if err == nil {
		err = s.checkClickHouseSettings(ctx)
	}
	setting, isSetting := errors.AsType[*clickhouse.SettingError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, clickhouse.ErrUnsupportedVersion):
		return &readinessFailure{"ClickHouse is too old", err}
	case !clickhouse.IsMisconfigured(err) && !errors.Is(err, s.readiness.settingsError):
		return &readinessFailure{"ClickHouse is not ready", err}
	case strings.Contains(err.Error(), "readonly"): // as the name of the setting, or as the reason why another is refused
		return &readinessFailure{"ClickHouse is read-only", err}
	case isSetting: // Name is one of Muster's constants.
		return &readinessFailure{"ClickHouse does not let Muster change its setting " + setting.Name, err}
	}
	return &readinessFailure{"ClickHouse has a setting that Muster cannot work with", err}
}

// checkClickHouseSettings caches its result, because it connects to every host. It ignores
// unreachable hosts: the ping has shown that one is reachable.
func (s *Server) checkClickHouseSettings(ctx context.Context) error {
	if time.Since(s.readiness.settingsCheckedAt) > settingsCacheDuration {
		ctx, cancel := context.WithTimeout(ctx, readinessTimeout/2)
		defer cancel()
		_, err := s.Store.CheckSettings(ctx)
		if errors.Is(err, clickhouse.ErrConnect) && !clickhouse.IsMisconfigured(err) {
			err = nil
		}
		s.readiness.settingsCheckedAt, s.readiness.settingsError = time.Now(), err
	}
	return s.readiness.settingsError
}

// checkQueue reports a blocked lock before this runner's state, which that lock would explain, and other problems after it.
func (s *Server) checkQueue(ctx context.Context) *readinessFailure {
	var checkName, summary, detail string
	err := s.Store.PG.QueryRow(ctx, "select check_name, summary, detail from tq.find_faults($1) limit 1", s.options.Runner.GetTaskTypes()).
		Scan(&checkName, &summary, &detail)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return &readinessFailure{postgresNotReady, err}
	}
	if checkName != "lock" {
		err := s.options.Runner.CheckHealth()
		for _, kind := range []error{runner.ErrClaimLoopStalled, runner.ErrSlotsStalled} {
			if errors.Is(err, kind) {
				return &readinessFailure{kind.Error(), err}
			}
		}
	}
	if summary != "" {
		return &readinessFailure{summary, errors.New(detail)}
	}
	return nil
}
