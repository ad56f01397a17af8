package embedded

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// Unlike a standalone server, the embedded engine ignores failed writes. On a full disk a merge would store a truncated
// part, and then delete the intact parts that it replaces.
//
// So clickhouse.xml makes it reject inserts and merges below 256 MiB of free space, and the process is killed below
// minFreeBytes, or after any failed write. At its next start it detaches a truncated part and reactivates the source parts.

// minFreeBytes is the free disk space below which the engine is killed, or is not started.
const minFreeBytes = 64 << 20

var errWriteFailed = errors.New("a write to its disk failed; make room or repair the disk, and start it again")

// checkFreeSpace fails if the data directory's file system has less than minFreeBytes available.
func (c *ClickHouse) checkFreeSpace() error {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(c.dataDir(), &disk); err != nil {
		return fmt.Errorf("read the free space of %s: %w", c.dataDir(), err)
	}
	if free := disk.Bavail * uint64(disk.Bsize); free < minFreeBytes {
		return fmt.Errorf("the disk of %s has only %s free; make room, and start it again", c.dataDir(), humanize.IBytes(free))
	}
	return nil
}

// checkWriteErrors fails if the engine has counted a failed write. A query that fails is ignored, since the check is
// repeated.
func (c *ClickHouse) checkWriteErrors() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	failed, err := c.queryHTTP(ctx, "SELECT value FROM system.events WHERE event = 'WriteBufferFromFileDescriptorWriteFailed'")
	if err == nil && failed != "" {
		return errWriteFailed
	}
	return nil
}
