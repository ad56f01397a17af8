package source

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// listedTable is a table as ClickHouse's system tables show it.
type listedTable struct {
	definition, serverVersion string
	// parts are in the order in which they were written.
	parts []listedPart
	// patches holds the hashes of each partition's lightweight updates.
	patches map[string][]string
	// hasRowPolicy is true if a row policy may filter the rows that Muster's user reads.
	hasRowPolicy bool
}

type listedPart struct {
	name, partition, hash    string
	rowCount, minBlockNumber int64
	// The range of the partition key's time column, if it has one of that type.
	minTime, maxTime int64
	minDate, maxDate plan.Day
}

// listTables reads the definitions, row policies and active parts of the sources' tables. Every gather calls it, so it
// runs simple queries concurrently instead of one join.
func listTables(ctx context.Context, store *clickhouse.Store, sources []plan.Source) (tableListing, error) {
	if len(sources) == 0 {
		return nil, nil
	}
	tables := tableListing{}
	for _, source := range sources {
		tables[getTableName(source)] = &listedTable{}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return tables.readParts(ctx, store, location{}) })
	group.Go(func() error { return tables.readDefinitions(ctx, store) })
	for name, table := range tables {
		group.Go(func() (err error) {
			table.hasRowPolicy, err = hasRowPolicy(ctx, store, name)
			return err
		})
	}
	return tables, group.Wait()
}

// tableListing has an entry for each table to be listed.
type tableListing map[tableName]*listedTable

// matchTables returns a condition that the rows of the tables meet, in a system table that has their names in tableColumn.
func (l tableListing) matchTables(params *clickhouse.Params, tableColumn string) string {
	var databases, tables []string
	for name := range l {
		databases, tables = append(databases, name.database), append(tables, name.table)
	}
	return fmt.Sprintf("database in %s and %s in %s", params.Texts(databases), tableColumn, params.Texts(tables))
}

func (l tableListing) readDefinitions(ctx context.Context, store *clickhouse.Store) error {
	var params clickhouse.Params
	var database, name, definition, version proto.ColStr
	query := fmt.Sprintf("select database, name, %s, materialize(version()) from system.tables where %s", definitionDigestSQL, l.matchTables(&params, "name"))
	return store.Do(ctx, ch.Query{
		Body:       query,
		Parameters: params,
		Result:     proto.Results{{Data: &database}, {Data: &name}, {Data: &definition}, {Data: &version}},
		OnResult: func(context.Context, proto.Block) error {
			for i := range name.Rows() {
				if table := l[tableName{database.Row(i), name.Row(i)}]; table != nil {
					table.definition, table.serverVersion = definition.Row(i), version.Row(i)
				}
			}
			return nil
		},
	})
}

var rowPolicyStepPattern = regexp.MustCompile(`^\s*(Row level filter|Filter \(.*Row-level security)`)

// hasRowPolicy searches the query plan of a read for a row policy. Unlike system.row_policies, EXPLAIN needs no grant,
// and shows only the policies that apply to this user, on any shard.
func hasRowPolicy(ctx context.Context, store *clickhouse.Store, name tableName) (bool, error) {
	steps, err := store.SelectStrings(ctx, "explain optimize = 0, actions = 1, distributed = 1 select 1 from "+name.quote(), nil)
	if isServerError(err) {
		return true, nil // If the table cannot be read, its scan reports the error.
	}
	return slices.ContainsFunc(steps, rowPolicyStepPattern.MatchString), err
}

func (l tableListing) readParts(ctx context.Context, store *clickhouse.Store, servers location) error {
	var (
		params                                 clickhouse.Params
		database, table, name, partition, hash proto.ColStr
		rows                                   proto.ColUInt64
		block                                  proto.ColInt64
		minTime, maxTime                       proto.ColDateTime
		minDate, maxDate                       proto.ColDate
	)
	query := servers.wrapQuery(&params, `select database, table, name, partition_id, hash_of_all_files, rows, min_block_number,
		min_time, max_time, min_date, max_date from system.parts where active and `+l.matchTables(&params, "table"))
	return store.Do(ctx, ch.Query{
		Body:       query,
		Parameters: params,
		Result: proto.Results{
			{Data: &database}, {Data: &table}, {Data: &name}, {Data: &partition}, {Data: &hash}, {Data: &rows}, {Data: &block},
			{Data: &minTime}, {Data: &maxTime}, {Data: &minDate}, {Data: &maxDate},
		},
		OnResult: func(context.Context, proto.Block) error {
			for i := range name.Rows() {
				if t := l[tableName{database.Row(i), table.Row(i)}]; t != nil && rows[i] > 0 {
					t.addPart(listedPart{
						name.Row(i), partition.Row(i), hash.Row(i), int64(rows[i]), block[i],
						int64(minTime.Data[i]), int64(maxTime.Data[i]), plan.Day(minDate[i]), plan.Day(maxDate[i]),
					})
				}
			}
			return nil
		},
	})
}

func (t *listedTable) addPart(part listedPart) {
	// A patch's partition is named patch-<columns>-<the partition that it patches>.
	if fields := strings.SplitN(part.partition, "-", 3); len(fields) == 3 && fields[0] == "patch" {
		if t.patches == nil {
			t.patches = map[string][]string{}
		}
		t.patches[fields[2]] = append(t.patches[fields[2]], part.name+part.hash)
		return
	}
	t.parts = append(t.parts, part)
}

// getNameWithoutMutation strips the suffix that a mutation adds to the name of every part, including unchanged ones.
func (p *listedPart) getNameWithoutMutation() string {
	// The partition is followed by the first block, the last block, the level and then the mutation.
	if strings.Count(strings.TrimPrefix(p.name, p.partition), "_") == 4 {
		return p.name[:strings.LastIndexByte(p.name, '_')]
	}
	return p.name
}

// fingerprintParts sorts t.parts and returns a Part for each, in the same order. The ID includes the content hash,
// because names, row counts and block numbers can all repeat after a TRUNCATE.
func (t *listedTable) fingerprintParts() []plan.Part {
	slices.SortFunc(t.parts, func(a, b listedPart) int {
		return cmp.Or(cmp.Compare(a.minBlockNumber, b.minBlockNumber), cmp.Compare(a.name, b.name))
	})
	for _, hashes := range t.patches {
		slices.Sort(hashes)
	}
	parts := make([]plan.Part, len(t.parts))
	for i, p := range t.parts {
		id := plan.Key(t.definition, p.getNameWithoutMutation(), p.hash, t.patches[p.partition])
		parts[i] = plan.Part{Name: p.name, ID: id, Rows: p.rowCount, Days: plan.Always}
	}
	return parts
}

// setDateRanges sets each part's Days from system.parts. The table must be partitioned by timeColumn.
func (t *listedTable) setDateRanges(parts []plan.Part, zone plan.Zone, timeColumn *plan.Column) {
	isDate := timeColumn.ValueType().Kind == plan.Date
	for i, row := range t.parts {
		if isDate && row.maxDate > 0 {
			parts[i].Days = plan.Window{From: row.minDate, To: row.maxDate}
		} else if !isDate && row.maxTime > 0 {
			parts[i].Days = plan.Window{From: zone.DayAt(row.minTime), To: zone.DayAt(row.maxTime)}
		}
	}
}
