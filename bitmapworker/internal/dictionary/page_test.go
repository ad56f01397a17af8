package dictionary

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAppendLines_MatchesFmt(t *testing.T) {
	check := func(t require.TestingT, values []uint64) {
		expected := []byte("x")
		for _, value := range values {
			expected = fmt.Appendln(expected, value)
		}
		require.Equal(t, string(expected), string(appendLines([]byte("x"), values)))
	}
	edges := []uint64{math.MaxUint64}
	for power := uint64(10); power < 1e19; power *= 10 {
		edges = append(edges, power-1, power, power+1)
	}
	for n := uint64(1); n < 1e4; n++ {
		edges = append(edges, n*1e4+n)
	}
	check(t, edges)
	rapid.Check(t, func(t *rapid.T) { check(t, rapid.SliceOf(rapid.Uint64Min(1)).Draw(t, "values")) })
}
