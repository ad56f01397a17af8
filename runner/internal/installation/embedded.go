package installation

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/joho/godotenv"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/runner/embedded"
	"github.com/muster-engine/muster/runner/internal/httpapi"
)

// Embedded is a migrated installation on running embedded servers.
type Embedded struct {
	Addresses

	// EnvFilePath is the file that has the addresses and Token as shell variables.
	EnvFilePath string
	// IndexDirectory is the default directory for the index of the installation's runner.
	IndexDirectory string
	// Token is an API token with every scope.
	Token string
}

// RunEmbedded starts the embedded servers in directory, or in [GetDefaultDirectory] if that is empty. It migrates
// them, writes the env file and calls use, whose context also ends if a server exits. When use returns, it removes
// the env file and stops the servers. httpURL, unless it is empty, is written to the env file as MUSTER_HTTP.
func RunEmbedded(ctx context.Context, directory, httpURL string, use func(context.Context, Embedded) error) (err error) {
	if directory == "" {
		if directory, err = GetDefaultDirectory(); err != nil {
			return err
		}
	}
	servers, err := embedded.Start(ctx, directory)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, servers.Stop()) }()

	e := Embedded{
		Addresses:      Addresses{Postgres: servers.Postgres.DSN(), ClickHouse: servers.ClickHouse.DSN("muster")},
		EnvFilePath:    embedded.GetEnvFilePath(directory),
		IndexDirectory: filepath.Join(directory, "index"),
	}
	if e.Token, err = prepareDatabases(ctx, e.Addresses, filepath.Join(directory, "token")); err != nil {
		return err
	}
	// The values contain no character that a shell would need quoted.
	env := fmt.Appendf(nil, "%s=%s\n%s=%s\nCLICKHOUSE_HTTP=%s\nMUSTER_TOKEN=%s\n",
		PostgresVariable, e.Postgres, ClickHouseVariable, e.ClickHouse, servers.ClickHouse.HTTP(), e.Token)
	if httpURL != "" {
		env = fmt.Appendf(env, "MUSTER_HTTP=%s\n", httpURL)
	}
	if err := servers.WriteEnv(env); err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return servers.Wait(ctx) })
	group.Go(func() error {
		defer cancel()
		return use(ctx, e)
	})
	return group.Wait()
}

// prepareDatabases migrates both servers and returns the token that is stored at tokenPath.
func prepareDatabases(ctx context.Context, addresses Addresses, tokenPath string) (token string, err error) {
	pool, err := OpenPool(ctx, addresses.Postgres, PostgresVariable)
	if err != nil {
		return "", err
	}
	defer pool.Close()
	store, err := clickhouse.Open(ctx, pool, addresses.ClickHouse, clickhouse.Options{})
	if err != nil {
		return "", err
	}
	defer store.Close()
	if err := Migrate(ctx, store); err != nil {
		return "", err
	}
	return loadOrCreateToken(ctx, pool, tokenPath)
}

// loadOrCreateToken returns the token in the file at path, so that it stays the same across restarts.
// If there is none or it was revoked, it creates the token "up" with every scope and stores that.
func loadOrCreateToken(ctx context.Context, pool *pgxpool.Pool, path string) (token string, err error) {
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if _, err := httpapi.FindTokenOwner(ctx, pool, string(stored)); !errors.Is(err, httpapi.ErrNoSuchToken) {
		return string(stored), err
	}
	if _, err := pool.Exec(ctx, "select audience.revoke_token(name) from audience.token where name = 'up'"); err != nil {
		return "", err
	}
	if err := pool.QueryRow(ctx, "select audience.create_token('up', '{read,write,ingest,contacts}')").Scan(&token); err != nil {
		return "", err
	}
	return token, renameio.WriteFile(path, []byte(token), 0o600)
}

// ReadDefaultAddresses returns the addresses of the embedded servers that run in [GetDefaultDirectory].
func ReadDefaultAddresses() (Addresses, error) {
	directory, err := GetDefaultDirectory()
	if err != nil {
		return Addresses{}, err
	}
	path := embedded.GetEnvFilePath(directory)
	values, err := godotenv.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Addresses{}, fmt.Errorf("no servers found: start them with `muster up`, or set %s and %s", PostgresVariable, ClickHouseVariable)
	} else if err != nil {
		return Addresses{}, fmt.Errorf("read %s: %w", path, err)
	}
	return Addresses{Postgres: values[PostgresVariable], ClickHouse: values[ClickHouseVariable]}, nil
}

// GetDefaultDirectory returns the directory that `muster up` uses without --dir.
func GetDefaultDirectory() (string, error) {
	if dataHome := os.Getenv("XDG_DATA_HOME"); dataHome != "" {
		return filepath.Join(dataHome, "muster"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("find the default directory: %w", err)
	}
	return filepath.Join(home, ".local", "share", "muster"), nil
}
