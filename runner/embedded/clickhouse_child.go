package embedded

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/ebitengine/purego"
)

// childArgument marks a copy of this program that was started to be ClickHouse.
const childArgument = "embedded-clickhouse"

// RunIfChild runs the ClickHouse server and never returns, if this process was started by [ClickHouse.Start]. Otherwise it
// does nothing. Call it first in main or TestMain.
func RunIfChild() {
	if len(os.Args) < 3 || os.Args[1] != childArgument {
		return
	}
	fmt.Fprintln(os.Stderr, runEngine(os.Args[2], os.Args[3:]))
	os.Exit(1)
}

// runEngine runs the library's command line, and returns why it ended.
func runEngine(library string, args []string) error {
	// A write to a client that has disconnected raises SIGPIPE, which on one of the
	// engine's own threads would end the process.
	signal.Ignore(syscall.SIGPIPE)

	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return fmt.Errorf("load %s: %w", library, err)
	}
	var (
		commandLine func(argc int32, argv []*byte) uintptr
		resultError func(result uintptr) string
	)
	purego.RegisterLibFunc(&commandLine, handle, "chdb_query_cmdline")
	purego.RegisterLibFunc(&resultError, handle, "chdb_result_error")

	argv, err := syscall.SlicePtrFromStrings(append([]string{"clickhouse"}, args...))
	if err != nil {
		return err
	}
	result := commandLine(int32(len(argv)-1), argv) // argc excludes the terminating nil
	runtime.KeepAlive(argv)
	return errors.New("the engine stopped: " + resultError(result))
}
