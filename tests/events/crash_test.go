package events_test

import (
	"bufio"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/tests/testenv"
)

// sendUntilAcknowledged sends a body until it is acknowledged, as a sender should.
func sendUntilAcknowledged(t *testing.T, url func() string, token, body string) {
	for t.Context().Err() == nil {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url()+"/v1/sources/clicks/events", strings.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+token)
		if response, err := http.DefaultClient.Do(request); err == nil {
			reply, _ := io.ReadAll(response.Body)
			_ = response.Body.Close()
			if status := response.StatusCode; status != http.StatusServiceUnavailable && status != http.StatusTooManyRequests {
				assert.Equal(t, http.StatusOK, status, string(reply))
				return
			}
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// startRunner runs the binary, and returns its address.
func startRunner(r *testenv.Installation) (url string, kill func()) {
	command := r.Command("run", "--listen", "127.0.0.1:0")
	log, err := command.StderrPipe()
	require.NoError(r.T, err)
	require.NoError(r.T, command.Start())
	kill = sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	r.T.Cleanup(kill)
	line, _ := bufio.NewReader(log).ReadString('\n')
	go func() { _, _ = io.Copy(io.Discard, log) }()
	url = regexp.MustCompile(`http://[\d.:]+`).FindString(line)
	require.NotEmpty(r.T, url, line)
	return url, kill
}

func TestIngest_ExactlyOnceAcrossCrashes(t *testing.T) {
	t.Parallel()
	server, err := embedded.NewClickHouse(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, server.Start(t.Context()))
	t.Cleanup(server.Stop)
	f := fixture{testenv.HTTPClient{Installation: testenv.NewOnServers(t, testenv.NewPostgres(t), server.DSN("muster"))}.WithScopes("ingest")}.createSource()

	var address atomic.Value
	url, kill := startRunner(f.Installation)
	address.Store(url)
	const batch = 1000
	var sent atomic.Int64
	var isStopped atomic.Bool
	var senders sync.WaitGroup
	t.Cleanup(senders.Wait)
	acknowledged := make(chan struct{})
	for range 4 {
		senders.Go(func() {
			for !isStopped.Load() && t.Context().Err() == nil {
				to := int(sent.Add(batch))
				sendUntilAcknowledged(t, func() string { return address.Load().(string) }, f.Token, formatEvents(to-batch, to))
				select {
				case acknowledged <- struct{}{}:
				default:
				}
			}
		})
	}

	for round := range 6 {
		for range 6 {
			<-acknowledged
		}
		time.Sleep(time.Duration(round) * 7 * time.Millisecond) // so that the kills fall at different steps of a flush
		if round%2 == 0 {
			kill()
			url, kill = startRunner(f.Installation)
			address.Store(url)
			continue
		}
		server.Kill()
		f.URL = url
		assert.Equal(t, http.StatusServiceUnavailable, f.Send(route, formatEvents(0, 1)).Status)
		require.NoError(t, server.Start(t.Context()))
	}
	isStopped.Store(true)
	senders.Wait()
	server.Kill()
	require.NoError(t, server.Start(t.Context()))
	f.requireExactlyOnce(int(sent.Load()))
}
