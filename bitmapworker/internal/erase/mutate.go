package erase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
)

const (
	// maxMutationValues bounds the size of a mutation's command, at 35 bytes a value.
	maxMutationValues = 20_000
	// partRemovalTimeout exceeds the defaults of old_parts_lifetime and max_cleanup_delay_period together.
	partRemovalTimeout      = 15 * time.Minute
	partRemovalPollInterval = 500 * time.Millisecond
	settingResetTimeout     = 5 * time.Second
)

// selectMatches returns those of values that the String expression has in some row of table.
// They are sent as an external table, which ClickHouse does not log.
func (h Handler) selectMatches(ctx context.Context, table, expression string, params clickhouse.Params, values []string) (matches []string, err error) {
	if len(values) == 0 {
		return nil, nil
	}
	var sent, received proto.ColStr
	sent.AppendArr(values)
	err = h.Store.Do(ctx, ch.Query{
		Body:          fmt.Sprintf("select distinct %[1]s from %[2]s where %[1]s global in _m_erased", expression, table),
		Parameters:    params,
		ExternalTable: "_m_erased",
		ExternalData:  []proto.InputColumn{{Name: "value", Data: &sent}},
		Result:        proto.Results{{Data: &received}},
		OnResult: func(context.Context, proto.Block) error {
			for row := range received.Rows() {
				matches = append(matches, received.Row(row))
			}
			return nil
		},
	})
	return matches, err
}

// mutate applies action to the rows of table whose String expression is one of values. If there are
// none it runs no mutation, since that would rename every part and so invalidate the table's index.
func (h Handler) mutate(ctx context.Context, table, action, expression string, params clickhouse.Params, values []string) error {
	matches, err := h.selectMatches(ctx, table, expression, params, values)
	if err != nil {
		return err
	}
	for batch := range slices.Chunk(matches, maxMutationValues) {
		params := slices.Clone(params)
		condition := dictionary.MatchSalted(&params, expression, batch)
		if err := h.Store.Exec(ctx, fmt.Sprintf("alter table %s %s where %s settings mutations_sync = 2", table, action, condition), params); err != nil {
			return err
		}
	}
	return nil
}

// purgeDisk removes what ClickHouse keeps after a mutation: its entry, and the parts that it replaced.
func (h Handler) purgeDisk(ctx context.Context, ownedTables []string) (err error) {
	// The other tables are created with an old_parts_lifetime of 10 seconds.
	defaultLifetimeTables := []string{"client", "list_entry", "chunk"}
	tables := slices.Concat(defaultLifetimeTables, []string{"rejected_event"}, ownedTables)
	var params clickhouse.Params
	filter := fmt.Sprintf("database = %s and table in %s", params.Text(h.Store.Database), params.Texts(tables))
	// This includes the entries of versions up to 0.2.0, which hold ids and unsalted hashes.
	if err := h.Store.Exec(ctx, "kill mutation where "+filter+" and is_done format Null", params); err != nil {
		return fmt.Errorf("remove finished mutations: %w", err)
	}

	type part struct{ Table, Name string }
	listInactiveParts := func() ([]part, error) {
		return h.Store.Select[part](ctx, "select table as Table, name as Name, _state from system.parts where not active and "+filter, params)
	}
	remaining, err := listInactiveParts()
	if err != nil {
		return err
	}
	for _, table := range defaultLifetimeTables {
		if !slices.ContainsFunc(remaining, func(p part) bool { return p.Table == table }) {
			continue
		}
		alter := "alter table " + h.Store.Table(table)
		if err := h.Store.Exec(ctx, alter+" modify setting old_parts_lifetime = 0", nil); err != nil {
			return err
		}
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settingResetTimeout)
			defer cancel()
			err = errors.Join(err, h.Store.Exec(ctx, alter+" reset setting old_parts_lifetime", nil))
		}()
	}
	for deadline := time.Now().Add(partRemovalTimeout); len(remaining) > 0; {
		for _, table := range tables {
			if !slices.ContainsFunc(remaining, func(p part) bool { return p.Table == table }) {
				continue
			}
			// No partition has this id. The statement runs the clean-up that is otherwise up to 5 minutes away.
			if err := h.Store.Exec(ctx, "alter table "+h.Store.Table(table)+" drop partition id 'none'", nil); err != nil {
				return err
			}
		}
		inactive, err := listInactiveParts()
		if err != nil {
			return err
		}
		if remaining = slices.DeleteFunc(remaining, func(p part) bool { return !slices.Contains(inactive, p) }); len(remaining) == 0 {
			break
		} else if time.Now().After(deadline) {
			return fmt.Errorf("ClickHouse has not deleted the inactive part %s of table %s within %s: a query may still be reading it",
				remaining[0].Name, remaining[0].Table, partRemovalTimeout)
		}
		select {
		case <-time.After(partRemovalPollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
