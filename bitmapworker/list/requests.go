package list

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/internal/memory"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// Handler runs the tasks that modify lists.
type Handler struct {
	Store *clickhouse.Store
	// Budget bounds the memory of the arrays that Put and Add load from Postgres. With nil, nothing is reserved.
	Budget *memory.Budget
}

// request is a row of audience.list_request.
type request struct {
	Change

	ID      int64
	Entries []string
	Kind    listfile.Kind
	Country string
}

// Put is the task that stores the array of one audience.put_list.
func (h Handler) Put(ctx context.Context, _ *task.Task, requestID int64) (struct{}, error) {
	return struct{}{}, h.processRequests(ctx, []int64{requestID})
}

// Add is the task that stores all pending additions, a list's in one batch.
func (h Handler) Add(ctx context.Context, t *task.Task, _ struct{}) (struct{}, error) {
	if _, err := h.Store.PG.Exec(ctx, "select audience.close_list_intake($1)", t.ProcessID); err != nil {
		return struct{}{}, err
	}
	// A group ends at each million entries, which bounds the memory.
	rows, _ := h.Store.PG.Query(ctx, `
		select array_agg(id) from (
			select id, list_name, sum(cardinality(entries)) over (partition by list_name order by id) / 1000000 as million
			from audience.list_request where entries is not null and not replaces) r
		group by list_name, million`)
	groups, err := pgx.CollectRows(rows, pgx.RowTo[[]int64])
	if err != nil {
		return struct{}{}, err
	}
	for _, ids := range groups {
		if err := h.processRequests(ctx, ids); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, nil
}

// processRequests loads and applies those of the requests with ids that are still pending.
func (h Handler) processRequests(ctx context.Context, ids []int64) error {
	release, err := h.reserveMemory(ctx, ids)
	if err != nil {
		return fmt.Errorf("reserve memory for the list requests: %w", err)
	}
	defer release()
	requests, err := h.loadPendingRequests(ctx, ids)
	if err != nil || len(requests) == 0 {
		return err
	}
	return h.applyRequests(ctx, requests)
}

// reserveMemory reserves the estimated peak memory of the requests with ids from h.Budget.
func (h Handler) reserveMemory(ctx context.Context, ids []int64) (release func(), err error) {
	const (
		// An entry has a string header, a line number, a length prefix on the wire and a row in one of the writer's blocks.
		bytesPerEntry = 64
		// Its text is in the wire buffer, in the decoded string and in a block.
		textCopies = 3
		// Smaller requests, such as single opt-outs, must not queue behind an index build.
		maxImmediateBytes = 4 << 20
	)
	if h.Budget == nil {
		return func() {}, nil
	}
	var entryCount, textBytes int64
	err = h.Store.PG.QueryRow(ctx, `
		select count(*), coalesce(sum(octet_length(e)), 0) from audience.list_request r, unnest(r.entries) e where r.id = any ($1)`,
		ids).Scan(&entryCount, &textBytes)
	if err != nil {
		return nil, err
	}
	bytes := entryCount*bytesPerEntry + textBytes*textCopies
	if bytes <= maxImmediateBytes {
		return h.Budget.Charge(bytes), nil
	}
	return h.Budget.Reserve(ctx, bytes)
}

func (h Handler) loadPendingRequests(ctx context.Context, ids []int64) ([]request, error) {
	rows, _ := h.Store.PG.Query(ctx, `
		select list_name, replaces, suppress, force, id, array(select coalesce(e, '') from unnest(entries) e),
			coalesce(kind, ''), coalesce(country, '')
		from audience.list_request where id = any ($1) and entries is not null order by id`, ids)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[request])
}

// applyRequests stores requests for one list. After a permanent error it bisects them, so that only the invalid
// request fails.
func (h Handler) applyRequests(ctx context.Context, requests []request) error {
	err := h.storeRequests(ctx, requests)
	if err == nil {
		return mergeSmallBatches(ctx, h.Store, requests[0].List)
	}
	if _, isClickHouseError := errors.AsType[*clickhouse.Error](err); isClickHouseError || !failure.IsPermanent(err) {
		return err
	}
	if half := len(requests) / 2; half > 0 {
		return errors.Join(h.applyRequests(ctx, requests[:half]), h.applyRequests(ctx, requests[half:]))
	}
	message, hint := err.Error(), ""
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		message, hint = pgErr.Message, pgErr.Hint
	}
	_, err = h.Store.PG.Exec(ctx, "select audience.finish_list_request($1, null, $2, nullif($3, ''))", requests[0].ID, message, hint)
	return err
}

func (h Handler) storeRequests(ctx context.Context, requests []request) error {
	change, w := requests[0].Change, newWriter(h.Store)
	defer func() { _ = w.inserts.Wait() }()
	receipts, ends := make([]Receipt, len(requests)), make([]int64, len(requests))
	for i, r := range requests {
		options, err := change.applyDefaults(ctx, h.Store, listfile.Options{Kind: r.Kind, Country: r.Country})
		if err != nil {
			return err
		}
		summary, err := w.addEntries(ctx, func(emit func(listfile.Entry) error) (listfile.Summary, error) {
			return listfile.ReadValues(r.Entries, options, emit)
		})
		if err != nil {
			return err
		}
		w.rowOffset += summary.Rows
		receipts[i], ends[i] = newReceipt(summary), w.rowOffset
	}
	if err := w.finish(ctx); err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, h.Store.PG, func(tx pgx.Tx) error {
		processID, err := change.commitBatches(ctx, tx, w.batches, ends)
		if err != nil {
			return err
		}
		var statements pgx.Batch
		for i, receipt := range receipts {
			receipt.ProcessID, receipt.Run = processID, i
			statements.Queue("select audience.finish_list_request($1, $2, null, null)", requests[i].ID, receipt)
		}
		if err := tx.SendBatch(ctx, &statements).Close(); err != nil {
			return fmt.Errorf("record the receipts of the list requests: %w", err)
		}
		return nil
	})
}
