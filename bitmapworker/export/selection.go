package export

import (
	"context"
	"fmt"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/internal/contact"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

// Selection is what to write of each client, as audience.compile_export_selection compiles it:
// either Columns of a Source, or the Contacts for a Platform.
type Selection struct {
	Zone    plan.Zone     `json:"zone"`
	Source  plan.Source   `json:"source"`
	Columns []plan.Column `json:"columns"`

	Platform contact.Platform `json:"platform"`
	Contacts []plan.Contacts  `json:"contacts"`
	// AllContacts has the marked columns of every source, in which the contacts of suppressed clients are looked up.
	AllContacts []plan.Contacts `json:"all_contacts"`
}

func (s *Selection) listColumns() []column {
	if s.Platform != "" {
		return getContactColumns(s.Platform)
	}
	columns := []column{{name: listfile.Header}}
	for _, c := range s.Columns {
		name := c.Name
		if c.Key != "" {
			name += "." + c.Key
		}
		columns = append(columns, column{name, c.ValueType()})
	}
	return columns
}

func (s *Selection) writeRows(ctx context.Context, st *clickhouse.Store, clients *roaring.Bitmap, format Format, table tableWriter) (rows int64, err error) {
	b := sqlgen.Builder{Zone: s.Zone}
	values := make([]string, len(s.Columns))
	for i, c := range s.listColumns()[1:] {
		switch source := &s.Columns[i]; {
		case format == Parquet && c.isScaled():
			values[i] = b.Integer(source)
		case c.typ.Kind == plan.Time:
			values[i] = fmt.Sprintf("toTimeZone(%s, %s)", b.Value(source), b.Params.Text(s.Zone.String()))
		default:
			values[i] = b.Value(source)
		}
	}
	// The join keeps a client who has no row in the source.
	text := fmt.Sprintf("select toNullable(member.id), %s from (%s) as found right join (%s) as member on found.%s = member.id",
		joinValueAliases(len(values)), buildTextSelect(&b, s.Source, values), buildMemberSelect(st), sqlgen.ClientAlias)
	err = queryRows(ctx, st, clients, text, b.Params, 1+len(values), func(cells [][]byte) error {
		rows++
		return table.writeRow(cells)
	})
	return rows, err
}

// buildTextSelect returns a query for the client id and values of each row of source, all as strings.
func buildTextSelect(b *sqlgen.Builder, source plan.Source, values []string) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = "cast(toString(" + value + ") as Nullable(String))"
	}
	client, _ := b.Client(source)
	return sqlgen.Select("toString("+client+")", texts...) + b.From(plan.RowFilter{Source: source, Window: plan.Always})
}

func joinValueAliases(count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = sqlgen.ValueAlias(i)
	}
	return strings.Join(names, ", ")
}

// buildMemberSelect returns a query for the ids of the clients in member_mask, the bitset that queryRows sends.
func buildMemberSelect(st *clickhouse.Store) string {
	return "with (select words from member_mask) as mask select id from " + st.Table("client") +
		" where bitTest(mask[intDiv(number, 64) + 1], number % 64)"
}

// queryRows runs a query of columnCount Nullable(String) columns, and calls visit with each row. A nil cell is null.
func queryRows(
	ctx context.Context, st *clickhouse.Store, clients *roaring.Bitmap, text string, params clickhouse.Params, columnCount int, visit func([][]byte) error,
) error {
	if err := dictionary.Verify(ctx, st); err != nil {
		return err
	}
	mask := new(proto.ColUInt64).Array()
	mask.Append(clients.ToDense())
	var results proto.Results
	texts, columns, cells := make([]proto.ColStr, columnCount), make([]*proto.ColNullable[string], columnCount), make([][]byte, columnCount)
	for i := range columns {
		columns[i] = texts[i].Nullable()
		results = append(results, proto.ResultColumn{Data: columns[i]})
	}
	return st.Do(ctx, ch.Query{
		Body: text, Parameters: params, Result: results,
		ExternalTable: "member_mask", ExternalData: []proto.InputColumn{{Name: "words", Data: mask}},
		// This join spills to disk, so ClickHouse's memory is bounded too.
		Settings: []ch.Setting{{Key: "join_algorithm", Value: "grace_hash"}, ch.SettingInt("max_bytes_in_join", 1<<30)},
		OnResult: func(_ context.Context, block proto.Block) error {
			for row := range block.Rows {
				for i := range cells {
					if cells[i] = nil; !columns[i].IsElemNull(row) {
						if cells[i] = texts[i].RowBytes(row); cells[i] == nil {
							cells[i] = []byte{}
						}
					}
				}
				if err := visit(cells); err != nil {
					return err
				}
			}
			return nil
		},
	})
}
