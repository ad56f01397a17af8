package events

import (
	"context"
	"fmt"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

const rejectedTable = "rejected_event"

// insertRejected stores the rejected events of requests in rejectedTable.
func insertRejected(ctx context.Context, lock *writeLock, requests []*request) error {
	var (
		source                proto.ColInt32
		position              proto.ColUInt32
		client, reason, event proto.ColStr
	)
	received := new(proto.ColDateTime64).WithPrecision(proto.PrecisionMilli)
	for _, r := range requests {
		for _, rejection := range r.rows.rejected {
			source.Append(lock.sourceID)
			received.Append(r.receivedAt)
			position.Append(uint32(rejection.Index))
			client.Append(rejection.client)
			reason.Append(rejection.Reason)
			event.Append(rejection.text)
		}
	}
	if source.Rows() == 0 {
		return nil
	}
	return lock.store.Do(ctx, ch.Query{
		Body: "insert into " + lock.store.Table(rejectedTable) + " values",
		Input: proto.Input{
			{Name: "source_id", Data: &source}, {Name: "date_received", Data: received}, {Name: "position", Data: &position},
			{Name: "client", Data: &client}, {Name: "reason", Data: &reason}, {Name: "event", Data: &event},
		},
	})
}

// RejectedEvent is a stored invalid event.
type RejectedEvent struct {
	Received time.Time `json:"date_received"`
	Reason   string    `json:"reason"`
	Event    string    `json:"event"`
}

// ListRejected passes a source's latest rejected events to yield, the oldest of them first.
func ListRejected(ctx context.Context, st *clickhouse.Store, source string, limit int, yield func(RejectedEvent) error) error {
	var id int32
	if err := st.PG.QueryRow(ctx, "select id from audience.find_event_source($1)", source).Scan(&id); err != nil {
		return err
	}
	var (
		received      proto.ColDateTime64
		reason, event proto.ColStr
	)
	return st.Do(ctx, ch.Query{
		Body: fmt.Sprintf(`select date_received, reason, event from (
			select * from %s where source_id = %d order by date_received desc, position desc limit %d) order by date_received, position`,
			st.Table(rejectedTable), id, max(limit, 0)),
		Result: proto.Results{{Data: &received}, {Data: &reason}, {Data: &event}},
		OnResult: func(context.Context, proto.Block) error {
			for i := range reason.Rows() {
				if err := yield(RejectedEvent{received.Row(i).UTC(), reason.Row(i), event.Row(i)}); err != nil {
					return err
				}
			}
			return nil
		},
	})
}
