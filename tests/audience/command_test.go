package audience_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/tests/testenv"
)

func TestCommands_RegisterIndexAndQuerySource(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	runCommand := func(stdin string, args ...string) string {
		command := r.Command(args...)
		command.Stdin, command.Stderr = strings.NewReader(stdin), t.Output()
		output, err := command.Output()
		require.NoError(t, err)
		return string(output)
	}
	r.ExecClickHouse("create table %s (who String, at Date, n Int8, price Decimal(9, 2)) engine = MergeTree order by who", r.Table("orders"))
	r.Insert("orders", "('007', '2024-01-01', 2, 6), ('8', '2024-02-01', 1, 11), ('9', '2024-01-01', 1, 10)")
	runCommand("", "source", "add", "orders", r.Database+".orders", "--client", "who", "--time", "at")
	runCommand("", "source", "column", "orders", "total", "n * price")
	assert.Regexp(t, `orders +\S+\.orders +who +at +t`, runCommand("", "source", "list"))
	assert.Regexp(t, `total +Decimal\(\d+, 2\) +n \* price`, runCommand("", "source", "list", "orders"))
	assert.Regexp(t, `^orders: 3 rows in 1 segment`, runCommand("", "index", "orders", "--verify"))

	const rule = `{"source": "orders", "having": {"sum": "total", "gt": 10}}`
	file := filepath.Join(t.TempDir(), "rule.json")
	require.NoError(t, os.WriteFile(file, []byte("\ufeff"+rule+"\r\n"), 0o600))
	assert.Equal(t, "2\n", runCommand("", "count", file))
	assert.Equal(t, "1\n", runCommand(rule, "count", "-", "--as-of", "2024-01-31"))
	assert.ElementsMatch(t, []string{"007", "8"}, strings.Fields(runCommand("", "members", rule)))
	assert.Regexp(t, `^\$ +index +2 clients`, runCommand("", "explain", file, "--analyze"))
	assert.Regexp(t, `1 +3 +100.0%\n +2 +0 +0.0%`, runCommand(`{"source": "orders", "sequence": [{}, {}]}`, "funnel", "-"))

	for expected, stdin := range map[string]string{
		`$.source: the key "source" is given twice`:                `{"source": "order", "source": "orders"}`,
		"the rule is not JSON: line 2":                             "{\n\"source\": orders}",
		"$.source: unknown source \"order\"\nThe sources: orders.": `{"source": "order"}`,
	} {
		command, stderr := r.Command("count", "-"), new(strings.Builder)
		command.Stdin, command.Stderr = strings.NewReader(stdin), stderr
		stdout, err := command.Output()
		require.Error(t, err)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr.String(), expected)
	}

	runCommand("", "source", "remove", "orders")
	tables, err := r.SelectStrings(t.Context(), "select any(who) from "+r.Table("orders"), nil)
	require.NoError(t, err)
	assert.Len(t, tables, 1, "a user's table is never dropped")
}

func TestDemo_RunsTwiceInOneDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, clients := range []string{"500", "300"} {
		command := testenv.NewCommand(t, nil, "demo", "--clients", clients, "--dir", dir)
		command.Stderr = t.Output()
		stdout, err := command.Output()
		require.NoError(t, err)
		output := string(stdout)
		assert.Contains(t, output, "=> "+clients+" clients in")
		assert.Contains(t, output, "call audience.count(")
	}
}

func TestRunner_RejectsClickHouseOfOtherInstallation(t *testing.T) {
	t.Parallel()
	ours, theirs := testenv.NewWithoutRunner(t), testenv.NewWithoutRunner(t)
	ours.ExecSQL("update audience.settings set installation = gen_random_uuid()") // both were copied from one template
	for _, command := range []string{"run", "migrate"} {
		output, err := testenv.NewCommand(t, append(ours.Env(), theirs.Env()[1]), command).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(output), "belongs to another Postgres")
	}
}
