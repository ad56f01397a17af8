package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSnapshot_MatchesCode(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, os.DirFS("..")))
	require.NoError(t, updateSchemas(root, false))

	same, err := haveSameFiles("../migrations", filepath.Join(root, "migrations"))
	require.NoError(t, err)
	require.True(t, same, "sql/migrations is out of date: run make snapshot")
}

func TestInstallScript_ListsEveryFile(t *testing.T) {
	packages, err := filepath.Glob("../code/*")
	require.NoError(t, err)
	for _, dir := range packages {
		contents, err := readTree(dir)
		require.NoError(t, err)
		listed := map[string]bool{"install.sql": true}
		for _, text := range contents {
			for _, match := range regexp.MustCompile(`\{\{-?\s*template\s+"([^"]+)"`).FindAllStringSubmatch(text, -1) {
				listed[match[1]] = true
			}
		}
		for path := range contents {
			assert.True(t, listed[path], "%s/install.sql does not list %s", dir, path)
		}
	}
}

func TestUpdateMigrations_RewritesUnreleasedSnapshot(t *testing.T) {
	root := t.TempDir()
	writeFiles(t, root, "migrations/q/001_a.sql", "code/q/install.sql", "code/q/old/f.sql")
	require.NoError(t, updateSchemas(root, false))

	require.NoError(t, os.RemoveAll(filepath.Join(root, "code/q/old")))
	writeFiles(t, root, "migrations/q/002_b.sql", "migrations/q/002_c.sql", "migrations/q/009_d.sql", "code/q/new/f.sql")
	require.NoError(t, updateSchemas(root, false))

	require.Equal(t, map[string]string{
		"001_a.sql":               "migrations/q/001_a.sql",
		"002_b.sql":               "migrations/q/002_b.sql",
		"003_c.sql":               "migrations/q/002_c.sql",
		"004_d.sql":               "migrations/q/009_d.sql",
		"005_install_code.sql":    "{{ install_snapshot \"1\" }}\n",
		"snapshots/1/install.sql": "code/q/install.sql",
		"snapshots/1/new/f.sql":   "code/q/new/f.sql",
	}, readMigrations(t, root))
}

func TestUpdateMigrations_PreservesReleasedFiles(t *testing.T) {
	root := t.TempDir()
	writeFiles(t, root, "migrations/q/001_a.sql", "code/q/install.sql")
	require.NoError(t, updateSchemas(root, true))
	expected := readMigrations(t, root)

	require.NoError(t, updateSchemas(root, false))
	require.Equal(t, expected, readMigrations(t, root), "nothing has changed since the release")

	writeFiles(t, root, "migrations/q/002_b.sql", "code/q/f.sql")
	require.NoError(t, updateSchemas(root, false))
	expected["003_b.sql"] = "migrations/q/002_b.sql"
	expected["004_install_code.sql"] = "{{ install_snapshot \"2\" }}\n"
	expected["snapshots/2/install.sql"] = "code/q/install.sql"
	expected["snapshots/2/f.sql"] = "code/q/f.sql"
	require.Equal(t, expected, readMigrations(t, root))

	require.NoError(t, os.WriteFile(filepath.Join(root, "migrations/q/001_a.sql"), []byte("edited"), 0o644))
	require.ErrorContains(t, updateSchemas(root, false), "001_a.sql has changed since its release")
}

// writeFiles creates files whose content is their own path.
func writeFiles(t *testing.T, root string, paths ...string) {
	t.Helper()
	for _, path := range paths {
		require.NoError(t, os.MkdirAll(filepath.Join(root, filepath.Dir(path)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(path), 0o644))
	}
}

func readMigrations(t *testing.T, root string) map[string]string {
	t.Helper()
	contents, err := readTree(filepath.Join(root, "migrations", "q"))
	require.NoError(t, err)
	return contents
}
