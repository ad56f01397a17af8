package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
)

// The oldest supported release of ClickHouse.
const minMajorVersion, minMinorVersion = 25, 3

// ErrUnsupportedVersion means that the server is older than Muster supports.
var ErrUnsupportedVersion = errors.New("unsupported ClickHouse version")

const defaultDialTimeout = 10 * time.Second

// dialer opens the connections of both drivers, to the first of the DSN's hosts that accepts one.
type dialer struct {
	options clickhousego.Options
	// settings are those of the DSN.
	settings map[string]string
	// lastHost is the index in options.Addr of the host that last accepted a connection.
	lastHost atomic.Int64
}

func newDialer(options clickhousego.Options) *dialer {
	d := &dialer{options: options, settings: map[string]string{}}
	d.options.DialTimeout = cmp.Or(options.DialTimeout, defaultDialTimeout)
	for name, value := range options.Settings {
		d.settings[name] = fmt.Sprint(value)
	}
	return d
}

// getHostTimeout returns how long one host may take to connect, authenticate and negotiate settings.
func (d *dialer) getHostTimeout() time.Duration { return 3 * d.options.DialTimeout }

// tryHosts calls connect with one host after another until it succeeds. Unless the DSN has
// another connection_open_strategy, it starts with the host that last succeeded. An unreachable
// host then costs one timeout, not one per connection, and reads use the same host as earlier writes.
func (d *dialer) tryHosts[T any](ctx context.Context, connect func(ctx context.Context, host string) (T, error)) (T, error) {
	hosts := d.options.Addr
	first := int(d.lastHost.Load())
	switch d.options.ConnOpenStrategy {
	case clickhousego.ConnOpenRoundRobin:
		first++
	case clickhousego.ConnOpenRandom:
		first = rand.IntN(len(hosts))
	case clickhousego.ConnOpenInOrder:
	}
	var failures []error
	for attempt := 0; attempt < len(hosts) && ctx.Err() == nil; attempt++ {
		index := (first + attempt) % len(hosts)
		hostCtx, cancel := context.WithTimeout(ctx, d.getHostTimeout())
		conn, err := connect(hostCtx, hosts[index])
		cancel()
		if err == nil {
			d.lastHost.Store(int64(index))
			return conn, nil
		}
		failures = append(failures, fmt.Errorf("%s: %w", hosts[index], err))
	}
	var zero T
	return zero, errors.Join(append(failures, ctx.Err())...)
}

// openSession connects to host, checks its version and negotiates the settings.
func (d *dialer) openSession(ctx context.Context, host string) (*session, error) {
	options := ch.Options{
		Address:          host,
		User:             d.options.Auth.Username,
		Password:         d.options.Auth.Password,
		TLS:              d.options.TLS,
		ClientName:       "muster",
		DialTimeout:      d.options.DialTimeout,
		HandshakeTimeout: d.options.DialTimeout,
	}
	if compression := d.options.Compression; compression != nil && compression.Method != clickhousego.CompressionNone {
		options.Compression = ch.CompressionLZ4
	}
	client, err := ch.Dial(ctx, options)
	if err != nil {
		return nil, err
	}
	s, server := &session{client: client, options: options}, client.ServerInfo()
	if cmp.Or(cmp.Compare(server.Major, minMajorVersion), cmp.Compare(server.Minor, minMinorVersion)) < 0 {
		err = fmt.Errorf("%w %d.%d: upgrade to %d.%d or later", ErrUnsupportedVersion, server.Major, server.Minor, minMajorVersion, minMinorVersion)
	} else {
		err = s.negotiateSettings(ctx, d.settings)
	}
	if err != nil {
		_ = s.client.Close()
		return nil, err
	}
	return s, nil
}

// openRowConn returns a clickhouse-go connection pool. That driver cannot run a query
// before it pools a connection, so a session with the same host negotiates the settings.
func (d *dialer) openRowConn() (rowConn, error) {
	options := d.options
	// The driver applies DialTimeout to all hosts together.
	options.DialTimeout = d.getHostTimeout() * time.Duration(len(options.Addr))
	options.DialStrategy = func(ctx context.Context, _ int, defaults *clickhousego.Options, dial clickhousego.Dial) (clickhousego.DialResult, error) {
		result, err := d.tryHosts(ctx, func(ctx context.Context, host string) (clickhousego.DialResult, error) {
			s, err := d.openSession(ctx, host)
			if err != nil {
				return clickhousego.DialResult{}, err
			}
			_ = s.client.Close()
			hostOptions := *defaults
			hostOptions.DialTimeout, hostOptions.Settings = d.options.DialTimeout, clickhousego.Settings{}
			for _, setting := range s.overrides {
				hostOptions.Settings[setting.Key] = setting.Value
			}
			return dial(ctx, host, &hostOptions)
		})
		if err != nil {
			return result, fmt.Errorf("%w: %w", ErrConnect, err)
		}
		return result, nil
	}
	conn, err := clickhousego.Open(&options)
	return rowConn{conn}, err
}
