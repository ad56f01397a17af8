package changefeed

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/sql/connpool"
)

// changeNode holds the result of one read from Postgres. The nodes form a linked list that each subscriber traverses
// at its own pace, so the listener never blocks on subscribers and does not track them.
type changeNode struct {
	// filled is closed once the other fields are set.
	filled chan struct{}
	changeBatch
	// isReset is true if the listener missed changes before position.
	isReset bool
	next    *changeNode
}

func newChangeNode() *changeNode { return &changeNode{filled: make(chan struct{})} }

// changeBatch holds published versions and drops. It is complete up to position.
type changeBatch struct {
	versions []client.Version
	position int64
	hasMore  bool
}

// querier is the pool, or the listener's own connection.
type querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// readChanges returns up to 1000 changes that follow the position after.
func (f *feed) readChanges(ctx context.Context, pg querier, after int64, audiences []string) (changeBatch, error) {
	const maxRows = 1000
	c, err := f.queryVersions(ctx, pg, "audience.feed_changes($1, $2, $3)", after, audiences, maxRows)
	if c.hasMore = len(c.versions) == maxRows; c.hasMore {
		c.position = c.versions[maxRows-1].Position
	}
	return c, err
}

// queryVersions returns the rows of a feed function in SQL, and the feed position in the same transaction snapshot.
func (f *feed) queryVersions(ctx context.Context, pg querier, function string, args ...any) (c changeBatch, err error) {
	var suppression int64
	err = pg.QueryRow(ctx, "select audience.feed_position(), audience.suppression_version(), jsonb_agg(r order by r.position) from "+function+" r",
		args...).Scan(&c.position, &suppression, &c.versions)
	f.pages.observeSuppressionVersion(suppression)
	return c, err
}

const pollInterval = time.Second

// listen appends changes to the list until ctx ends.
func (f *feed) listen(ctx context.Context) {
	position := int64(-1) // no position, so the list starts with a reset
	for {
		err := f.listenOnce(ctx, &position)
		if ctx.Err() != nil {
			return
		}
		f.Logger.Warn("the feed lost its connection to Postgres", "error", err)
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
		}
	}
}

func (f *feed) listenOnce(ctx context.Context, position *int64) error {
	conn, _, err := connpool.Listen(ctx, f.Store.PG, f.ListenPool, "audience_published", "muster feed")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	for {
		hasMore, err := f.appendChanges(ctx, conn, position)
		if err != nil {
			return err
		} else if hasMore {
			continue
		}
		// Polling detects a dead connection, and keeps the feed working behind a pooler that drops notifications.
		waitCtx, cancel := context.WithTimeout(ctx, pollInterval)
		_, err = conn.WaitForNotification(waitCtx)
		if cancel(); err != nil && !pgconn.Timeout(err) {
			return err
		}
	}
}

func (f *feed) appendChanges(ctx context.Context, pg querier, position *int64) (hasMore bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var c changeBatch
	if *position >= 0 {
		c, err = f.readChanges(ctx, pg, *position, nil)
	}
	isReset := *position < 0 || needsSnapshot(err)
	if isReset {
		err = pg.QueryRow(ctx, "select audience.feed_position()").Scan(&c.position)
	}
	if err != nil {
		return false, err
	}
	if c.position != *position {
		tail := f.tail.Load()
		tail.changeBatch, tail.isReset, tail.next = c, isReset, newChangeNode()
		f.tail.Store(tail.next)
		close(tail.filled)
	}
	*position = c.position
	f.lastReadTime.Store(new(time.Now()))
	return c.hasMore, nil
}

// isCurrent reports whether the listener has read from Postgres within the last 5 poll intervals.
func (f *feed) isCurrent() bool { return time.Since(*f.lastReadTime.Load()) < 5*pollInterval }
