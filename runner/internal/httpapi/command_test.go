package httpapi_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCommands_SingularNouns(t *testing.T) {
	c := newFixture(t)
	runMuster := func(args ...string) string {
		command := c.Command(args...)
		command.Stdin = strings.NewReader("1\n")
		output, err := command.CombinedOutput()
		require.NoError(t, err, string(output))
		return string(output)
	}
	const rule = `{"list": "one"}`
	assert.Contains(t, runMuster("list", "put", "one", "-"), "one: 1 row read, 1 matched")
	assert.Contains(t, runMuster("export", rule, filepath.Join(t.TempDir(), "one.csv")), "Wrote 1 row for 1 client to")
	runMuster("audience", "define", "one", rule)
	assert.Contains(t, runMuster("audience", "refresh", "one"), "version 1 has 1 client\n")
}
