package tabular

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInferSchema_RefusesLongClientID(t *testing.T) {
	infer := func(id string, emailCase EmailCase) error {
		_, err := inferFile(t, writeTempFile(t, "id,note\n1,x\n"+id+","+strings.Repeat("x", 300)+"\n"), Hints{Client: "id", EmailCase: emailCase})
		return err
	}
	require.NoError(t, infer(strings.Repeat("a", 256), ""))
	for _, character := range []string{"a", "7"} {
		err := infer(strings.Repeat(character, 257), "")
		require.ErrorContains(t, err, `line 3, column "id"`)
		assert.ErrorContains(t, err, "257 bytes long, and the limit is 256 bytes")
	}
	growsWhenFolded := strings.Repeat("Ⱥ", 100) + "@example.com" // 2 bytes in upper case, 3 in lower case
	require.NoError(t, infer(growsWhenFolded, KeepEmailCase))
	assert.ErrorContains(t, infer(growsWhenFolded, FoldEmailCase), "312 bytes long")
}
