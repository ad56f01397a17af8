package events

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/muster-engine/muster/bitmapworker/failure"
)

// Topic is a Kafka topic whose records are each one event.
type Topic struct {
	// Connection has the brokers and the credentials.
	Connection  []kgo.Opt
	Name, Group string
	// Logger receives warnings about retries and rejected events.
	Logger *slog.Logger
}

const (
	maxPollRecords = 50_000
	retryDelay     = time.Second
)

// Consume writes a topic's records to source until ctx is done, starting at the group's offsets or else at the
// beginning. It commits an offset only once the preceding events are on disk, and retries while a server is
// unavailable.
//
// Kafka may deliver a record twice, so an event without an id gets one made of its topic, partition, offset and
// timestamp.
func (in *Ingester) Consume(ctx context.Context, source string, topic Topic) error {
	w, err := in.getWriter(ctx, source)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.ConsumeTopics(topic.Name), kgo.ConsumerGroup(topic.Group), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(MaxBodyBytes), kgo.FetchMaxPartitionBytes(MaxBodyBytes / 4),
		kgo.MaxConcurrentFetches(2), kgo.KeepRetryableFetchErrors(),
	}, topic.Connection...)...)
	if err != nil {
		return err
	}
	defer client.CloseAllowingRebalance()
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("reach Kafka: %w", err)
	}
	for ; ; client.AllowRebalance() {
		fetches := client.PollRecords(ctx, maxPollRecords)
		if ctx.Err() != nil {
			return nil
		}
		for _, fetchErr := range fetches.Errors() {
			if serverErr, ok := errors.AsType[*kerr.Error](fetchErr.Err); ok && slices.Contains(fatalKafkaErrors, serverErr) {
				return fmt.Errorf("read topic %q: %w", topic.Name, serverErr)
			}
			topic.Logger.Warn("cannot read the topic yet", "topic", topic.Name, "error", fetchErr.Err)
		}
		if err := w.writeRecords(ctx, fetches.Records(), topic.Logger); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		if err := client.CommitUncommittedOffsets(ctx); err != nil && ctx.Err() == nil {
			topic.Logger.Warn("cannot commit the offsets yet", "topic", topic.Name, "error", err)
		}
	}
}

// fatalKafkaErrors are not retried.
var fatalKafkaErrors = []*kerr.Error{
	kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.SaslAuthenticationFailed, kerr.InvalidTopicException,
}

// writeRecords retries until the records are written or a permanent error occurs. It splits a batch that is too large.
func (w *writer) writeRecords(ctx context.Context, records []*kgo.Record, logger *slog.Logger) error {
	for len(records) > 0 {
		result, err := w.submitRecords(ctx, records)
		serverErr, isPostgresError := errors.AsType[*pgconn.PgError](err)
		switch {
		case err == nil:
			if len(result.Rejected) > 0 {
				logger.Warn("events were rejected", "count", len(result.Rejected), "first", result.Rejected[0].Reason)
			}
			return nil
		case errors.Is(err, ErrTooLarge) && len(records) > 1:
			if err := w.writeRecords(ctx, records[:len(records)/2], logger); err != nil {
				return err
			}
			records = records[len(records)/2:]
			continue
		case errors.Is(err, ErrTooLarge), failure.IsPermanent(err), isPostgresError && serverErr.Code == "55000": // not Muster's table
			return err
		}
		logger.Warn("cannot write the events yet", "source", w.source, "error", err)
		select {
		case <-time.After(retryDelay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (w *writer) submitRecords(ctx context.Context, records []*kgo.Record) (Result, error) {
	r := w.newRequest()
	origins := make([]recordOrigin, len(records))
	for i, record := range records {
		if record.Value == nil { // a tombstone
			continue
		}
		// The timestamp distinguishes this record from one at the same offset of a recreated topic.
		origins[i] = recordOrigin{
			id:   fmt.Sprintf("%s/%d/%d/%d", record.Topic, record.Partition, record.Offset, record.Timestamp.UnixMilli()),
			time: record.Timestamp,
		}
		if record.Timestamp.Unix() <= 0 {
			origins[i].time = r.receivedAt
		}
		r.events = append(r.events, event{text: strings.TrimSpace(string(record.Value)), origin: &origins[i]})
		r.textBytes += int64(len(record.Value) + len(origins[i].id))
	}
	return w.submit(ctx, r)
}
