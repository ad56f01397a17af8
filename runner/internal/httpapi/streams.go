package httpapi

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// streamRegistry tracks the requests with no time limit, so that they can be cancelled when their token is revoked or
// expires.
type streamRegistry struct {
	mu       sync.Mutex
	open     map[*stream]struct{}
	isClosed bool
}

type stream struct {
	owner  *TokenOwner
	cancel context.CancelFunc
}

func (s *streamRegistry) add(ctx context.Context, owner *TokenOwner) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancel(ctx)
	added := &stream{owner, cancel}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed {
		cancel()
	}
	s.open[added] = struct{}{}
	return ctx, func() {
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, added)
	}
}

func (s *streamRegistry) countOpen() float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return float64(len(s.open))
}

// watchTokens cancels, every second, the streams whose token is no longer valid. It cancels all streams when ctx ends.
func (s *streamRegistry) watchTokens(ctx context.Context, pg *pgxpool.Pool) {
	for tick := time.Tick(time.Second); ctx.Err() == nil; {
		select {
		case <-tick:
			s.cancelRevoked(ctx, pg)
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isClosed = true
	for open := range s.open {
		open.cancel()
	}
}

func (s *streamRegistry) cancelRevoked(ctx context.Context, pg *pgxpool.Pool) {
	byToken := map[[sha256.Size]byte][]*stream{}
	s.mu.Lock()
	for open := range s.open {
		byToken[open.owner.hash] = append(byToken[open.owner.hash], open)
	}
	s.mu.Unlock()
	if len(byToken) == 0 {
		return
	}
	var hash []byte
	rows, _ := pg.Query(ctx, "select hash from audience.valid_token")
	_, err := pgx.ForEachRow(rows, []any{&hash}, func() error {
		delete(byToken, [sha256.Size]byte(hash))
		return nil
	})
	if err != nil {
		return // retried at the next tick
	}
	for _, revoked := range byToken {
		for _, open := range revoked {
			open.cancel()
		}
	}
}
