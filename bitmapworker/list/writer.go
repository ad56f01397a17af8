package list

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/internal/contact"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

const (
	// maxBatchEntries bounds the entries of a batch, and so the memory of its [Probe].
	maxBatchEntries = 1 << 22
	// blockRows is the number of rows per insert. One block is inserted while the next is filled.
	blockRows = 1 << 18
)

// forms are in the order of their values in ClickHouse's enum.
var forms = [...]plan.Form{plan.AsID, plan.AsMD5, plan.AsSHA256, plan.AsSHA512}

// batch describes a written batch to audience.commit_list.
type batch struct {
	plan.Batch

	Entries int64           `json:"entries"`
	Kinds   []listfile.Kind `json:"kinds"`
}

// block is a columnar buffer of rows for list_entry.
type block struct {
	forms   proto.ColInt8
	rows    proto.ColUInt32
	ids     proto.ColStr
	digests proto.ColFixedStr16
}

// writer stores entries as batches that belong to no list yet.
type writer struct {
	store   *clickhouse.Store
	batches []*batch
	erased  *dictionary.Erased
	// rowOffset is the number of rows in earlier requests, which is added to each entry's row number.
	rowOffset int64

	currentBlock, spareBlock *block
	inserts                  errgroup.Group
}

func newWriter(st *clickhouse.Store) *writer {
	return &writer{store: st, batches: []*batch{}, currentBlock: &block{}, spareBlock: &block{}}
}

// addEntries adds every entry that read emits. An error from read itself becomes an [InputError].
func (w *writer) addEntries(ctx context.Context, read func(emit func(listfile.Entry) error) (listfile.Summary, error)) (listfile.Summary, error) {
	var writeErr error
	summary, err := read(func(entry listfile.Entry) error {
		writeErr = w.addEntry(ctx, entry)
		return writeErr
	})
	if err != nil && writeErr == nil && ctx.Err() == nil {
		err = InputError{err}
	}
	return summary, err
}

func (w *writer) addEntry(ctx context.Context, entry listfile.Entry) error {
	if len(w.batches) == 0 || w.getLastBatch().Entries == maxBatchEntries {
		if err := w.startBatch(ctx); err != nil {
			return err
		}
	}
	b := w.getLastBatch()
	if b.Entries++; !slices.Contains(b.Kinds, entry.Kind) {
		b.Kinds = append(b.Kinds, entry.Kind)
	}

	row := uint32(w.rowOffset + entry.Row)
	var digest Digest
	switch entry.Kind {
	case listfile.ID:
		var buffer [3]string
		if w.erased.Len() > 0 && slices.ContainsFunc(dictionary.AppendIDSpellings(buffer[:0], entry.Value), w.erased.Contains) {
			entry.Value = ""
		}
		w.currentBlock.add(plan.AsID, row, entry.Value, digest)
	case listfile.Phone:
		w.currentBlock.add(plan.AsSHA256, row, "", ComputeDigest(plan.AsSHA256, entry.Value))
	case listfile.Email:
		// Store Google's spelling too, which matches a Gmail address regardless of dots and a plus tag.
		var buffer [3]string
		for _, spelling := range contact.ListSpellings(buffer[:0], entry.Value) {
			w.currentBlock.add(plan.AsSHA256, row, "", ComputeDigest(plan.AsSHA256, spelling))
		}
	default:
		if _, err := hex.Decode(digest[:], []byte(entry.Value[:2*len(digest)])); err != nil {
			return err
		}
		w.currentBlock.add(plan.Form(entry.Kind), row, "", digest)
	}
	if len(w.currentBlock.rows) >= blockRows {
		return w.flushBlock(ctx)
	}
	return nil
}

func (b *block) add(form plan.Form, row uint32, id string, digest Digest) {
	b.forms.Append(int8(slices.Index(forms[:], form)))
	b.rows.Append(row)
	b.ids.Append(id)
	b.digests.Append(digest)
}

func (w *writer) getLastBatch() *batch { return w.batches[len(w.batches)-1] }

func (w *writer) startBatch(ctx context.Context) (err error) {
	if err := w.flushBlock(ctx); err != nil {
		return err
	}
	if w.erased == nil {
		if w.erased, err = dictionary.ReadErased(ctx, w.store.PG); err != nil {
			return err
		}
	}
	id, err := beginBatch(ctx, w.store)
	w.batches = append(w.batches, &batch{Batch: plan.Batch{ID: id, Stored: map[plan.Form]int64{}}})
	return err
}

func beginBatch(ctx context.Context, st *clickhouse.Store) (id int64, err error) {
	if err := st.CheckPostgresNotBehind(ctx); err != nil {
		return 0, err
	}
	return id, st.PG.QueryRow(ctx, "select audience.begin_batch()").Scan(&id)
}

// flushBlock waits for the previous insert, swaps the blocks and starts inserting the filled one.
func (w *writer) flushBlock(ctx context.Context) error {
	full := w.currentBlock
	if err := w.inserts.Wait(); err != nil || len(full.rows) == 0 {
		return err
	}
	w.currentBlock, w.spareBlock = w.spareBlock, full
	var counts [len(forms)]int64
	for _, form := range full.forms {
		counts[form]++
	}
	b := w.getLastBatch()
	for i, count := range counts {
		if count > 0 {
			b.Stored[forms[i]] += count
		}
	}

	input := proto.Input{
		{Name: "batch", Data: new(proto.ColInt64(slices.Repeat([]int64{b.ID}, len(full.rows))))},
		{Name: "form", Data: &full.forms}, {Name: "row", Data: &full.rows}, {Name: "id", Data: &full.ids}, {Name: "digest", Data: &full.digests},
	}
	w.inserts.Go(func() error {
		defer input.Reset()
		err := w.store.Do(ctx, ch.Query{Body: "insert into " + w.store.Table("list_entry") + " (batch, form, row, id, digest) values", Input: input})
		if err != nil {
			return fmt.Errorf("store the list: %w", err)
		}
		return nil
	})
	return nil
}

// finish returns once ClickHouse has synced every entry.
func (w *writer) finish(ctx context.Context) error {
	if err := w.flushBlock(ctx); err != nil {
		return err
	}
	if err := w.inserts.Wait(); err != nil || w.erased == nil {
		return err
	}
	ids := make([]int64, len(w.batches))
	for i, b := range w.batches {
		ids[i] = b.ID
	}
	return blankErased(ctx, w.store, ids, w.erased.Len())
}

// blankErased clears the ids of erased clients in newly written batches, unless the number of erased ids still equals
// knownErasedCount. A concurrent purge may have run before the last entries were inserted.
func blankErased(ctx context.Context, st *clickhouse.Store, batches []int64, knownErasedCount int) error {
	erased, err := dictionary.ReadErased(ctx, st.PG)
	if err != nil || erased.Len() == knownErasedCount {
		return err
	}
	var params clickhouse.Params
	ids, err := st.SelectStrings(ctx, fmt.Sprintf("select distinct id from %s where batch in %s and not %s",
		st.Table("list_entry"), addInt64ArrayParam(&params, batches), erased.BuildExclusion(&params)), params)
	if err != nil || len(ids) == 0 {
		return err
	}
	params = nil
	condition := dictionary.MatchSalted(&params, "id", ids)
	return st.Exec(ctx, fmt.Sprintf("alter table %s update id = '' where %s settings mutations_sync = 2", st.Table("list_entry"), condition), params)
}
