package embedded

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const minPostgresVersion = 15

// readDataVersion returns the major version that wrote data, or 0 before the first start.
func readDataVersion(dataDirectory string) int {
	text, _ := os.ReadFile(filepath.Join(dataDirectory, "PG_VERSION"))
	major, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return major
}

// FindPostgres returns the binary directory of the machine's Postgres server of the given
// major version or, for 0, of any that Muster supports.
func FindPostgres(major int) (string, error) {
	directories, location := listPostgresDirectories(), "on this machine"
	if configuredPath := os.Getenv("MUSTER_POSTGRES_BIN"); configuredPath != "" {
		directories, location = []string{configuredPath}, "in "+configuredPath
	}
	for _, binDirectory := range directories {
		if v := getPostgresVersion(binDirectory); v >= minPostgresVersion && (major == 0 || v == major) {
			return filepath.Abs(binDirectory)
		}
	}
	expected := fmt.Sprintf("%d or later", minPostgresVersion)
	if major != 0 {
		expected = fmt.Sprintf("%d, which wrote the data,", major)
	}
	return "", fmt.Errorf("no Postgres server of version %s was found %s: "+
		"install one, or set MUSTER_POSTGRES_BIN to the directory that contains initdb", expected, location)
}

// listPostgresDirectories lists where Postgres may be installed, the likeliest first.
func listPostgresDirectories() []string {
	var directories []string
	if initdb, err := exec.LookPath("initdb"); err == nil {
		if initdb, err = filepath.EvalSymlinks(initdb); err == nil {
			directories = append(directories, filepath.Dir(initdb))
		}
	}
	if out, err := exec.Command("pg_config", "--bindir").Output(); err == nil {
		directories = append(directories, strings.TrimSpace(string(out)))
	}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin",
		"/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin",
	} {
		matches, _ := filepath.Glob(pattern) // fails only on a malformed pattern
		slices.Reverse(matches)
		directories = append(directories, matches...)
	}
	// Last, where make installs conda-forge's build. For root that is outside /root, which the Postgres account cannot
	// enter.
	if os.Geteuid() == 0 {
		return append(directories, "/opt/muster/tools/bin")
	}
	if cache, err := os.UserCacheDir(); err == nil {
		directories = append(directories, filepath.Join(cache, "muster", "tools", "bin"))
	}
	return directories
}

// getPostgresVersion returns the major version of the server in bin, or 0 if there is none.
func getPostgresVersion(binDirectory string) int {
	out, err := exec.Command(filepath.Join(binDirectory, "postgres"), "--version").Output()
	if err != nil {
		return 0
	}
	major, _ := strconv.Atoi(string(regexp.MustCompile(`\d+`).Find(out)))
	return major
}
