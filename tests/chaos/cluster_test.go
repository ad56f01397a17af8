package chaos_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/testenv"
)

const lease = 2 * time.Second

// A cluster is the servers and three runners, which reach them through proxies.
type cluster struct {
	*servers

	postgresProxy, clickHouseProxy *proxy
	runners                        [3]*exec.Cmd
	indexDirectory                 string
	// tempDirectory is the TMPDIR of every command, and log receives the runners' output.
	tempDirectory string
	log           *os.File
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{indexDirectory: t.TempDir(), tempDirectory: t.TempDir(), servers: newServers(t)}
	c.postgresProxy, c.clickHouseProxy = newProxy(t, c.PostgresDSN), newProxy(t, c.ClickHouseDSN)
	var err error
	c.log, err = os.Create(filepath.Join(t.ArtifactDir(), "runners.log"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.log.Close() })

	c.ExecSQL("update tq.chore set period = $1 where name = 'watchdog'", lease/4)
	for i := range c.runners {
		c.startRunner(i)
	}
	return c
}

// newCommand returns a muster command that connects through the proxies.
func (c *cluster) newCommand(args ...string) *exec.Cmd {
	return testenv.NewCommand(c.T, []string{
		"MUSTER_POSTGRES=" + c.postgresProxy.dsn, "MUSTER_CLICKHOUSE=" + c.clickHouseProxy.dsn,
		"MUSTER_WEBHOOK_SECRET=chaos", "MUSTER_INDEX_DIR=" + c.indexDirectory, "TMPDIR=" + c.tempDirectory,
	}, args...)
}

func (c *cluster) startRunner(i int) {
	cmd := c.newCommand("run", "--listen", "off", "--lease", lease.String())
	cmd.Stdout, cmd.Stderr = c.log, c.log
	require.NoError(c.T, cmd.Start())
	c.T.Cleanup(func() { _ = cmd.Wait() })
	c.runners[i] = cmd
	c.WaitUntilNoRows(fmt.Sprintf("select where not exists (select from tq.runner where name like '%%:%d:%%')", cmd.Process.Pid))
}

// pickRunner returns the index of a random runner, preferring one that holds a lease.
func (c *cluster) pickRunner(random *rand.Rand) int {
	i := random.IntN(len(c.runners))
	for range 60 {
		var isBusy bool
		err := c.PG.QueryRow(c.T.Context(), "select exists (select from tq.lease where runner like $1)",
			fmt.Sprintf("%%:%d:%%", c.runners[i].Process.Pid)).Scan(&isBusy)
		if err == nil && isBusy {
			break
		}
		i = (i + 1) % len(c.runners)
		time.Sleep(5 * time.Millisecond)
	}
	return i
}

// newRandomSleep returns a function that sleeps for a random duration below maxDuration.
func newRandomSleep(random *rand.Rand, maxDuration time.Duration) func() {
	return func() { time.Sleep(time.Duration(random.Int64N(int64(maxDuration)))) }
}

// Each inject function reverts its fault before it returns, though the installation may still be recovering.
var faults = []struct {
	name   string
	inject func(*cluster, *rand.Rand)
}{
	{"kill a runner", func(c *cluster, random *rand.Rand) {
		i := c.pickRunner(random)
		require.NoError(c.T, c.runners[i].Process.Kill())
		assert.EqualError(c.T, c.runners[i].Wait(), "signal: killed", "the runner had already exited")
		c.startRunner(i)
	}},
	{"freeze a runner", func(c *cluster, random *rand.Rand) {
		frozen := c.runners[c.pickRunner(random)].Process
		require.NoError(c.T, frozen.Signal(syscall.SIGSTOP))
		time.Sleep(lease)
		c.WaitUntilNoRows(fmt.Sprintf("select from tq.lease where runner like '%%:%d:%%'", frozen.Pid))
		newRandomSleep(random, lease/4)()
		require.NoError(c.T, frozen.Signal(syscall.SIGCONT))
	}},
	{"restart Postgres", func(c *cluster, random *rand.Rand) {
		c.postgres.Stop()
		newRandomSleep(random, time.Second)()
		require.NoError(c.T, c.postgres.Start(c.T.Context()))
	}},
	{"kill Postgres", func(c *cluster, _ *rand.Rand) {
		c.postgres.Kill()
		require.NoError(c.T, c.postgres.Start(c.T.Context()))
	}},
	{"kill ClickHouse", func(c *cluster, random *rand.Rand) { c.restartClickHouse(newRandomSleep(random, 2*time.Second)) }},
	{"simulate a power loss of ClickHouse", func(c *cluster, random *rand.Rand) {
		c.simulatePowerLoss([]corruptFunc{removePart, truncateFile, zeroFile}[random.IntN(3)])
	}},
	{"drop the connections to Postgres", func(c *cluster, random *rand.Rand) {
		c.postgresProxy.disconnectDuring(newRandomSleep(random, time.Second))
	}},
	{"drop the connections to ClickHouse", func(c *cluster, random *rand.Rand) {
		c.clickHouseProxy.disconnectDuring(newRandomSleep(random, time.Second))
	}},
	{"fill ClickHouse's disk", func(c *cluster, random *rand.Rand) {
		c.withFullDisk(random.IntN(2) == 0, newRandomSleep(random, 3*time.Second))
	}},
}
