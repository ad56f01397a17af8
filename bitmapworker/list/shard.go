package list

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/contact"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
	"github.com/muster-engine/muster/bitmapworker/source"
)

// Chunk holds the records of a [HashSet] whose digests share a first byte. A record is the digest's next 8 bytes and a
// 4-byte client number, little-endian.
type Chunk []byte

const recordSize = 12

// AppendBinary implements setstore.Chunk.
func (c Chunk) AppendBinary(to []byte) ([]byte, error) { return append(to, c...), nil }

// Size implements setstore.Chunk.
func (c Chunk) Size() int { return cap(c) }

// DecodeChunk is the inverse of [Chunk.AppendBinary].
func DecodeChunk(encoded []byte) (Chunk, error) {
	if len(encoded)%recordSize != 0 {
		return nil, fmt.Errorf("decode a chunk of the contact index: length %d is not a multiple of %d bytes", len(encoded), recordSize)
	}
	return bytes.Clone(encoded), nil
}

// HashSet is a shard's hashes of one form.
type HashSet [partitionCount]Chunk

// Shard is the Index-th of Count disjoint subsets, of similar size, of the rows in Parts.
type Shard struct {
	Contacts plan.Contacts `json:"contacts"`
	Parts    []plan.Part   `json:"parts"`
	Index    int64         `json:"index"`
	Count    int64         `json:"of"`
}

const (
	// maxShardRows is the approximate maximum number of rows in a shard, which bounds the memory of a build.
	maxShardRows = 1 << 20
	// rowBytes is about how much memory a row takes for each form while it is hashed.
	rowBytes = 64
	// KeyPrefix is the prefix of the key of every stored set of the contact index.
	KeyPrefix = "contacts "
	// hashSetFormatVersion is part of every key. Raise it when normalisation or the encoding changes.
	hashSetFormatVersion = 1
)

// ListShards divides the rows of parts into shards of about maxShardRows rows.
func ListShards(c plan.Contacts, parts []plan.Part) []Shard {
	shards := make([]Shard, max(1, (source.CountRows(parts)+maxShardRows-1)/maxShardRows))
	for i := range shards {
		shards[i] = Shard{c, parts, int64(i), int64(len(shards))}
	}
	return shards
}

// EstimateBytes returns the approximate memory needed to hash the shard in the given number of forms.
func (s *Shard) EstimateBytes(forms int) int64 {
	return source.CountRows(s.Parts) / s.Count * rowBytes * int64(forms)
}

// Key returns the cache key of the shard's HashSet for form.
func (s *Shard) Key(form plan.Form) string {
	return KeyPrefix + plan.Key(hashSetFormatVersion, s.Contacts, source.ListPartIDs(s.Parts), s.Index, s.Count, form)
}

// buildConditions returns the SQL conditions for the shard's rows: a range of _part_offset, to which ClickHouse can
// seek, or a hash of the client id if the parts have no names.
func (s *Shard) buildConditions(b *sqlgen.Builder, client string) []string {
	if s.Parts[0].Name == "" {
		return []string{fmt.Sprintf("cityHash64(%s) %% %d = %d", client, s.Count, s.Index)}
	}
	var maxPartRows int64
	for _, part := range s.Parts {
		maxPartRows = max(maxPartRows, part.Rows)
	}
	return []string{
		"_part in " + b.Texts(source.ListPartNames(s.Parts)),
		fmt.Sprintf("_part_offset >= %d and _part_offset < %d", maxPartRows*s.Index/s.Count, maxPartRows*(s.Index+1)/s.Count),
	}
}

// Hash reads the shard and returns its HashSet for each of forms.
func (s *Shard) Hash(ctx context.Context, st *clickhouse.Store, clients *dictionary.Dictionary, forms []plan.Form) ([]HashSet, error) {
	hashSets := make([]HashSet, len(forms))
	var b sqlgen.Builder
	client, _ := b.Client(s.Contacts.Source)
	// Until the clients have numbers, a record holds its row's index in ids.
	var ids proto.ColStr
	addRow := func(id []byte, spellings []string) {
		for i, form := range forms {
			for _, spelling := range spellings {
				digest := ComputeDigest(form, spelling)
				index, word := splitDigest(&digest)
				hashSets[i][index] = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(hashSets[i][index], word), uint32(ids.Rows()))
			}
		}
		ids.AppendBytes(id)
	}
	conditions := s.buildConditions(&b, client)
	err := source.ReadWithProof(ctx, func(ctx context.Context) error {
		rowCount, err := readContactRows(ctx, st, &b, &s.Contacts, conditions, addRow)
		if err != nil || s.Parts[0].Name == "" || rowCount == source.CountRows(s.Parts) {
			return err
		}
		if s.Index == 0 {
			if err := source.CheckPartRows(ctx, st, s.Contacts.Source, s.Parts); err != nil {
				return err
			}
		}
		from := b.From(s.Contacts.SelectAllRows(), conditions...)
		return source.CheckRowCount(ctx, st, from, b.Params, rowCount)
	})
	if err != nil {
		return nil, err
	}
	numbers, err := clients.Resolve(ctx, ids, []plan.RowFilter{s.Contacts.SelectAllRows()})
	if err != nil {
		return nil, err
	}
	for i := range hashSets {
		for index, chunk := range hashSets[i] {
			hashSets[i][index] = chunk.renumber(numbers)
		}
	}
	return hashSets, nil
}

// renumber returns a copy of c in which each row index is replaced by numbers[index]. It drops records without a
// number.
func (c Chunk) renumber(numbers []uint32) Chunk {
	numbered := make(Chunk, 0, len(c))
	for record := range slices.Chunk(c, recordSize) {
		if number := numbers[binary.LittleEndian.Uint32(record[8:])]; number != dictionary.NoNumber {
			numbered = binary.LittleEndian.AppendUint32(append(numbered, record[:8]...), number)
		}
	}
	return numbered
}

// ReadContacts calls yield for each row that meets the conditions and has a valid
// contact, with every spelling that a platform would hash. It must not keep its arguments.
func ReadContacts(
	ctx context.Context, st *clickhouse.Store, b *sqlgen.Builder, c *plan.Contacts, conditions []string, yield func(id []byte, spellings []string),
) error {
	_, err := readContactRows(ctx, st, b, c, conditions, yield)
	return err
}

// readContactRows is ReadContacts. It also returns the number of rows that it read, with or without a contact.
func readContactRows(
	ctx context.Context, st *clickhouse.Store, b *sqlgen.Builder, c *plan.Contacts, conditions []string, yield func(id []byte, spellings []string),
) (rowCount int64, err error) {
	client, _ := b.Client(c.Source)
	text := sqlgen.Select("toString("+client+")", buildTextExpression(b, c.Phone), buildTextExpression(b, c.Email)) + b.From(c.SelectAllRows(), conditions...)
	var ids, phones, emails proto.ColStr
	var spellings []string
	err = st.Do(ctx, ch.Query{
		Body: text, Parameters: b.Params, Result: proto.Results{{Data: &ids}, {Data: &phones}, {Data: &emails}},
		OnResult: func(context.Context, proto.Block) error {
			rowCount += int64(ids.Rows())
			for row := range ids.Rows() {
				spellings = spellings[:0]
				if cell := phones.Row(row); cell != "" {
					if phone, ok := contact.NormalizePhone(cell, c.Country); ok {
						spellings = contact.ListSpellings(spellings, phone)
					}
				}
				spellings = contact.AppendEmailSpellings(spellings, emails.Row(row))
				if len(spellings) > 0 {
					yield(ids.RowBytes(row), spellings)
				}
			}
			return nil
		},
	})
	return rowCount, err
}

// buildTextExpression returns a column as a String that is empty for null, and for no column.
func buildTextExpression(b *sqlgen.Builder, column *plan.Column) string {
	if column == nil {
		return "materialize('')"
	}
	return "cast(ifNull(" + b.Text(column) + ", '') as String)"
}

// ShardWholeSource divides the current rows of a source into shards by client id, regardless of its parts.
func ShardWholeSource(ctx context.Context, st *clickhouse.Store, c plan.Contacts) ([]Shard, error) {
	var b sqlgen.Builder
	text := "select count() as n from (select 1" + b.From(c.SelectAllRows()) + ")"
	counted, err := st.Select[struct{ N int64 }](ctx, text, b.Params)
	if err != nil {
		return nil, err
	}
	return ListShards(c, []plan.Part{{Rows: counted[0].N}}), nil
}

// HashSetContainsAny reports whether a stored HashSet has a record of any of clients.
func HashSetContainsAny(ctx context.Context, sets *setstore.Store, hashSet *setstore.Set, clients *roaring.Bitmap) (found bool, err error) {
	positions := make([]int, partitionCount)
	for i := range positions {
		positions[i] = i
	}
	err = sets.Read(ctx, hashSet, positions, func(_ int, chunk []byte) error {
		for ; !found && len(chunk) >= recordSize; chunk = chunk[recordSize:] {
			found = clients.Contains(binary.LittleEndian.Uint32(chunk[8:]))
		}
		return nil
	})
	return found, err
}
