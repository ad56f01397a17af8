package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"os/exec"
	"sync"
	"time"

	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/modules/postgres"
	"github.com/testcontainers/testcontainers-go/wait"
)

const (
	postgresImage   = "postgres:18"
	clickHouseImage = "clickhouse/clickhouse-server:26.7"
)

// isDockerAvailable runs the docker command, because testcontainers panics when it finds no engine.
var isDockerAvailable = sync.OnceValue(func() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	return exec.CommandContext(ctx, "docker", "version").Run() == nil
})

func startPostgresContainer(ctx context.Context) (string, error) {
	container, err := postgres.Run(ctx, postgresImage,
		postgres.WithPassword(rand.Text()),
		postgres.BasicWaitStrategies(),
		testcontainers.WithCmdArgs("-c", "max_connections=300"),
	)
	atExit(func() error { return testcontainers.TerminateContainer(container) })
	if err != nil {
		return "", err
	}
	return container.ConnectionString(ctx, "sslmode=disable")
}

func startClickHouseContainer(ctx context.Context) (native, http string, err error) {
	const nativePort, httpPort = "9000/tcp", "8123/tcp"
	password := rand.Text()
	container, err := testcontainers.Run(ctx, clickHouseImage,
		testcontainers.WithExposedPorts(nativePort, httpPort),
		testcontainers.WithEnv(map[string]string{"CLICKHOUSE_USER": "muster", "CLICKHOUSE_PASSWORD": password}),
		testcontainers.WithWaitStrategy(wait.ForHTTP("/ping").WithPort(httpPort), wait.ForListeningPort(nativePort)),
	)
	atExit(func() error { return testcontainers.TerminateContainer(container) })
	if err != nil {
		return "", "", err
	}
	native, nativeErr := container.PortEndpoint(ctx, nativePort, "")
	http, httpErr := container.PortEndpoint(ctx, httpPort, "")
	login := "://muster:" + password + "@"
	return "clickhouse" + login + native, "http" + login + http, errors.Join(nativeErr, httpErr)
}
