// Package client caches Muster's audiences in a service's memory, and keeps them
// current by following the change feed. It needs only the standard library.
//
//	cache, err := client.Open(ctx, client.Config{URL: url, Token: token, Audiences: []string{"vip"}})
//	if err != nil {
//		return err
//	}
//	defer cache.Close()
//	if cache.Contains("vip", id) { ... }
//
// A version is applied atomically. While the feed is unreachable the cache serves its last state, and [Cache.Status]
// reports how stale that may be.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// Config configures a [Cache]. URL and Token are required.
type Config struct {
	// URL is that of a runner's HTTP server, such as http://127.0.0.1:8470.
	URL string
	// Token needs the scope read.
	Token string
	// Audiences names the audiences to cache. Default: all.
	Audiences []string
	// Silence is the idle timeout of the connection. The server sends a heartbeat every 5 seconds. Default: 20 seconds.
	Silence time.Duration
	// MaxBackoff is the maximum delay between connection attempts. Default: 10 seconds.
	MaxBackoff time.Duration
	// Client makes the requests, and must have no Timeout. Default: [http.DefaultClient].
	Client *http.Client
	// OnVersion is called after a version is applied, with 0 if the audience has none. It blocks the reading of the feed.
	OnVersion func(audience string, version int)
}

// Status is the replication state of a [Cache].
type Status struct {
	// Position is that of the last change that was applied or skipped.
	Position int64
	// Lag is how long ago the cache was last known to be current. It is normally under about 5 seconds.
	Lag time.Duration
	// Snapshots counts the first load and each reload.
	Snapshots int
	// Err is why the connection was lost. It is nil once the cache has caught up again.
	Err error
}

// Cache holds audiences. It is safe for concurrent use.
type Cache struct {
	config  Config
	cancel  context.CancelFunc
	stopped chan struct{}
	loaded  chan struct{}
	reloads chan struct{}
	// needsSnapshot and failureCount belong to the goroutine that follows the feed.
	needsSnapshot bool
	failureCount  int

	mu              sync.RWMutex
	audiences       map[string]*idSet
	status          Status
	lastCurrentTime time.Time
}

// RefusalError is a 4xx response that a retry would not change, such as for an invalid token or an unknown audience.
type RefusalError struct {
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (e *RefusalError) Error() string {
	return fmt.Sprintf("the feed answered %d: %s", e.Status, e.Detail)
}

// Open returns a Cache once it has loaded the audiences. It retries an unreachable server until ctx ends. The Cache
// outlives ctx.
func Open(ctx context.Context, config Config) (*Cache, error) {
	config.Silence, config.MaxBackoff = cmp.Or(config.Silence, 20*time.Second), cmp.Or(config.MaxBackoff, 10*time.Second)
	config.Client = cmp.Or(config.Client, http.DefaultClient)
	if config.OnVersion == nil {
		config.OnVersion = func(string, int) {}
	}
	c := &Cache{
		config: config, stopped: make(chan struct{}), loaded: make(chan struct{}), reloads: make(chan struct{}, 1), needsSnapshot: true,
	}
	if request, err := c.newRequest(ctx); err != nil || request.URL.Host == "" {
		return nil, errors.New("the feed's URL is not of the form http://host:port")
	}
	var followCtx context.Context
	followCtx, c.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go c.run(followCtx)
	select {
	case <-c.loaded:
		return c, nil
	case <-c.stopped:
	case <-ctx.Done():
	}
	err := errors.Join(ctx.Err(), c.Status().Err)
	c.Close()
	return nil, err
}

// Close stops following the feed.
func (c *Cache) Close() {
	c.cancel()
	<-c.stopped
}

// Contains reports whether a client is in an audience. It is false for an audience
// that is not cached, for which [Cache.Version] returns 0.
func (c *Cache) Contains(audience, id string) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	members := c.audiences[audience]
	return members != nil && members.contains(id)
}

// Version returns the version of a cached audience, and its size. The version is 0 if there is none.
func (c *Cache) Version(audience string) (version, size int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if members := c.audiences[audience]; members != nil {
		return members.version, members.size()
	}
	return 0, 0
}

// Status returns the replication state.
func (c *Cache) Status() Status {
	c.mu.RLock()
	defer c.mu.RUnlock()
	status := c.status
	status.Lag = time.Since(c.lastCurrentTime)
	return status
}

// Reload requests a new snapshot. The cache serves its current state until that is loaded.
func (c *Cache) Reload() {
	select {
	case c.reloads <- struct{}{}:
	default:
	}
}

var errReload = errors.New("a reload was requested")

func (c *Cache) run(ctx context.Context) {
	defer close(c.stopped)
	for ; ; c.failureCount++ {
		err := c.readStream(ctx)
		if ctx.Err() != nil {
			return
		}
		c.mu.Lock()
		c.status.Err = err
		c.mu.Unlock()
		if _, isPermanent := errors.AsType[*RefusalError](err); isPermanent && c.audiences == nil {
			return
		}
		// Exponential backoff with full jitter, so that many clients do not reconnect at once.
		select {
		case <-time.After(rand.N(min(250*time.Millisecond<<min(c.failureCount, 16), c.config.MaxBackoff))):
		case <-ctx.Done():
			return
		}
	}
}
