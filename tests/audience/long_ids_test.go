package audience_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker"
	"github.com/muster-engine/muster/runner/server"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestClientID_MaximumLength(t *testing.T) {
	t.Parallel()
	for name, memory := range map[string]int64{"dictionary in memory": 0, "dictionary in ClickHouse": 1} {
		t.Run(name, func(t *testing.T) {
			env := testenv.NewWithoutRunner(t)
			// An earlier release numbered this id.
			numberedID := strings.Repeat("a", 2000)
			first := env.QueryValue[int64]("select audience.reserve_numbers(1)")
			env.ExecClickHouse("insert into %s (number, id) select %d, '%s'", env.Table("client"), first, numberedID)
			env.ExecSQL("select audience.commit_numbers(0, $1, 1, 1)", first)
			env.StartRunner(server.Options{Worker: bitmapworker.Options{Memory: memory}})

			const rule = `{"source": "people"}`
			longestID := strings.Repeat("b", 256)
			env.CreateSource("people", "", "(id String) engine = MergeTree order by id")
			env.Insert("people", fmt.Sprintf("('%s'), ('%s')", numberedID, longestID))
			env.ExpectMembers(rule, numberedID, longestID)

			// With little memory, 200 new clients are numbered in bulk before the scan reaches the long id.
			env.ExecClickHouse("insert into %s select if(number < 200, concat('c', toString(number)), repeat('z', 257)) from numbers(201)", env.Table("people"))
			for _, useIndex := range []bool{false, true} {
				env.ExecSQL("update audience.settings set use_index = $1", useIndex)
				_, err := env.TryListMembers(rule)
				require.ErrorContains(t, err, `source "people": a client id is 257 bytes long, and the limit is 256 bytes`)
			}
			tooLongIDs, err := env.SelectStrings(t.Context(), "select id from "+env.Table("client")+" where length(id) = 257", nil)
			require.NoError(t, err)
			assert.Empty(t, tooLongIDs)
		})
	}
}
