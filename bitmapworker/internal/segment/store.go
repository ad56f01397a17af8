package segment

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"
	"unsafe"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

const (
	fileSuffix = ".segment"
	// minIdleTime is how long a segment must have been unused before it is evicted for another. Without it, a workload
	// that exceeds the budget would rebuild segments continuously.
	minIdleTime = 10 * time.Minute
	// minFreeBytes is the space that the store leaves on its file system, whatever its budget.
	minFreeBytes = 512 << 20
)

// ErrFull is wrapped by the error for a segment that does not fit in the disk budget or on the disk.
var ErrFull = errors.New("the index has no disk space left")

// Store is a directory of segment files whose total size is bounded. It is safe for concurrent use.
type Store struct {
	directory string
	lock      *flock.Flock
	limit     int64

	mu      sync.Mutex
	entries []*entry
	// usedBytes counts the files being written, and those removed that a lease still holds.
	usedBytes int64
}

type entry struct {
	*Segment
	lastUsed time.Time
	// references counts the leases, plus one while the entry is in the store.
	references int
}

// OpenStore opens the first numbered subdirectory of root that no other process has open, so that runners on one
// machine can share root. It deletes the files that it cannot read, and evicts until the rest fit in limit bytes.
func OpenStore(root string, limit int64) (*Store, error) {
	s := &Store{limit: limit}
	for number, isLocked := 0, false; !isLocked; number++ {
		s.directory = filepath.Join(root, strconv.Itoa(number))
		err := os.MkdirAll(s.directory, 0o700)
		if s.lock = flock.New(filepath.Join(s.directory, "lock")); err == nil {
			isLocked, err = s.lock.TryLock()
		}
		if err != nil {
			return nil, err
		}
	}
	files, err := os.ReadDir(s.directory)
	for _, file := range files {
		if filepath.Ext(file.Name()) != fileSuffix {
			continue
		}
		path := filepath.Join(s.directory, file.Name())
		if segment, openErr := openSegment(path); openErr != nil {
			err = errors.Join(err, os.Remove(path))
		} else {
			s.entries, s.usedBytes = append(s.entries, &entry{Segment: segment, references: 1}), s.usedBytes+segment.Bytes()
		}
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.evictLocked(0)
	return s, nil
}

// Close unmaps the files and unlocks the directory. Every lease and writer must have been released.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.entries {
		s.unreferenceLocked(e)
	}
	s.entries = nil
	return s.lock.Close()
}

// RemoveUnusedDirectories deletes the segment files under root that no process has open and whose
// [Metadata.PurgeCount] is below purgeCount: those of a runner that was stopped before an erasure and has not returned.
func (s *Store) RemoveUnusedDirectories(purgeCount int64) error {
	locks, err := filepath.Glob(filepath.Join(filepath.Dir(s.directory), "*", "lock"))
	for _, path := range locks {
		lock := flock.New(path)
		if isLocked, _ := lock.TryLock(); !isLocked {
			continue
		}
		files, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "*"+fileSuffix))
		for _, file := range files {
			segment, openErr := openSegment(file)
			if openErr != nil || segment.PurgeCount < purgeCount {
				err = errors.Join(err, os.Remove(file))
			}
			if openErr == nil {
				segment.unmap()
			}
		}
		err = errors.Join(err, lock.Close())
	}
	return err
}

// Directory returns the subdirectory that the store has locked.
func (s *Store) Directory() string { return s.directory }

// Usage returns the bytes in use and the budget.
func (s *Store) Usage() (usedBytes, limit int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usedBytes, s.limit
}

// Lease keeps segments mapped, even if the store removes them meanwhile.
type Lease struct {
	Segments []*Segment
	// Release ends the lease. It must be called once.
	Release func()
}

// Acquire leases the segments for which include returns true.
func (s *Store) Acquire(include func(*Segment) bool) Lease {
	s.Remove(func(segment *Segment) bool { return segment.isDamaged.Load() })
	s.mu.Lock()
	defer s.mu.Unlock()
	var lease Lease
	var leased []*entry
	for _, e := range s.entries {
		if include(e.Segment) {
			e.references++
			leased, lease.Segments = append(leased, e), append(lease.Segments, e.Segment)
		}
	}
	lease.Release = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, e := range leased {
			s.unreferenceLocked(e)
		}
	}
	return lease
}

// MarkUsed protects the segments in used from eviction for a while.
func (s *Store) MarkUsed(used map[*Segment]struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	for _, e := range s.entries {
		if _, ok := used[e.Segment]; ok {
			e.lastUsed = now
		}
	}
}

// Remove deletes the files of the segments for which isObsolete returns true. isObsolete must not call the store.
func (s *Store) Remove(isObsolete func(*Segment) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.removeLocked(func(e *entry) bool { return isObsolete(e.Segment) })
}

// RemoveFaulted deletes the segment whose page could not be read.
func (s *Store) RemoveFaulted(fault *FaultError) {
	s.Remove(func(segment *Segment) bool {
		return fault.address-uintptr(unsafe.Pointer(unsafe.SliceData(segment.data))) < uintptr(len(segment.data))
	})
}

func (s *Store) removeLocked(isObsolete func(*entry) bool) {
	s.entries = slices.DeleteFunc(s.entries, func(e *entry) bool {
		if !isObsolete(e) {
			return false
		}
		// A file that cannot be deleted is judged again when the store is next opened.
		_ = os.Remove(filepath.Join(s.directory, e.ID))
		s.unreferenceLocked(e)
		return true
	})
}

func (s *Store) unreferenceLocked(e *entry) {
	if e.references--; e.references == 0 {
		s.usedBytes -= e.Bytes()
		e.unmap()
	}
}

// unmap cannot fail: data is exactly what Mmap returned.
func (s *Segment) unmap() { _ = unix.Munmap(s.data) }

// NewWriter starts a segment. The caller must close the writer.
func (s *Store) NewWriter(metadata Metadata, options WriterOptions) (*Writer, error) {
	var fileSystem unix.Statfs_t
	if err := unix.Statfs(s.directory, &fileSystem); err != nil {
		return nil, fmt.Errorf("read the free space of %s: %w", s.directory, err)
	}
	// A column takes about four bytes a row, and the client offset two.
	estimate := metadata.CountPartRows() * int64(2+4*len(metadata.Columns))
	if free := int64(fileSystem.Bavail) * int64(fileSystem.Bsize); free-estimate < minFreeBytes { //nolint:unconvert // Bsize differs by platform
		return nil, fmt.Errorf("%w: the file system of %s has %d MiB free", ErrFull, s.directory, free>>20)
	}
	// Failing before the rows are read saves ClickHouse the work. Half of the estimate is below what any table takes.
	if err := s.allocate(estimate/2, options.MayEvict); err != nil {
		return nil, err
	}
	s.free(estimate / 2)

	file, err := os.OpenFile(filepath.Join(s.directory, rand.Text()+fileSuffix), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	w := &Writer{store: s, metadata: metadata, options: options, file: file}
	w.Rows, w.Keys = w.newRowBuffer(metadata.Columns, metadata.IsSorted), w.newRowBuffer(KeyColumns, true)
	return w, nil
}

func (s *Store) add(segment *Segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries = append(s.entries, &entry{Segment: segment, lastUsed: time.Now(), references: 1})
}

// allocate takes bytes of the budget for a file that is being written.
func (s *Store) allocate(bytes int64, mayEvict bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if mayEvict {
		s.evictLocked(bytes)
	}
	if s.usedBytes+bytes > s.limit {
		return fmt.Errorf("%w: it takes %d of its %d MiB", ErrFull, s.usedBytes>>20, s.limit>>20)
	}
	s.usedBytes += bytes
	return nil
}

func (s *Store) free(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usedBytes -= bytes
}

// evictLocked removes idle segments, the least recently used first, until bytes more fit in the budget.
func (s *Store) evictLocked(bytes int64) {
	for s.usedBytes+bytes > s.limit && len(s.entries) > 0 {
		oldest := slices.MinFunc(s.entries, func(a, b *entry) int { return a.lastUsed.Compare(b.lastUsed) })
		if time.Since(oldest.lastUsed) < minIdleTime {
			return
		}
		s.removeLocked(func(e *entry) bool { return e == oldest })
	}
}
