package embedded

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"uuid"

	"github.com/creack/pty"
	"github.com/google/renameio/v2"
)

var (
	//go:embed clickhouse.xml
	clickHouseConfig string
	//go:embed clickhouse_users.xml
	clickHouseUsers string
)

// startupQuery opens the ports and then never ends, which keeps the engine running.
const startupQuery = `SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP;
SELECT max(sleep(0.5)) FROM numbers() SETTINGS max_block_size = 1`

// ClickHouse is an embedded ClickHouse server with one user, named muster.
type ClickHouse struct {
	server

	// Config is merged into the server's configuration at the next start: XML
	// elements such as <remote_servers>, without the enclosing <clickhouse>.
	Config string
}

// NewClickHouse prepares a server with its files in dir and chooses its ports. It does not start it.
func NewClickHouse(dir string) (*ClickHouse, error) { return newClickHouse(dir, nil) }

func newClickHouse(dir string, excludedPorts []int) (*ClickHouse, error) {
	c := &ClickHouse{server: server{name: "ClickHouse", stopSignal: syscall.SIGTERM, orphanSignal: "KILL"}}
	if err := c.prepareDirectory(dir, 2, excludedPorts); err != nil {
		return nil, err
	}
	return c, nil
}

// DSN returns the URL of a database over the native protocol, with the user and password.
func (c *ClickHouse) DSN(database string) string {
	return c.credentials.formatURL("clickhouse", c.tcpPort(), database)
}

// HTTP returns the URL of the HTTP interface, with the user and password.
func (c *ClickHouse) HTTP() string { return c.credentials.formatURL("http", c.httpPort(), "") }

func (c *ClickHouse) tcpPort() int  { return c.credentials.Ports[0] }
func (c *ClickHouse) httpPort() int { return c.credentials.Ports[1] }

// Start runs the server and returns once it accepts queries. ctx bounds only the start.
// The first start on a machine downloads the engine.
func (c *ClickHouse) Start(ctx context.Context) error {
	library, err := FindLibrary(ctx)
	if err != nil {
		return err
	}
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	// If a port is in use, the engine hangs without an error message.
	err = errors.Join(checkPortFree(c.tcpPort()), checkPortFree(c.httpPort()), os.MkdirAll(c.dataDir(), 0o700), c.checkFreeSpace())
	if err == nil {
		err = c.writeConfig()
	}
	if err != nil {
		return fmt.Errorf("start ClickHouse: %w", err)
	}

	// Unless the engine is interactive and its input is a terminal, it treats a client's disconnection as a keyboard
	// interrupt, and aborts.
	ptyMaster, ptySlave, err := pty.Open()
	if err != nil {
		return fmt.Errorf("open a terminal for ClickHouse: %w", err)
	}
	defer ptySlave.Close()
	go func() {
		defer ptyMaster.Close()
		_, _ = io.Copy(io.Discard, ptyMaster) // ends when the engine does
	}()

	cmd := exec.Command(executable, childArgument, library, "--interactive",
		"--config-file="+filepath.Join(c.dir, "config.xml"), "--path="+c.dataDir(), "--listen_host="+host,
		"--tcp_port="+strconv.Itoa(c.tcpPort()), "--http_port="+strconv.Itoa(c.httpPort()),
		"--log-level=warning", "--query="+startupQuery)
	cmd.Dir, cmd.Stdin = c.dir, ptySlave
	cmd.Env = []string{"TZ=UTC", "HOME=" + c.dir}
	if err := c.launchProcess(ctx, cmd, c.dataDir()); err != nil {
		return err
	}
	go c.process.killOnFailure(c.checkFreeSpace, 100*time.Millisecond)
	go c.process.killOnFailure(c.checkWriteErrors, time.Second) //nolint:contextcheck // The check runs after Start has returned.
	// HTTP is the port that opens last.
	return c.waitUntilReady(ctx, func(ctx context.Context) error {
		_, err := c.queryHTTP(ctx, "SELECT 1")
		return err
	})
}

func (c *ClickHouse) writeConfig() error {
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(c.credentials.Password)))
	write := func(name, text string) error { return os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600) }
	return errors.Join(
		c.declareDefaultDatabase(),
		os.MkdirAll(filepath.Join(c.dir, "config.d"), 0o700),
		write("config.xml", clickHouseConfig),
		write("users.xml", strings.Replace(clickHouseUsers, "PASSWORD_DIGEST", digest, 1)),
		write("config.d/muster.xml", "<clickhouse>"+c.Config+"</clickhouse>\n"),
	)
}

// declareDefaultDatabase writes the metadata file of database "default". A client cannot create that database, because
// logging in requires it.
func (c *ClickHouse) declareDefaultDatabase() error {
	path := filepath.Join(c.dataDir(), "metadata", "default.sql")
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(path, fmt.Appendf(nil, "ATTACH DATABASE _ UUID '%s'\nENGINE = Atomic\n", uuid.New()), 0o600)
}

// queryHTTP runs query over the HTTP interface and returns the response body.
func (c *ClickHouse) queryHTTP(ctx context.Context, query string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.HTTP(), strings.NewReader(query))
	if err != nil {
		return "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}
