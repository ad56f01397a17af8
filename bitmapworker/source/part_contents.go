package source

import (
	"context"
	"fmt"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

// partRange is the range of the time column in one part.
type partRange struct {
	Part     string `json:"_m_part"`
	RowCount int64  `json:"_m_rows"`
	First    *int64 `json:"_m_first"`
	Last     *int64 `json:"_m_last"`
	Undated  bool   `json:"_m_undated"`
}

// loadPartDateRanges sets the Days of each part that has plan.Always, from the cache or by reading its time column. A
// part keeps plan.Always unless the queried server has it with the same ID and row count.
func (s *Snapshotter) loadPartDateRanges(ctx context.Context, zone plan.Zone, source plan.Source, parts []plan.Part) error {
	keySuffix := plan.Key(zone, source.Time)
	uncachedParts := map[string]*plan.Part{}
	var names []string
	for i := range parts {
		if part := &parts[i]; part.Days != plan.Always {
			continue
		} else if days, ok := s.partDateRanges.GetIfPresent(part.ID + keySuffix); ok {
			part.Days = days
		} else {
			uncachedParts[part.Name], names = part, append(names, part.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	ranges, currentIDs, err := s.readPartRanges(ctx, zone, source, names)
	if err != nil {
		return err
	}

	toDay := func(value int64) plan.Day {
		if source.Time.ValueType().Kind == plan.Date {
			return plan.Day(value)
		}
		return zone.DayAt(decimal.New(value, int32(-source.Time.Scale())).Floor().IntPart())
	}
	for _, r := range ranges {
		part := uncachedParts[r.Part]
		if currentIDs[r.Part] != part.ID || r.RowCount != part.Rows {
			continue
		}
		part.Days = plan.Window{From: plan.Latest, To: plan.Earliest, Undated: r.Undated}
		if r.First != nil {
			part.Days.From, part.Days.To = toDay(*r.First), toDay(*r.Last)
		}
		s.partDateRanges.Set(part.ID+keySuffix, part.Days)
	}
	return nil
}

// readPartRanges reads the ranges of the named parts, and then the ID of each part of the same server.
func (s *Snapshotter) readPartRanges(ctx context.Context, zone plan.Zone, source plan.Source, names []string) ([]partRange, map[string]string, error) {
	b := sqlgen.Builder{Zone: zone}
	query := fmt.Sprintf(`select _part as _m_part, count() as _m_rows, minOrNull(%[1]s) as _m_first, maxOrNull(%[1]s) as _m_last,
		toBool(count(%[1]s) < count()) as _m_undated from %[2]s where _part in %[3]s group by _part %[4]s`,
		b.Integer(source.Time), sqlgen.QuoteTable(source), b.Texts(names), includeDeletedRows)
	var ranges []partRange
	var current listedTable
	err := s.store.OnOneConnection(ctx, func(ctx context.Context) (err error) {
		if ranges, err = s.store.Select[partRange](ctx, query, b.Params); err != nil {
			return err
		}
		tables := tableListing{getTableName(source): &current}
		if err := tables.readParts(ctx, s.store, location{}); err != nil {
			return err
		}
		return tables.readDefinitions(ctx, s.store)
	})
	ids := map[string]string{}
	for _, part := range current.fingerprintParts() {
		ids[part.Name] = part.ID
	}
	return ranges, ids, err
}

// findUnstoredColumns returns a VolatileReason unless every part stores all of columns. ClickHouse evaluates a column's
// default on each read of a part that was written before the column was added.
func (s *Snapshotter) findUnstoredColumns(ctx context.Context, table storedTable, parts []plan.Part, columns []string) (reason string, _ error) {
	if len(columns) == 0 {
		return "", nil
	}
	key := plan.Key(slices.Sorted(slices.Values(ListPartIDs(parts))), columns)
	if _, ok := s.completeParts.GetIfPresent(key); ok {
		return "", nil
	}
	var params clickhouse.Params
	query := fmt.Sprintf("select name, countIf(column in %s) as stored_count from system.parts_columns where %s group by name",
		params.Texts(columns), matchTable(&params, table.tableName))
	rows, err := table.location.selectRows[struct {
		Name        string
		StoredCount int `json:"stored_count"`
	}](ctx, s.store, query, params)
	if isAccessDenied(err) {
		return fmt.Sprintf("the default of columns %q may change; with GRANT SELECT ON system.parts_columns, Muster can check whether it is stored", columns), nil
	} else if err != nil {
		return "", err
	}
	// Shards may have parts of the same name.
	isComplete := map[string]bool{}
	for _, row := range rows {
		complete, seen := isComplete[row.Name]
		isComplete[row.Name] = row.StoredCount == len(columns) && (complete || !seen)
	}
	if slices.ContainsFunc(parts, func(p plan.Part) bool { return !isComplete[p.Name] }) {
		return fmt.Sprintf("the default of columns %q may change, and older parts do not store it; run ALTER TABLE ... MATERIALIZE COLUMN", columns), nil
	}
	s.completeParts.Set(key, struct{}{})
	return "", nil
}
