package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/failure"
)

const (
	replicationTimeout      = 30 * time.Second
	replicationPollInterval = 50 * time.Millisecond
)

// waitForReplicas returns once the servers that would run a query on this connection
// have every insert that any replica of the tables had acknowledged when it was called.
func waitForReplicas(ctx context.Context, store *clickhouse.Store, tables []storedTable) error {
	deadlineCtx, cancel := context.WithTimeout(ctx, replicationTimeout)
	defer cancel()
	for _, table := range tables {
		var err error
		grant := "SYSTEM SYNC REPLICA ON " + table.quote()
		if table.location.isRemote() {
			grant, err = "SELECT ON system.replicas", waitForRemoteReplicas(deadlineCtx, store, table)
		} else {
			err = store.Exec(deadlineCtx, "system sync replica "+table.quote()+" lightweight", nil)
		}
		switch {
		case err == nil:
		case isAccessDenied(err):
			return failure.NewPermanentError("table %s is replicated, so Muster's user needs GRANT %s to see the inserts of other replicas: %w", table.tableName, grant, err)
		case ctx.Err() == nil && errors.Is(deadlineCtx.Err(), context.DeadlineExceeded):
			return fmt.Errorf("a replica of table %s has not fetched the inserts of the others within %v; see system.replication_queue",
				table.tableName, replicationTimeout)
		default:
			return fmt.Errorf("wait for the replicas of table %s: %w", table.tableName, err)
		}
	}
	return nil
}

// replicaStatus is a row of system.replicas. Times are in seconds since the epoch.
type replicaStatus struct {
	// Path is the same for the replicas of one shard.
	Path       string `json:"zookeeper_path"`
	IsReadOnly bool   `json:"read_only"`
	// LogMaxIndex is the last entry of the shard's log, and LogPointer the first that the replica has not copied to its queue.
	LogMaxIndex      int64 `json:"log_max_index"`
	LogPointer       int64 `json:"log_pointer"`
	InsertsInQueue   int64 `json:"inserts_in_queue"`
	OldestInsertTime int64 `json:"oldest_insert_time"`
	Time             int64 `json:"server_time"`
}

// isBehind reports whether the replica may lack an insert that its shard had at the time of initial.
func (s replicaStatus) isBehind(initial []replicaStatus) bool {
	return s.IsReadOnly || slices.ContainsFunc(initial, func(start replicaStatus) bool {
		isLogEmpty := start.LogMaxIndex == 0 && start.LogPointer == 0
		return start.Path == s.Path &&
			((!isLogEmpty && s.LogPointer <= start.LogMaxIndex) || (s.InsertsInQueue > 0 && s.OldestInsertTime <= start.Time))
	})
}

// waitForRemoteReplicas polls system.replicas, since SYSTEM SYNC REPLICA reaches only the server of the connection.
// It ignores replicas that are so far behind that a Distributed table does not read from them.
func waitForRemoteReplicas(ctx context.Context, store *clickhouse.Store, table storedTable) error {
	var params clickhouse.Params
	query := `select zookeeper_path, toBool(is_readonly) as read_only, log_max_index, log_pointer, inserts_in_queue,
		toUnixTimestamp(inserts_oldest_time) as oldest_insert_time, toUnixTimestamp(now()) as server_time
		from system.replicas where ` + matchTable(&params, table.tableName) + `
		and (getSetting('max_replica_delay_for_distributed_queries') = 0 or absolute_delay < getSetting('max_replica_delay_for_distributed_queries'))`
	var initial []replicaStatus
	for {
		current, err := table.location.selectRows[replicaStatus](ctx, store, query, slices.Clone(params))
		if initial == nil {
			initial = current
		}
		if err != nil || !slices.ContainsFunc(current, func(s replicaStatus) bool { return s.isBehind(initial) }) {
			return err
		}
		select {
		case <-time.After(replicationPollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
