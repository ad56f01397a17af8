package export

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ObjectStore holds files, whose names may have slashes.
type ObjectStore interface {
	// Put creates or replaces a file with the output of write. The file becomes visible only once it is complete and
	// durable.
	Put(ctx context.Context, name string, write func(io.Writer) error) error
}

// Directory is an [ObjectStore] in the local file system. The directory must exist.
type Directory string

// Put implements [ObjectStore].
func (d Directory) Put(_ context.Context, name string, write func(io.Writer) error) error {
	path := filepath.Join(string(d), name)
	prefix := "." + filepath.Base(path) + ".partial-"
	entries, err := os.ReadDir(string(d))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			_ = os.Remove(filepath.Join(string(d), entry.Name())) // left by a writer that was killed
		}
	}

	// A replaced file keeps its permissions.
	mode := fs.FileMode(0o666)
	if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() {
		return &fs.PathError{Op: "replace", Path: path, Err: errors.New("not a regular file")}
	} else if err == nil {
		mode = old.Mode().Perm()
	}
	file, err := os.OpenFile(filepath.Join(string(d), prefix+rand.Text()[:8]), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if err := write(&writebackFile{File: file}); err != nil {
		return err
	}
	if err := errors.Join(file.Sync(), os.MkdirAll(filepath.Dir(path), 0o777)); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return errors.Join(syncDirectory(filepath.Dir(path)), syncDirectory(string(d)))
}

func syncDirectory(path string) error {
	directory, err := os.Open(path)
	if err != nil {
		return err
	}
	defer directory.Close()
	return directory.Sync()
}

// writebackFile starts asynchronous writeback after every MiB written, which shortens the final Sync.
type writebackFile struct {
	*os.File

	writtenBytes, writebackOffset int64
}

func (f *writebackFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	if f.writtenBytes += int64(n); f.writtenBytes-f.writebackOffset >= 1<<20 {
		startWriteback(f.File, f.writebackOffset, f.writtenBytes-f.writebackOffset)
		f.writebackOffset = f.writtenBytes
	}
	return n, err
}
