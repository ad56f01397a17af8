package setstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// retryAfterRepair calls read, which queries a table of chunks. If that fails on corrupt parts, it drops them and
// retries.
//
// Chunks that are not durable are not synced, so a power failure can leave parts that load but cannot be read. Once
// those are dropped, their sets are missing and are recomputed.
func (s *Store) retryAfterRepair(ctx context.Context, durable bool, read func() error) error {
	err := read()
	if exception, ok := errors.AsType[*clickhouse.Error](err); durable || !ok || !exception.IsCorruption() {
		return err
	}
	if repairErr := s.dropBrokenParts(ctx); repairErr != nil {
		return errors.Join(err, fmt.Errorf("drop the broken parts: %w", repairErr))
	}
	return read()
}

// runMutation is retryAfterRepair for a mutation, which corrupt parts can also block indefinitely: ClickHouse starts no
// mutation while a merge is pending, and a failed merge stays pending.
func (s *Store) runMutation(ctx context.Context, durable bool, statement string, params clickhouse.Params) error {
	const firstAttemptTimeout = 5 * time.Second
	run := func(ctx context.Context) error {
		return s.retryAfterRepair(ctx, durable, func() error { return s.store.Exec(ctx, statement, params) })
	}
	if !durable {
		timeoutCtx, cancel := context.WithTimeout(ctx, firstAttemptTimeout)
		defer cancel()
		if err := run(timeoutCtx); err == nil || timeoutCtx.Err() == nil {
			return err
		}
		if err := s.dropBrokenParts(ctx); err != nil {
			return fmt.Errorf("drop the broken parts: %w", err)
		}
	}
	return run(ctx)
}

func (s *Store) dropBrokenParts(ctx context.Context) error {
	var (
		part, message  proto.ColStr
		isPassedColumn proto.ColUInt8
		broken         []string
	)
	err := s.store.Do(ctx, ch.Query{
		Body:   "check table " + s.getTableName(false) + " settings check_query_single_value_result = 0",
		Result: proto.Results{{Data: &part}, {Data: &isPassedColumn}, {Data: &message}},
		OnResult: func(context.Context, proto.Block) error {
			for row, isPassed := range isPassedColumn {
				if isPassed == 0 {
					broken = append(broken, part.Row(row))
				}
			}
			return nil
		},
	})
	if err != nil {
		return err
	}
	return s.dropParts(ctx, "drop part", broken)
}

// dropDetachedParts deletes the broken parts that ClickHouse detached at startup.
func (s *Store) dropDetachedParts(ctx context.Context) error {
	var params clickhouse.Params
	parts, err := s.store.SelectStrings(ctx, fmt.Sprintf(
		"select name from system.detached_parts where database = %s and table = 'chunk' and startsWith(name, 'broken')",
		params.Text(s.store.Database)), params)
	if err != nil {
		return err
	}
	return s.dropParts(ctx, "drop detached part", parts)
}

func (s *Store) dropParts(ctx context.Context, action string, parts []string) error {
	for _, part := range parts {
		// The statement takes no parameter. A part's name has only letters, digits, hyphens and underscores.
		err := s.store.Exec(ctx, fmt.Sprintf("alter table %s %s '%s' settings allow_drop_detached = 1", s.getTableName(false), action, part), nil)
		// Another runner may have dropped it.
		if exception, ok := errors.AsType[*clickhouse.Error](err); err != nil && (!ok || !exception.IsCode(proto.ErrNoSuchDataPart, proto.ErrBadDataPartName)) {
			return err
		}
	}
	return nil
}
