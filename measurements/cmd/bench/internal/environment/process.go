package environment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Command returns a command of the binary, pointed at the installation. It needs [Options.DefineBinaryFlag].
func (e *Environment) Command(args ...string) *exec.Cmd {
	command := exec.Command(e.binaryPath, args...)
	command.Env = append(append(os.Environ(), e.Env()...), "MUSTER_INDEX_DIR="+e.indexDirectory())
	return command
}

// Endpoint is an HTTP server that a benchmark calls.
type Endpoint struct {
	URL string
	// Token is an optional bearer token.
	Token string
}

// ClickHouseHTTP returns the HTTP interface of ClickHouse. Its path is a query string.
func (e *Environment) ClickHouseHTTP() Endpoint { return Endpoint{URL: e.Embedded.ClickHouse.HTTP()} }

// RunMuster runs a command of the binary, and returns its combined output.
func (e *Environment) RunMuster(args ...string) (string, error) {
	output, err := e.Command(args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("muster %s: %w: %s", args[0], err, output)
	}
	return string(output), nil
}

// RunnerProcess is `muster run` in a child process. Its token has every scope.
type RunnerProcess struct {
	Endpoint

	environment *Environment
	address     string
	stop        func()
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}}

// RunWithRunnerProcess is [Options.Run] for a benchmark that needs a [RunnerProcess] from start to end.
func (o *Options) RunWithRunnerProcess(ctx context.Context, benchmark func(context.Context, *Environment, *RunnerProcess) error) error {
	return o.Run(ctx, func(ctx context.Context, e *Environment) error {
		runner, err := e.StartRunnerProcess(ctx)
		if err != nil {
			return err
		}
		defer runner.Stop()
		return benchmark(ctx, e, runner)
	})
}

// StartRunnerProcess starts a runner, and returns once /readyz succeeds.
func (e *Environment) StartRunnerProcess(ctx context.Context) (*RunnerProcess, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &RunnerProcess{environment: e, address: listener.Addr().String(), stop: func() {}}
	r.URL = "http://" + r.address
	err = e.PG.QueryRow(ctx, "select audience.create_token($1, '{write,ingest}')", r.address).Scan(&r.Token)
	if err = errors.Join(err, listener.Close()); err != nil {
		return nil, err
	}
	return r, r.Restart(ctx)
}

// Restart replaces the process with another at the same address.
func (r *RunnerProcess) Restart(ctx context.Context) error {
	r.Stop()
	process := r.environment.Command("run", "--listen", r.address)
	if err := process.Start(); err != nil {
		return err
	}
	r.stop = func() {
		_ = process.Process.Signal(syscall.SIGTERM)
		_ = process.Wait()
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		_, err := r.Call(ctx, http.MethodGet, "/readyz", nil)
		if err == nil {
			return nil
		} else if ctx.Err() != nil || time.Now().After(deadline) {
			r.Stop()
			return fmt.Errorf("`%s` did not start: %w", process, err)
		}
	}
}

// Stop waits for the runner to drain.
func (r *RunnerProcess) Stop() { r.stop() }

// Open sends a request, and returns the response body if the status is 2xx.
func (e Endpoint) Open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, e.URL+path, body)
	if err != nil {
		return nil, err
	}
	if e.Token != "" {
		request.Header.Set("Authorization", "Bearer "+e.Token)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		errorBody, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s: %s", response.Status, errorBody)
	}
	return response.Body, nil
}

// Call is [Endpoint.Open] for a response that is read into memory.
func (e Endpoint) Call(ctx context.Context, method, path string, body io.Reader) ([]byte, error) {
	responseBody, err := e.Open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer responseBody.Close()
	return io.ReadAll(responseBody)
}
