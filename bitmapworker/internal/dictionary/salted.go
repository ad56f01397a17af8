package dictionary

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// MatchSalted returns the condition that the String expression equals one of values, for use in a mutation.
//
// ClickHouse records a mutation with its parameters substituted, and a replicated table accepts no subquery or
// external table in one. The condition therefore holds only hashes of values, under a salt that is used once.
func MatchSalted(params *clickhouse.Params, expression string, values []string) string {
	salt := rand.Text()
	hashes := make([]string, len(values))
	for i, value := range values {
		sum := sha256.Sum256([]byte(salt + value))
		hashes[i] = fmt.Sprintf("%X", sum[:16])
	}
	return fmt.Sprintf("hex(substring(SHA256(concat(%s, %s)), 1, 16)) in %s", params.Text(salt), expression, params.Texts(hashes))
}
