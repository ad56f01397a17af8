package embedded

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDownloadLibrary_RejectsWrongDigest(t *testing.T) {
	dir := t.TempDir()
	npm := "#!/bin/sh\necho damaged > chdb-lib-linux-x64-gnu-" + chdbVersion + ".tgz\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "npm"), []byte(npm), 0o755))
	t.Setenv("PATH", dir)
	library := filepath.Join(dir, chdbFile)

	require.ErrorContains(t, downloadLibrary(t.Context(), library), "not the pinned "+chdbIntegrity)
	require.NoFileExists(t, library)
}

func TestFindLibrary_ErrorWithoutNpmNamesVariable(t *testing.T) {
	for _, name := range []string{"PATH", "HOME", "XDG_CACHE_HOME"} {
		t.Setenv(name, t.TempDir())
	}
	t.Setenv("CHDB_LIB_PATH", "")

	_, err := FindLibrary(t.Context())
	require.ErrorContains(t, err, "set CHDB_LIB_PATH")
}
