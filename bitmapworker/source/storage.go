package source

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// definitionDigestSQL computes the digest of a table's structure in system.tables. It omits the UUID, which replicas
// need not share.
const definitionDigestSQL = "hex(sipHash128(create_table_query))"

// tableInfo is a row of system.tables on one server.
type tableInfo struct {
	Database     string `json:"database"`
	Name         string `json:"name"`
	UUID         string `json:"uuid"`
	Engine       string `json:"engine"`
	EngineFull   string `json:"engine_full"`
	CreateQuery  string `json:"create_table_query"`
	PartitionKey string `json:"partition_key"`
	SortingKey   string `json:"sorting_key"`
	Definition   string `json:"definition"`
	Version      string `json:"server_version"`
	// DefersPruning is true if the server applies FINAL before it prunes partitions.
	DefersPruning bool `json:"defers_pruning"`
}

// selectTables returns the tables of a location that meet condition.
func selectTables(ctx context.Context, store *clickhouse.Store, servers location, condition string, params clickhouse.Params) ([]tableInfo, error) {
	return servers.selectRows[tableInfo](ctx, store, fmt.Sprintf(`select database, name, uuid, engine, engine_full, create_table_query,
		partition_key, sorting_key, %s as definition, version() as server_version,
		toBool(ifNull((select count() from system.settings where name = 'defer_partition_pruning_after_final' and value = '1'), 0)) as defers_pruning
		from system.tables where %s`, definitionDigestSQL, condition), params)
}

func (t *tableInfo) getName() tableName { return tableName{t.Database, t.Name} }

var (
	tableFunctionPattern         = regexp.MustCompile(`\) AS ((?:merge|cluster|clusterAllReplicas|remote|remoteSecure)\(.*)$`)
	viewTargetPattern            = regexp.MustCompile(fmt.Sprintf(`^CREATE MATERIALIZED VIEW %[1]s\.%[1]s(?: REFRESH [^(]*?)? TO (%[1]s)\.(%[1]s)`, identifierPattern))
	skipUnavailableShardsPattern = regexp.MustCompile(`\bskip_unavailable_shards = '?(1|true)`)
	finalEnginePattern           = regexp.MustCompile(`(Replacing|Collapsing|Summing|Aggregating|Coalescing|Graphite)MergeTree$`)
)

// parseEngine returns the table's engine, or the table function that it was created as, with the arguments.
func (t *tableInfo) parseEngine() (engine string, arguments []string) {
	if t.EngineFull != "" {
		return parseCall(t.EngineFull)
	}
	if match := tableFunctionPattern.FindStringSubmatch(t.CreateQuery); match != nil && t.Engine != "View" && t.Engine != "MaterializedView" {
		return parseCall(match[1])
	}
	return t.Engine, nil
}

// prunesBeforeFinal reports whether a filter can skip the part that has the latest version of a row. All versions share
// the columns of the sorting key, so pruning by those is safe. A server that defers pruning still prunes by a column of
// which the sorting key has only a function, such as toDate(at), although versions may differ in it.
func (t *tableInfo) prunesBeforeFinal() bool {
	_, sortingKey := parseCall("tuple(" + t.SortingKey + ")")
	return slices.ContainsFunc(listColumnTokens(t.PartitionKey), func(column string) bool {
		return !slices.Contains(sortingKey, column) && (!t.DefersPruning || slices.Contains(listColumnTokens(t.SortingKey), column))
	})
}

// bucketDays maps each function that truncates a time to the maximum distance, in days and in any time zone, between
// two times that have the same result.
var bucketDays = map[string]int{
	"toStartOfMinute": 1, "toStartOfHour": 1, "toDate": 2, "toStartOfDay": 2, "toYYYYMMDD": 2,
	"toMonday": 8, "toStartOfWeek": 8, "toStartOfMonth": 32, "toYYYYMM": 32,
}

// findTimeBucket returns the first column that the sorting key truncates, and the bucketDays of the function.
func (t *tableInfo) findTimeBucket() (column string, days int) {
	_, sortingKey := parseCall("tuple(" + t.SortingKey + ")")
	for _, element := range sortingKey {
		if function, arguments := parseCall(element); bucketDays[function] > 0 && len(arguments) == 1 && strings.HasSuffix(element, ")") {
			return unquote(arguments[0]), bucketDays[function]
		}
	}
	return "", 0
}

// storage is what a source's table resolves to through its wrappers: materialized views, Merge, Buffer, Alias and Distributed.
type storage struct {
	mode plan.ReadMode
	// definitions has the digest of every wrapper and target table, on every server.
	definitions []string
	// parts is the table whose parts hold exactly the source's rows. It is nil if there is none, and volatileReason is then set.
	parts          *storedTable
	volatileReason string
	// replicated are the tables that receive inserts from other replicas.
	replicated []storedTable
}

// storedTable is a table of the MergeTree family.
type storedTable struct {
	tableName

	location location
}

func (s *storage) getDefinition() string {
	return plan.Key(slices.Compact(slices.Sorted(slices.Values(s.definitions))))
}

// storageResolver follows the wrappers of the table root.
type storageResolver struct {
	storage

	store *clickhouse.Store
	root  *tableInfo
	// path has the tables that are being resolved, as keys of location and name.
	path []string
}

const maxWrapperDepth = 16

// resolveStorage finds the tables that store the rows of root. It runs no query unless root is a wrapper.
func resolveStorage(ctx context.Context, store *clickhouse.Store, root *tableInfo) (*storage, error) {
	r := &storageResolver{store: store, root: root}
	err := r.resolveRoot(ctx, location{})
	if isServerError(err) && !isAccessDenied(err) {
		// The table is still readable if one replica is unreachable. If a whole shard is, this attempt fails too.
		r = &storageResolver{store: store, root: root}
		err = r.resolveRoot(ctx, location{oneReplica: true})
		r.setVolatile("has an unreachable replica")
	}
	return &r.storage, err
}

func (r *storageResolver) resolveRoot(ctx context.Context, servers location) (err error) {
	r.mode, err = r.resolveTable(ctx, servers, r.root)
	if r.parts == nil {
		r.setVolatile(opaqueReason)
	}
	return err
}

const opaqueReason = "is a view, or a table whose parts cannot be read individually"

func (r *storageResolver) setVolatile(reason string) {
	if r.parts = nil; r.volatileReason == "" {
		r.volatileReason = reason
	}
}

// resolveTable returns how a table must be read.
func (r *storageResolver) resolveTable(ctx context.Context, servers location, table *tableInfo) (plan.ReadMode, error) {
	if len(r.path) == maxWrapperDepth {
		return plan.ReadMode{}, failure.NewPermanentError("table %s has more than %d nested wrappers", r.root.getName(), maxWrapperDepth)
	}
	r.definitions, r.path = append(r.definitions, table.Definition), append(r.path, getPathKey(servers, table))
	defer func() { r.path = r.path[:len(r.path)-1] }()

	// A query cannot override this table setting by sending the default value.
	if skipUnavailableShardsPattern.MatchString(table.EngineFull) {
		return plan.ReadMode{}, failure.NewPermanentError("table %s sets skip_unavailable_shards, so an unreachable shard would give an incomplete result; "+
			"use a Distributed table without that setting", table.getName())
	}
	engine, arguments := table.parseEngine()
	if strings.HasSuffix(engine, "MergeTree") {
		return r.addMergeTree(servers, table, engine, arguments), nil
	}
	if engine != "Distributed" || servers.isRemote() || len(arguments) < 3 || unquote(arguments[1]) == "" {
		r.setVolatile(opaqueReason)
	}

	switch engine {
	case "Distributed", "cluster", "clusterAllReplicas":
		if len(arguments) < 3 || !strings.HasPrefix(arguments[2], "'") {
			return r.probeFinal(ctx)
		}
		return r.resolveTarget(ctx, servers.appendCluster(unquote(arguments[0])), table, unquote(arguments[1]), unquote(arguments[2]))
	case "remote", "remoteSecure", "Remote", "RemoteSecure":
		return r.probeFinal(ctx)
	case "MaterializedView":
		if match := viewTargetPattern.FindStringSubmatch(table.CreateQuery); match != nil {
			return r.resolveTarget(ctx, servers, table, unquote(match[1]), unquote(match[2]))
		}
		return r.resolveTarget(ctx, servers, table, table.Database, ".inner_id."+table.UUID, ".inner."+table.Name)
	case "Buffer", "Alias", "Merge", "merge":
		if len(arguments) == 1 || unquote(arguments[0]) == "" {
			arguments = []string{clickhouse.Quote(table.Database), arguments[min(len(arguments)-1, 1)]}
		}
		if strings.EqualFold(engine, "merge") {
			return r.resolveMerge(ctx, servers, arguments[0], unquote(arguments[1]))
		} else if target := unquote(arguments[1]); target != "" {
			return r.resolveTarget(ctx, servers, table, unquote(arguments[0]), target)
		}
	}
	return plan.ReadMode{}, nil
}

func getPathKey(servers location, table *tableInfo) string {
	return plan.Key(servers.clusters, table.Database, table.Name)
}

func (r *storageResolver) addMergeTree(servers location, table *tableInfo, engine string, arguments []string) (mode plan.ReadMode) {
	stored := storedTable{table.getName(), servers}
	if r.volatileReason == "" {
		r.parts = &stored
	}
	if strings.Contains(engine, "Graphite") {
		r.setVolatile("aggregates its rows by age")
	}
	isListed := slices.ContainsFunc(r.replicated, func(t storedTable) bool {
		return t.tableName == stored.tableName && slices.Equal(t.location.clusters, servers.clusters)
	})
	if !isListed && (strings.HasPrefix(engine, "Replicated") || strings.HasPrefix(engine, "Shared")) {
		r.replicated = append(r.replicated, stored)
	}
	mode.Final = finalEnginePattern.MatchString(engine)
	if mode.FilterAfterFinal = mode.Final && table.prunesBeforeFinal(); mode.FilterAfterFinal {
		mode.BucketColumn, mode.BucketDays = table.findTimeBucket()
	}
	// FINAL drops an unmatched cancel row of a CollapsingMergeTree, and keeps that of a versioned one.
	if strings.Contains(engine, "VersionedCollapsing") && len(arguments) >= 2 {
		mode.Sign = unquote(arguments[len(arguments)-2])
	}
	return mode
}

// resolveTarget resolves the table that a wrapper reads, which has one of the given names. An empty database is each server's default.
func (r *storageResolver) resolveTarget(ctx context.Context, servers location, wrapper *tableInfo, database string, names ...string) (mode plan.ReadMode, _ error) {
	var params clickhouse.Params
	databaseValue := "currentDatabase()"
	if database != "" {
		databaseValue = params.Text(database)
	}
	condition := fmt.Sprintf("database = %s and name in %s", databaseValue, params.Texts(names))
	modes, err := r.resolveAll(ctx, servers, condition, params)
	if err != nil {
		return mode, err
	} else if len(modes) == 0 {
		return mode, failure.NewPermanentError("cannot find the engine of table %s, which %s reads: it does not exist, or Muster's user lacks SELECT on it",
			tableName{database, names[0]}, wrapper.getName())
	}
	for _, other := range modes {
		if other.Final != modes[0].Final {
			return mode, failure.NewPermanentError("the shards of %s have different engines", tableName{database, names[0]})
		}
	}
	return r.combineModes(modes)
}

// resolveMerge resolves the tables of a Merge. database is a literal or a call of REGEXP.
func (r *storageResolver) resolveMerge(ctx context.Context, servers location, database, namePattern string) (plan.ReadMode, error) {
	var params clickhouse.Params
	condition := fmt.Sprintf("match(name, %s) and ", params.Text(namePattern))
	if _, arguments := parseCall(database); len(arguments) == 1 {
		condition += fmt.Sprintf("match(database, %s)", params.Text(unquote(arguments[0])))
	} else {
		condition += "database = " + params.Text(unquote(database))
	}
	modes, err := r.resolveAll(ctx, servers, condition, params)
	if err != nil {
		return plan.ReadMode{}, err
	}
	return r.combineModes(modes)
}

// resolveAll resolves each distinct table that meets condition. It skips those on r.path, as a Merge skips itself.
func (r *storageResolver) resolveAll(ctx context.Context, servers location, condition string, params clickhouse.Params) (modes []plan.ReadMode, _ error) {
	tables, err := selectTables(ctx, r.store, servers, condition, params)
	if err != nil {
		return nil, err
	}
	for i := range tables {
		table := &tables[i]
		isDuplicate := slices.ContainsFunc(tables[:i], func(t tableInfo) bool {
			return t.Definition == table.Definition && t.DefersPruning == table.DefersPruning
		})
		if isDuplicate || slices.Contains(r.path, getPathKey(servers, table)) {
			continue
		}
		mode, err := r.resolveTable(ctx, servers, table)
		if err != nil {
			return nil, err
		}
		modes = append(modes, mode)
	}
	return modes, nil
}

// combineModes returns the mode for the union of some tables. A Merge applies FINAL to those that support it.
func (r *storageResolver) combineModes(modes []plan.ReadMode) (combined plan.ReadMode, _ error) {
	for _, mode := range modes {
		if mode.Sign != modes[0].Sign {
			return combined, failure.NewPermanentError("table %s reads a VersionedCollapsingMergeTree together with a table of another engine or sign column; "+
				"register a view that selects the current rows of each", r.root.getName())
		}
		combined = plan.ReadMode{Final: combined.Final || mode.Final, Sign: mode.Sign, FilterAfterFinal: combined.FilterAfterFinal || mode.FilterAfterFinal}
	}
	if len(slices.Compact(modes)) == 1 {
		return modes[0], nil // Identical modes keep their BucketColumn.
	}
	return combined, nil
}

// probeFinal determines the mode of a table on servers whose system tables cannot be read, by running a query with
// FINAL. Only an engine that replaces or aggregates rows accepts it.
func (r *storageResolver) probeFinal(ctx context.Context) (plan.ReadMode, error) {
	_, err := r.store.SelectStrings(ctx, "select materialize('') from "+r.root.getName().quote()+" final limit 1", nil)
	if exception, ok := errors.AsType[*clickhouse.Error](err); ok && exception.IsCode(proto.ErrIllegalFinal) {
		return plan.ReadMode{}, nil
	}
	return plan.ReadMode{Final: true, FilterAfterFinal: true}, err
}
