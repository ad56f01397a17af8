package export

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/contact"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

// getContactColumns returns the header that a platform's upload form expects.
func getContactColumns(platform contact.Platform) []column {
	if platform == contact.Google {
		return []column{{name: "Email"}, {name: "Phone"}}
	}
	return []column{{name: "email"}, {name: "phone"}}
}

// writeContacts writes a row for each different pair of contacts that a client has on record. An invalid contact and a
// contact of a suppressed client are omitted, and no id or plain contact is written.
func (s *Selection) writeContacts(ctx context.Context, st *clickhouse.Store, clients, suppressed *roaring.Bitmap, table tableWriter) (rows int64, err error) {
	excluded, err := s.readContactSet(ctx, st, suppressed)
	if err != nil {
		return 0, fmt.Errorf("read the contacts of suppressed clients: %w", err)
	}
	var digests [2][2 * sha256.Size]byte
	cells := make([][]byte, len(digests))
	err = s.readContacts(ctx, st, s.Contacts, clients, func(pair [2]string) error {
		for i, address := range pair {
			if cells[i] = nil; address != "" && !excluded.contains(address) {
				sum := sha256.Sum256([]byte(contact.NormalizeForPlatform(s.Platform, address)))
				cells[i] = hex.AppendEncode(digests[i][:0], sum[:])
			}
		}
		if cells[0] == nil && cells[1] == nil {
			return nil
		}
		rows++
		return table.writeRow(cells)
	})
	return rows, err
}

// readContacts yields the normalized e-mail address and phone of each distinct pair of cells that clients have in the
// marked columns. A missing or invalid contact is "".
func (s *Selection) readContacts(
	ctx context.Context, st *clickhouse.Store, contactSources []plan.Contacts, clients *roaring.Bitmap, yield func(pair [2]string) error,
) error {
	b := sqlgen.Builder{Zone: s.Zone}
	selects := make([]string, len(contactSources))
	for i, c := range contactSources {
		values := []string{"null", "null", b.Params.Text(c.Country)}
		for j, column := range []*plan.Column{c.Email, c.Phone} {
			if column != nil {
				values[j] = b.Value(column)
			}
		}
		selects[i] = buildTextSelect(&b, c.Source, values)
	}
	text := fmt.Sprintf("select %[1]s from (%[2]s) as found left semi join (%[3]s) as member on found.%[4]s = member.id group by %[1]s",
		joinValueAliases(3), strings.Join(selects, " union all "), buildMemberSelect(st), sqlgen.ClientAlias)
	return queryRows(ctx, st, clients, text, b.Params, 3, func(cells [][]byte) error {
		var pair [2]string
		if pair[0], _ = contact.NormalizeEmail(string(cells[0])); len(cells[1]) > 0 {
			pair[1], _ = contact.NormalizePhone(string(cells[1]), string(cells[2]))
		}
		return yield(pair)
	})
}
