package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

const installTopic = "install_code.sql"

// A sequence is one schema's directory of migrations and the code package that it installs.
type sequence struct{ migrationDirectory, codeDirectory string }

// updateMigrations numbers the unreleased table migrations without gaps or repeats, and
// ends the sequence with a snapshot of the code unless nothing has changed
// since the last release.
func (s sequence) updateMigrations() error {
	released, err := s.readReleasedPaths()
	if err != nil {
		return err
	}
	paths, err := filepath.Glob(filepath.Join(s.migrationDirectory, "[0-9]*_*.sql"))
	if err != nil {
		return err
	}
	var version, snapshotCount int
	var tableMigrations []string
	for _, path := range paths {
		name := filepath.Base(path)
		switch isInstall := getTopic(name) == installTopic; {
		case released[name]:
			version++
			if isInstall {
				snapshotCount++
			}
		case isInstall:
			if err := os.Remove(path); err != nil {
				return err
			}
		default:
			tableMigrations = append(tableMigrations, name)
		}
	}
	// Going backwards, no migration is renamed onto another of the same topic.
	for i := len(tableMigrations) - 1; i >= 0; i-- {
		if err := s.renumberMigration(tableMigrations[i], version+i+1); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(s.getSnapshotPath(snapshotCount + 1)); err != nil {
		return err
	}
	if snapshotCount > 0 && len(tableMigrations) == 0 {
		if same, err := haveSameFiles(s.codeDirectory, s.getSnapshotPath(snapshotCount)); err != nil || same {
			return err
		}
	}
	return s.writeSnapshot(snapshotCount+1, version+len(tableMigrations)+1)
}

func (s sequence) renumberMigration(name string, version int) error {
	from, to := filepath.Join(s.migrationDirectory, name), s.getMigrationPath(version, getTopic(name))
	if from == to {
		return nil
	}
	if _, err := os.Stat(to); err == nil {
		return fmt.Errorf("cannot renumber %s: %s exists; give one of them another topic", from, to)
	}
	return os.Rename(from, to)
}

// writeSnapshot copies the code to a snapshot and writes the migration that installs it. Snapshots are numbered separately
// from migrations, so that renumbering renames one file and not a directory.
func (s sequence) writeSnapshot(snapshot, version int) error {
	if err := os.CopyFS(s.getSnapshotPath(snapshot), os.DirFS(s.codeDirectory)); err != nil {
		return err
	}
	text := fmt.Appendf(nil, "{{ install_snapshot \"%d\" }}\n", snapshot)
	return os.WriteFile(s.getMigrationPath(version, installTopic), text, 0o644)
}

func (s sequence) getSnapshotPath(n int) string {
	return filepath.Join(s.migrationDirectory, "snapshots", strconv.Itoa(n))
}

func (s sequence) getMigrationPath(version int, topic string) string {
	return filepath.Join(s.migrationDirectory, fmt.Sprintf("%03d_%s", version, topic))
}

func getTopic(name string) string {
	_, topic, _ := strings.Cut(name, "_")
	return topic
}

func haveSameFiles(a, b string) (bool, error) {
	inA, errA := readTree(a)
	inB, errB := readTree(b)
	return maps.Equal(inA, inB), errors.Join(errA, errB)
}

// readTree returns the content of every file under dir, keyed by relative path.
func readTree(dir string) (map[string]string, error) {
	tree, contents := os.DirFS(dir), map[string]string{}
	err := fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(tree, path)
		contents[path] = string(text)
		return err
	})
	return contents, err
}
