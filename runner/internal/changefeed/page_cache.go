package changefeed

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/maypok86/otter/v2"

	"github.com/muster-engine/muster/bitmapworker/client"
	feedclient "github.com/muster-engine/muster/runner/feed/client"
)

const (
	maxIDsPerPage = 1 << 14
	// cacheBytes bounds each of the two caches.
	cacheBytes = 64 << 20
	// cacheTTL is short, so that an erased id soon leaves memory too.
	cacheTTL = time.Minute
	// suppressionTTL bounds the age of the suppressed set. Contacts change in ClickHouse without a notification.
	suppressionTTL = 5 * time.Second
)

// pageCache encodes each event once for all subscribers that request it within cacheTTL. Loads run under the feed's
// context, so that one subscriber's disconnection does not fail the others.
type pageCache struct {
	ctx      context.Context
	reader   client.Reader
	messages *otter.Cache[messageKey, *message]
	encoded  *otter.Cache[pageKey, []byte]
	// readSlots limits concurrent reads of ids, which leaves most ClickHouse connections to tasks.
	readSlots chan struct{}

	// latestSuppression is the highest audience.suppression_version that has been seen.
	latestSuppression atomic.Int64
	mu                sync.Mutex
	suppression       suppression
}

// suppression is the set of suppressed clients at readTime.
type suppression struct {
	clients *roaring.Bitmap
	// generation increases whenever clients changes. version is audience.suppression_version.
	generation, version int64
	readTime            time.Time
}

// message is a snapshot of an audience, or a change.
type message struct {
	messageKey

	header          feedclient.Page
	entered, exited *roaring.Bitmap
	pageCount       int
}

type messageKey struct {
	event, audience      string
	position, generation int64
	version              int
	members              uuid.UUID
}

type pageKey struct {
	messageKey

	index int
}

func newPageCache(ctx context.Context, reader client.Reader) *pageCache {
	const overhead = 500
	return &pageCache{
		ctx: ctx, reader: reader, readSlots: make(chan struct{}, 2),
		messages: otter.Must(&otter.Options[messageKey, *message]{
			MaximumWeight: cacheBytes, ExpiryCalculator: otter.ExpiryWriting[messageKey, *message](cacheTTL),
			Weigher: func(_ messageKey, m *message) uint32 {
				return uint32(overhead + m.entered.GetSizeInBytes() + m.exited.GetSizeInBytes())
			},
		}),
		encoded: otter.Must(&otter.Options[pageKey, []byte]{
			MaximumWeight: cacheBytes, ExpiryCalculator: otter.ExpiryWriting[pageKey, []byte](cacheTTL),
			Weigher: func(_ pageKey, page []byte) uint32 { return uint32(overhead + len(page)) },
		}),
	}
}

func (p *pageCache) close() {
	p.messages.StopAllGoroutines()
	p.encoded.StopAllGoroutines()
}

func (p *pageCache) observeSuppressionVersion(version int64) {
	for seen := p.latestSuppression.Load(); seen < version && !p.latestSuppression.CompareAndSwap(seen, version); {
		seen = p.latestSuppression.Load()
	}
}

func (p *pageCache) getSuppression() (suppression, error) {
	version := p.latestSuppression.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := &p.suppression; last.version < version || time.Since(last.readTime) > suppressionTTL {
		version = p.latestSuppression.Load()
		clients, err := client.ReadSuppressed(p.ctx, p.reader.Store.PG, p.reader.Sets)
		if err != nil {
			return suppression{}, fmt.Errorf("find who is suppressed: %w", err)
		}
		if last.clients == nil || !last.clients.Equals(clients) {
			last.generation++
		}
		last.clients, last.version, last.readTime = clients, version, time.Now()
	}
	return p.suppression, nil
}

func (p *pageCache) getMessage(event string, v client.Version) (*message, error) {
	suppressed, err := p.getSuppression()
	if err != nil {
		return nil, err
	}
	key := messageKey{event: event, audience: v.Audience, position: v.Position, generation: suppressed.generation, version: v.Version}
	if v.MembersSet != nil {
		key.members = *v.MembersSet
	}
	return p.messages.Get(p.ctx, key, otter.LoaderFunc[messageKey, *message](func(ctx context.Context, _ messageKey) (*message, error) {
		delta, err := p.reader.ReadDelta(ctx, v, suppressed.clients)
		if err != nil {
			return nil, err
		}
		ids, size := delta.Entered.GetCardinality()+delta.Exited.GetCardinality(), int(delta.Members.GetCardinality())
		return &message{
			messageKey: key, entered: delta.Entered, exited: delta.Exited, pageCount: max(1, int((ids+maxIDsPerPage-1)/maxIDsPerPage)),
			header: feedclient.Page{Audience: v.Audience, Version: v.Version, Position: v.Position, Published: v.Published, Size: size},
		}, nil
	}))
}

// getPage returns one page of m as an encoded server-sent event. The pages list the exits first, then the entries.
func (p *pageCache) getPage(m *message, index int) ([]byte, error) {
	return p.encoded.Get(p.ctx, pageKey{m.messageKey, index}, otter.LoaderFunc[pageKey, []byte](func(ctx context.Context, _ pageKey) ([]byte, error) {
		p.readSlots <- struct{}{}
		defer func() { <-p.readSlots }()
		page, skip := m.header, uint64(index)*maxIDsPerPage
		var err error
		if page.Exited, err = p.reader.ReadIDs(ctx, client.GetRange(m.exited, skip, maxIDsPerPage)); err != nil {
			return nil, err
		}
		skip -= min(skip, m.exited.GetCardinality())
		if page.Entered, err = p.reader.ReadIDs(ctx, client.GetRange(m.entered, skip, uint64(maxIDsPerPage-len(page.Exited)))); err != nil {
			return nil, err
		}
		event := fmt.Appendf(nil, "event: %s\n", m.event)
		if page.Last = index == m.pageCount-1; page.Last && page.Position > 0 {
			event = fmt.Appendf(event, "id: %d\n", page.Position)
		}
		data, err := json.Marshal(page)
		return fmt.Appendf(event, "data: %s\n\n", data), err
	}))
}
