package embedded

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// The chDB project's npm package of the ClickHouse engine.
const (
	chdbPlatform  = "linux/amd64"
	chdbPackage   = "@chdb/lib-linux-x64-gnu"
	chdbVersion   = "26.7.3-stable.1"
	chdbIntegrity = "sha512-XP97mMqnc5tZpKQywR8N7cLTsHNiTmHr30pC5mzo3jWmukjKn2IBa60c2B/gWUNcuFjOMjWoorQICCqBVj5wpw=="
	chdbFile      = "libchdb.so"
)

// FindLibrary returns the path of the ClickHouse engine: the file that CHDB_LIB_PATH names, or else a copy in the user's
// cache directory, which it downloads if it is missing. Several processes may call it concurrently.
func FindLibrary(ctx context.Context) (string, error) {
	if configuredPath := os.Getenv("CHDB_LIB_PATH"); configuredPath != "" {
		if _, err := os.Stat(configuredPath); err != nil {
			return "", fmt.Errorf("CHDB_LIB_PATH: %w", err)
		}
		return filepath.Abs(configuredPath)
	}
	library, err := findCachedLibrary(ctx)
	if err != nil {
		return "", fmt.Errorf("get the ClickHouse engine: %w (to use your own copy of chDB %s, set CHDB_LIB_PATH to its %s)",
			err, chdbVersion, chdbFile)
	}
	return library, nil
}

func findCachedLibrary(ctx context.Context) (string, error) {
	if platform := runtime.GOOS + "/" + runtime.GOARCH; platform != chdbPlatform {
		return "", fmt.Errorf("no download is pinned for %s", platform)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "muster", "chdb-"+chdbVersion)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()

	library := filepath.Join(dir, chdbFile)
	if _, err := os.Stat(library); err == nil {
		return library, nil
	}
	return library, downloadLibrary(ctx, library)
}

// downloadLibrary fetches the package with npm, which knows the user's registry and proxy.
func downloadLibrary(ctx context.Context, library string) error {
	slog.InfoContext(ctx, "downloading the ClickHouse engine (180 MB, once)", "to", library)
	temporaryDirectory := filepath.Join(filepath.Dir(library), "download")
	if err := errors.Join(os.RemoveAll(temporaryDirectory), os.Mkdir(temporaryDirectory, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(temporaryDirectory)

	npm := exec.CommandContext(ctx, "npm", "pack", "--loglevel=error", chdbPackage+"@"+chdbVersion)
	npm.Dir = temporaryDirectory
	if out, err := npm.CombinedOutput(); err != nil {
		return fmt.Errorf("npm pack: %w %s", err, out)
	}
	archive, err := os.Open(filepath.Join(temporaryDirectory, "chdb-"+path.Base(chdbPackage)+"-"+chdbVersion+".tgz"))
	if err != nil {
		return err
	}
	defer archive.Close()
	if err := verifyDigest(archive); err != nil {
		return err
	}
	if _, err := archive.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return extractLibrary(archive, library, temporaryDirectory)
}

func verifyDigest(archive io.Reader) error {
	hash := sha512.New()
	if _, err := io.Copy(hash, archive); err != nil {
		return err
	}
	if actual := "sha512-" + base64.StdEncoding.EncodeToString(hash.Sum(nil)); actual != chdbIntegrity {
		return fmt.Errorf("the download has digest %s, not the pinned %s", actual, chdbIntegrity)
	}
	return nil
}

// extractLibrary copies chdbFile from archive to the path library, atomically.
func extractLibrary(archive io.Reader, library, temporaryDirectory string) error {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	entries := tar.NewReader(unzipped)
	for {
		entry, err := entries.Next()
		if err != nil {
			return fmt.Errorf("find %s in the download: %w", chdbFile, err)
		}
		if path.Base(entry.Name) == chdbFile {
			break
		}
	}
	pendingFile, err := renameio.NewPendingFile(library, renameio.WithTempDir(temporaryDirectory), renameio.WithPermissions(0o755))
	if err != nil {
		return err
	}
	defer pendingFile.Cleanup()
	if _, err := io.Copy(pendingFile, entries); err != nil {
		return err
	}
	return pendingFile.CloseAtomicallyReplace()
}
