// Package testenv is the test environment: real servers, an [Installation] on them, the muster binary, and polling.
//
// A test package calls [Main] from TestMain. Each server starts on first use and is shared by the package. Every test
// gets its own databases, so tests may run in parallel:
//
//	env := testenv.New(t)
//	env.CreateSource("people", "", "(id UInt8, age UInt8) engine = MergeTree order by id")
//	env.Insert("people", "(1, 17), (2, 40)")
//	env.ExpectMembers(`{"source": "people", "where": {"age": {"gte": 18}}}`, "2")
//
// [WaitUntil] and its variants poll, [Installation.WaitForProcess] waits for a process, and [NewCommand] runs the binary.
package testenv

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/runner/embedded"
)

const maxParallel = 8

var (
	// tempDirectory is deleted when the test binary exits. It is "" until Main runs.
	tempDirectory string

	cleanupMu sync.Mutex
	cleanups  []func() error
)

// Main runs the tests, stops the servers that they started, and exits.
func Main(m *testing.M) {
	embedded.RunIfChild()
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, "testenv:", err)
		code = 1
	}
	os.Exit(code)
}

func runTests(m *testing.M) (code int, err error) {
	if tempDirectory, err = os.MkdirTemp("", "muster-test-"); err != nil {
		return 0, err
	}
	atExit(func() error { return os.RemoveAll(tempDirectory) })
	if err := isolateEnvironment(); err != nil {
		return 0, err
	}
	// Each test opens several connections, so parallelism is capped on a machine with many cores.
	// The -parallel flag, which is parsed later, overrides this.
	if err := flag.Set("test.parallel", strconv.Itoa(min(runtime.GOMAXPROCS(0), maxParallel))); err != nil {
		return 0, err
	}
	code = m.Run()
	for _, cleanup := range slices.Backward(cleanups) {
		err = errors.Join(err, cleanup())
	}
	return code, err
}

// isolateEnvironment prevents the programs that tests run from using the developer's own installation.
func isolateEnvironment() error {
	return errors.Join(
		os.Unsetenv("MUSTER_POSTGRES"),
		os.Unsetenv("MUSTER_CLICKHOUSE"),
		os.Setenv("XDG_DATA_HOME", tempDirectory),
		os.Setenv("MUSTER_INDEX_DIR", filepath.Join(tempDirectory, "index")),
	)
}

func atExit(cleanup func() error) {
	cleanupMu.Lock()
	defer cleanupMu.Unlock()
	cleanups = append(cleanups, cleanup)
}

// startOnce returns a function that calls start on first use, and returns that result to every test.
func startOnce[T any](start func() (T, error)) func(testing.TB) T {
	once := sync.OnceValues(start)
	return func(t testing.TB) T {
		t.Helper()
		require.NotEmpty(t, tempDirectory, "call testenv.Main from TestMain")
		value, err := once()
		require.NoError(t, err)
		return value
	}
}

// FindFreeAddress returns a loopback address for a server that cannot be passed a listener.
// Its port is below the ranges that the kernel and package embedded allocate from, so it stays free until the server binds it.
func FindFreeAddress() (address string, err error) {
	port, reservation, err := embedded.ReservePort(10_000, 15_000)
	if err != nil {
		return "", err
	}
	atExit(reservation.Close)
	return fmt.Sprint("127.0.0.1:", port), nil
}

func newDatabaseName() string { return "muster_test_" + strings.ToLower(rand.Text()[:12]) }

func withDatabase(server *url.URL, database string) string {
	u := *server
	u.Path = "/" + database
	return u.String()
}
