package erase

import (
	"context"
	"fmt"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/jackc/pgx/v5"
)

// purgeTexts removes the errors, params, results and list receipts in Postgres in which finder finds a trace.
func (h Handler) purgeTexts(ctx context.Context, finder *traceFinder) error {
	var (
		kind, key, content string
		isJSON             bool
	)
	keysByKind := map[string][]string{}
	rows, _ := h.Store.PG.Query(ctx, "select kind, key, is_json, content from audience.erasable_text")
	_, err := pgx.ForEachRow(rows, []any{&kind, &key, &isJSON, &content}, func() error {
		if isJSON && finder.matchJSON(content) || !isJSON && finder.matchText(content, withIntegerIDs) {
			keysByKind[kind] = append(keysByKind[kind], key)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("search the texts in Postgres: %w", err)
	}
	for kind, keys := range keysByKind {
		if _, err := h.Store.PG.Exec(ctx, "select audience.redact_texts($1, $2)", kind, keys); err != nil {
			return fmt.Errorf("redact texts of kind %s: %w", kind, err)
		}
	}
	return nil
}

// purgeRejectedEvents deletes the rejected events of ids, and those of any or no client in which finder finds a trace.
func (h Handler) purgeRejectedEvents(ctx context.Context, finder *traceFinder, ids []string) error {
	table := h.Store.Table("rejected_event")
	if err := h.mutate(ctx, table, "delete", "client", nil, ids); err != nil {
		return err
	}
	const rowKey = "hex(sipHash128(client, reason, event))"
	var clients, reasons, events, keys proto.ColStr
	var matchedKeys []string
	err := h.Store.Do(ctx, ch.Query{
		Body:   "select client, reason, event, " + rowKey + " from " + table,
		Result: proto.Results{{Data: &clients}, {Data: &reasons}, {Data: &events}, {Data: &keys}},
		OnResult: func(context.Context, proto.Block) error {
			for row := range keys.Rows() {
				// In the event of another client, an integer is more likely an amount than an id.
				mode, event := integerMode(clients.Row(row) == ""), events.Row(row)
				if finder.matchText(clients.Row(row)+"\n"+reasons.Row(row)+"\n"+event, mode) || finder.matchJSON(event) {
					matchedKeys = append(matchedKeys, keys.Row(row))
				}
			}
			return nil
		},
	})
	if err != nil {
		return fmt.Errorf("search the rejected events: %w", err)
	}
	return h.mutate(ctx, table, "delete", rowKey, nil, matchedKeys)
}
