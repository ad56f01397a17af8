package changefeed

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/muster-engine/muster/bitmapworker/client"
	feedclient "github.com/muster-engine/muster/runner/feed/client"
)

// writeTimeout bounds the write of one page. A slower subscriber is disconnected.
const writeTimeout = 10 * time.Second

// subscriber is one stream.
type subscriber struct {
	*feed

	out http.ResponseWriter
	// audiences is nil for all.
	audiences  []string
	position   int64
	hasWritten bool
	writeErr   error
}

func (s *subscriber) run(ctx context.Context, withSnapshot bool) error {
	// Load the tail before reading from Postgres, so that no change is missed between the two.
	next := s.tail.Load()
	start := s.catchUp
	if withSnapshot {
		start = s.sendSnapshot
	}
	if err := start(ctx); err != nil {
		return err
	}
	heartbeat := time.NewTicker(s.Heartbeat)
	defer heartbeat.Stop()
	for isPositionDue := !withSnapshot; s.writeErr == nil; {
		if isPositionDue && next == s.tail.Load() {
			s.sendPosition()
			isPositionDue = false
		}
		select {
		case <-next.filled:
			sent, err := s.sendNode(ctx, next)
			if err != nil {
				return err
			}
			next, isPositionDue = next.next, isPositionDue || sent
		case <-heartbeat.C:
			isPositionDue = isPositionDue || s.isCurrent()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return s.writeErr
}

func (s *subscriber) sendSnapshot(ctx context.Context) error {
	release, err := s.acquireTransferSlot(ctx)
	if err != nil {
		return err
	}
	defer release()
	snapshot, err := s.queryVersions(ctx, s.Store.PG, "audience.feed_snapshot($1)", s.audiences)
	if err != nil {
		return err
	}
	for _, v := range snapshot.versions {
		// A snapshot is a change in which every member enters. Clearing Position lets all subscribers share its cache entry.
		v.Position, v.EnteredSet = 0, v.MembersSet
		if err := s.sendVersion(ctx, feedclient.EventSnapshot, v); err != nil {
			return err
		}
	}
	s.position = snapshot.position
	s.sendPosition()
	return nil
}

func (s *subscriber) catchUp(ctx context.Context) error {
	for {
		c, err := s.readChanges(ctx, s.Store.PG, s.position, s.audiences)
		if err != nil {
			return err
		}
		if _, err := s.sendChanges(ctx, c); err != nil || !c.hasMore {
			return err
		}
	}
}

func (s *subscriber) sendNode(ctx context.Context, node *changeNode) (sent bool, err error) {
	if node.isReset {
		return true, s.catchUp(ctx) // fails if this subscriber's position has expired too
	}
	return s.sendChanges(ctx, node.changeBatch)
}

func (s *subscriber) sendChanges(ctx context.Context, c changeBatch) (sent bool, err error) {
	for _, v := range c.versions {
		if v.Position <= s.position || s.audiences != nil && !slices.Contains(s.audiences, v.Audience) {
			continue
		}
		event := feedclient.EventChange
		if v.Version == 0 {
			event = feedclient.EventDrop
		}
		if err := s.sendVersion(ctx, event, v); err != nil {
			return false, err
		}
		sent = true
	}
	s.position = max(s.position, c.position)
	return sent, nil
}

func (s *subscriber) sendVersion(ctx context.Context, event string, v client.Version) error {
	message, err := s.pages.getMessage(event, v)
	if err != nil {
		return err
	}
	if message.pageCount > 1 && event != feedclient.EventSnapshot {
		release, err := s.acquireTransferSlot(ctx)
		if err != nil {
			return err
		}
		defer release()
	}
	for i := 0; i < message.pageCount && s.writeErr == nil; i++ {
		page, err := s.pages.getPage(message, i)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return fmt.Errorf("audience %q: %w", v.Audience, err)
		}
		s.write(page)
	}
	return s.writeErr
}

// acquireTransferSlot waits for a slot, and meanwhile sends SSE comments so that the client does not time out.
func (s *subscriber) acquireTransferSlot(ctx context.Context) (release func(), err error) {
	acquired := make(chan error, 1)
	go func() { acquired <- s.transferSlots.Acquire(ctx, 1) }()
	for tick := time.Tick(s.Heartbeat); ; {
		select {
		case err := <-acquired:
			return func() { s.transferSlots.Release(1) }, err
		case <-tick:
			s.write([]byte(": waiting\n\n"))
			s.flush()
		}
	}
}

func (s *subscriber) sendPosition() {
	s.write(fmt.Appendf(nil, "event: %s\nid: %d\ndata: {\"position\":%[2]d}\n\n", feedclient.EventPosition, s.position))
	s.flush()
}

// resetEventID is the id of a reset event, and requests a snapshot when a client resumes from it. With an empty id,
// an EventSource would send no Last-Event-ID, and the stale parameter "after" of its URL would apply again.
const resetEventID = "snapshot"

func (s *subscriber) sendReset() {
	s.write([]byte("event: " + feedclient.EventReset + "\nid: " + resetEventID + "\ndata: {}\n\n"))
	s.flush()
}

func (s *subscriber) write(event []byte) {
	if s.writeErr == nil {
		_ = http.NewResponseController(s.out).SetWriteDeadline(time.Now().Add(writeTimeout)) // a closed connection fails below
		_, s.writeErr = s.out.Write(event)
		s.hasWritten = true
	}
}

func (s *subscriber) flush() {
	if s.writeErr == nil {
		s.writeErr = http.NewResponseController(s.out).Flush()
	}
}
