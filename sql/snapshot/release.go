package main

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// manifestName is the file that lists the released files of a sequence, in the format of sha256sum.
const manifestName = "released.sum"

// markReleased marks every file of the sequence as released.
func (s sequence) markReleased() error {
	contents, err := readTree(s.migrationDirectory)
	if err != nil {
		return err
	}
	delete(contents, manifestName)
	var lines []byte
	for _, path := range slices.Sorted(maps.Keys(contents)) {
		lines = fmt.Appendf(lines, "%s  %s\n", computeDigest(contents[path]), path)
	}
	return os.WriteFile(filepath.Join(s.migrationDirectory, manifestName), lines, 0o644)
}

// readReleasedPaths returns the paths of the released files, and fails if one has changed.
func (s sequence) readReleasedPaths() (map[string]bool, error) {
	if err := os.MkdirAll(s.migrationDirectory, 0o755); err != nil {
		return nil, err
	}
	contents, err := readTree(s.migrationDirectory)
	if err != nil {
		return nil, err
	}
	paths := map[string]bool{}
	for line := range strings.Lines(contents[manifestName]) {
		sum, path, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if computeDigest(contents[path]) != sum {
			return nil, fmt.Errorf("%s has changed since its release: restore it and add a migration",
				filepath.Join(s.migrationDirectory, path))
		}
		paths[path] = true
	}
	return paths, nil
}

func computeDigest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
