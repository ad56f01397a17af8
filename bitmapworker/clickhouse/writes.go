package clickhouse

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/ClickHouse/ch-go"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
)

// failedWriteEvent is the profile event that counts failed writes to disk. It is the only sign of one in the embedded
// engine, which reports the insert as successful.
const failedWriteEvent = "WriteBufferFromFileDescriptorWriteFailed"

var errDiskWrite = errors.New("ClickHouse could not write to its disk")

// confirmWrites makes a query fail if any of its writes do.
func confirmWrites(query *ch.Query) {
	query.OnProfileEvents = func(_ context.Context, events []ch.ProfileEvent) error {
		if slices.ContainsFunc(events, func(e ch.ProfileEvent) bool { return e.Name == failedWriteEvent }) {
			return errDiskWrite
		}
		return nil
	}
}

// ConfirmWrites calls insert, whose queries go through [Store.CH], and fails if any of their writes did.
func ConfirmWrites(ctx context.Context, insert func(context.Context) error) error {
	var failed atomic.Bool
	err := insert(clickhousego.Context(ctx, clickhousego.WithProfileEvents(func(events []clickhousego.ProfileEvent) {
		if slices.ContainsFunc(events, func(e clickhousego.ProfileEvent) bool { return e.Name == failedWriteEvent }) {
			failed.Store(true)
		}
	})))
	if failed.Load() {
		return errDiskWrite
	}
	return err
}
