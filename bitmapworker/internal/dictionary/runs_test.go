package dictionary

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestPackedTable_FindsAddedIDs(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		const clients = 20_000
		packed, expected := newPackedTable(clients, clients), map[uint64]uint32{}
		var queriedIDs []uint64
		for number := uint32(0); number < clients-4000; number += r.Uint32N(2) * 200 {
			ids, numbers := &idColumn{typ: "UInt64"}, []uint32{}
			id, step := r.Uint64N(1<<r.IntN(64)), uint64(1)<<r.IntN(36)
			for range 1 + r.IntN(1<<r.IntN(12)) {
				id += 1 + r.Uint64N(step)
				if r.IntN(300) == 0 {
					number += r.Uint32N(140) // erased
				}
				if _, isTaken := expected[id]; !isTaken {
					ids.unsigned, numbers, expected[id] = append(ids.unsigned, id), append(numbers, number), number
					queriedIDs, number = append(queriedIDs, id-1, id, id+1<<32), number+1
				}
			}
			require.True(t, packed.add(ids, numbers))
		}
		if r.IntN(2) == 0 {
			r.Shuffle(len(queriedIDs), func(i, j int) { queriedIDs[i], queriedIDs[j] = queriedIDs[j], queriedIDs[i] })
		}

		texts, signed := new(idColumn), &idColumn{typ: "Int64"}
		for _, id := range queriedIDs {
			texts.texts.Append(strconv.FormatUint(id, 10))
			signed.signed = append(signed.signed, int64(id))
		}
		for _, ids := range []*idColumn{{typ: "UInt64", unsigned: queriedIDs}, texts, signed} {
			numbers := make([]uint32, len(queriedIDs))
			packed.find(ids, numbers)
			for row, id := range queriedIDs {
				number, ok := expected[id]
				if !ok || (ids == signed && int64(id) < 0) {
					number = NoNumber
				}
				if number != numbers[row] {
					t.Fatalf("%s id %d has the number %d, not %d", ids.typ, id, numbers[row], number)
				}
			}
		}
	})
}
