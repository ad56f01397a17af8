package load_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
)

func (f *fixture) forceReplace(content string) {
	f.Helper()
	request := f.newRequest(fileload.Replace, content)
	request.Force = true
	_, err := fileload.Load(f.Context(), f.store, request)
	require.NoError(f, err)
}

func TestReplace_EmptyFileRequiresForce(t *testing.T) {
	f := newFixture(t)
	const headerOnly = "id,at,amount\n"
	f.load(fileload.Create, january)
	_, err := f.tryLoad(fileload.Replace, headerOnly)
	require.ErrorContains(t, err, `would empty source "sales" (row count 1): add --force`)
	assert.Len(t, f.readRows(), 1)
	f.requireCleanedUp()

	f.runCommand("sales", headerOnly, "--replace", "--force")
	assert.Empty(t, f.readRows())
	f.load(fileload.Replace, headerOnly) // The source has no rows to lose.
}

func TestReplace_RemovingUsedColumnRequiresForce(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, "id,amount,email,unused\n1,5,ann@example.com,x\n")
	installation := f.startRunner()
	installation.ExecSQL("select audience.define('buyers', $1::text)", `{"source": "sales", "where": {"amount": {"gt": 1}}}`)
	installation.ExecSQL("call audience.mark_contacts('sales', email => 'email')")

	for content, expected := range map[string]string{
		"id,email\n2,bob@example.com\n": `audience "buyers"`,
		"id,amount\n2,7\n":              `contact mark of source "sales"`,
	} {
		_, err := f.tryLoad(fileload.Replace, content)
		require.ErrorContains(t, err, expected)
		require.ErrorContains(t, err, "--force")
		assert.Equal(t, []string{"1\t5\tann@example.com\tx"}, f.readRows())
		f.requireCleanedUp()
	}

	f.load(fileload.Replace, "id,amount,email\n2,7,bob@example.com\n")
	f.forceReplace("id,email\n3,eve@example.com\n")
	assert.Equal(t, []string{"3\teve@example.com"}, f.readRows())
	f.load(fileload.Replace, "id,email\n4,joe@example.com\n") // The audience was already invalid.
}
