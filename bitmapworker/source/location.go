package source

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

type tableName struct{ database, table string }

func (n tableName) String() string { return n.database + "." + n.table }

func (n tableName) quote() string {
	return clickhouse.Quote(n.database) + "." + clickhouse.Quote(n.table)
}

// location identifies the servers that store a table. Its zero value is the server of the connection.
type location struct {
	// clusters are those of the Distributed tables that lead to the servers, outermost first.
	clusters []string
	// oneReplica selects one replica of each shard instead of all.
	oneReplica bool
}

func (l location) isRemote() bool { return len(l.clusters) > 0 }

func (l location) appendCluster(cluster string) location {
	l.clusters = append(slices.Clip(l.clusters), cluster)
	return l
}

// wrapQuery returns a query for the union of the results of query on each server.
func (l location) wrapQuery(params *clickhouse.Params, query string) string {
	function := "clusterAllReplicas"
	if l.oneReplica {
		function = "cluster"
	}
	for _, cluster := range slices.Backward(l.clusters) {
		query = fmt.Sprintf("select * from %s(%s, view(%s))", function, params.Text(cluster), query)
	}
	return query
}

// selectRows runs query on each server of a location.
func (l location) selectRows[T any](ctx context.Context, store *clickhouse.Store, query string, params clickhouse.Params) ([]T, error) {
	query = l.wrapQuery(&params, query)
	return store.Select[T](ctx, query, params)
}

// matchTable returns the condition that a row of a system table, other than system.tables, belongs to name.
func matchTable(params *clickhouse.Params, name tableName) string {
	return fmt.Sprintf("database = %s and table = %s", params.Text(name.database), params.Text(name.table))
}

func isServerError(err error) bool {
	_, ok := errors.AsType[*clickhouse.Error](err)
	return ok
}

// isAccessDenied reports whether err is ACCESS_DENIED, which means that a grant is missing.
func isAccessDenied(err error) bool {
	const accessDenied = 497
	exception, ok := errors.AsType[*clickhouse.Error](err)
	return ok && exception.IsCode(accessDenied)
}
