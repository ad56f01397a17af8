package audience_test

import (
	"testing"

	"github.com/muster-engine/muster/tests/testenv"
)

func TestSequence_AnotherRowAtSameTimeFollows(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.CreateSource("steps", "day", "(id UInt8, day Date, step String) "+unpartitionedEngine)
	env.Insert("steps", `(1, '2026-03-02', 'basket'), (1, '2026-03-02', 'purchase'), (2, '2026-03-02', 'basket'),
		(3, '2026-03-02', 'purchase'), (3, '2026-03-03', 'basket'), (3, '2026-03-03', 'basket')`)
	const basket = `{"source": "steps", "sequence": [{"step": "basket"}], `
	env.ExpectMembers(basket+`"not_followed_by": {"step": "purchase"}}`, "2", "3")
	env.ExpectMembers(basket+`"not_followed_by": {"step": "purchase"}, "within": "1 hour"}`, "2", "3")
	// The step's own row does not follow it, but an identical second row does.
	env.ExpectMembers(basket+`"not_followed_by": {"step": "basket"}}`, "1", "2")
	env.ExpectMembers(basket+`"not_followed_by": {}}`, "2")
}
