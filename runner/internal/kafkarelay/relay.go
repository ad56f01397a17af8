// Package kafkarelay implements `muster deliver`. It consumes the manifests that a Kafka destination produces,
// downloads the files that they reference from S3, and posts the ids in batches to an HTTP endpoint.
//
// Messages of one audience are handled in order, and those of different audiences concurrently. A partition is
// committed only up to its lowest unfinished offset, so a crash or a rebalance may repeat messages but never skips
// one.
package kafkarelay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/bitmapworker/export"
)

// Config says what to consume and where to post it. From and To are required.
type Config struct {
	// From is of the form kafka://broker:port/topic.
	From string
	// To is the endpoint's URL.
	To string
	// Group is the consumer group. Default: muster-deliver.
	Group string
	// DeadLetters is the topic for messages that can never succeed. Default: the topic's name and ".dead".
	DeadLetters string
	// Workers limits how many messages are handled concurrently. Default: 16.
	Workers int
	// Logger gets failures. Default: [slog.Default].
	Logger *slog.Logger

	Kafka   delivery.KafkaOptions
	S3      export.S3Options
	Webhook webhook.Options
	// Tuning is added to the Kafka client's options.
	Tuning []kgo.Opt
}

type relay struct {
	Config

	kafka    *kgo.Client
	s3       *export.S3
	endpoint *webhook.Endpoint
	// workerSlots holds a token for each message that is being handled.
	workerSlots chan struct{}
	// stop ends Run with an error.
	stop context.CancelCauseFunc

	mu         sync.Mutex
	partitions map[int32]*partition
}

// Run consumes until ctx ends or the endpoint answers 410, and then commits what is finished.
func Run(ctx context.Context, config Config) error {
	options, topic, err := config.Kafka.Parse(config.From)
	if err != nil {
		return err
	}
	config.DeadLetters, config.Logger = cmp.Or(config.DeadLetters, topic+".dead"), cmp.Or(config.Logger, slog.Default())
	if config.Workers < 0 || config.DeadLetters == topic {
		return errors.New("the number of workers must be positive, and dead letters need a topic of their own")
	}
	r := &relay{Config: config, workerSlots: make(chan struct{}, cmp.Or(config.Workers, 16)), partitions: map[int32]*partition{}}
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	if r.endpoint, err = config.Webhook.Open(config.To); err != nil {
		return err
	}
	defer r.endpoint.Close()
	if r.s3, err = config.S3.Open(); err != nil {
		return err
	}
	defer r.s3.Close()

	options = append(options,
		kgo.ConsumeTopics(topic), kgo.ConsumerGroup(cmp.Or(config.Group, "muster-deliver")),
		kgo.AutoCommitMarks(), kgo.AutoCommitInterval(time.Second), kgo.BlockRebalanceOnPoll(), kgo.AllowAutoTopicCreation(),
		kgo.OnPartitionsRevoked(r.onRevoked), kgo.OnPartitionsLost(r.onLost))
	if r.kafka, err = kgo.NewClient(append(options, config.Tuning...)...); err != nil {
		return err
	}
	defer r.kafka.CloseAllowingRebalance() // which revokes every partition
	if err := r.kafka.Ping(ctx); err != nil {
		return fmt.Errorf("connect to Kafka: %w", err)
	}

	for ctx.Err() == nil {
		fetches := r.kafka.PollRecords(ctx, maxPendingMessages)
		fetches.EachError(func(_ string, _ int32, err error) {
			if ctx.Err() == nil {
				r.Logger.Warn("cannot fetch from Kafka", "error", err)
			}
		})
		fetches.EachRecord(func(record *kgo.Record) { r.getPartition(ctx, record).addRecord(record) })
		r.kafka.AllowRebalance()
	}
	if cause := context.Cause(ctx); webhook.IsGone(cause) {
		return fmt.Errorf("the endpoint asked for no more requests, and a restart resumes from the message that it refused: %w", cause)
	}
	return nil
}

func (r *relay) getPartition(ctx context.Context, record *kgo.Record) *partition {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.partitions[record.Partition] == nil {
		r.partitions[record.Partition] = newPartition(ctx, r, record)
	}
	return r.partitions[record.Partition]
}

// onLost stops the work on partitions before another consumer is assigned them.
func (r *relay) onLost(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, numbers := range lost {
		for _, number := range numbers {
			if p := r.partitions[number]; p != nil {
				p.stop()
				delete(r.partitions, number)
			}
		}
	}
}

func (r *relay) onRevoked(ctx context.Context, kafka *kgo.Client, revoked map[string][]int32) {
	r.onLost(ctx, kafka, revoked)
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if err := kafka.CommitMarkedOffsets(ctx); err != nil {
		r.Logger.Warn("cannot commit, so some messages will be repeated", "error", err)
	}
}

// handleRecord retries a record until it is delivered or dead-lettered. It returns false if ctx ends first.
func (r *relay) handleRecord(ctx context.Context, record *kgo.Record) bool {
	var batchesSent int
	for backoff := 250 * time.Millisecond; ; backoff = min(2*backoff, time.Minute) {
		select {
		case r.workerSlots <- struct{}{}:
		case <-ctx.Done():
			return false
		}
		err := r.forwardMessage(ctx, record.Value, &batchesSent)
		<-r.workerSlots // release the slot during the backoff
		if webhook.IsGone(err) {
			r.stop(err)
		} else if isUndeliverable(err) {
			err = r.produceDeadLetter(ctx, record, err)
		}
		if err == nil || ctx.Err() != nil {
			return err == nil
		}

		delay := backoff - rand.N(backoff/4)
		if requestErr, ok := errors.AsType[*webhook.Error](err); ok {
			delay = max(delay, requestErr.RetryAfter)
		}
		r.Logger.Warn("a message failed", "partition", record.Partition, "offset", record.Offset, "error", err, "next_try", delay)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return false
		}
	}
}

// produceDeadLetter copies a message to the dead-letter topic, with the reason.
func (r *relay) produceDeadLetter(ctx context.Context, record *kgo.Record, reason error) error {
	origin := fmt.Sprintf("%s/%d/%d", record.Topic, record.Partition, record.Offset)
	deadLetter := &kgo.Record{Topic: r.DeadLetters, Key: record.Key, Value: record.Value, Headers: append(record.Headers,
		kgo.RecordHeader{Key: "muster-error", Value: []byte(reason.Error())}, kgo.RecordHeader{Key: "muster-origin", Value: []byte(origin)})}
	// ProduceSync ignores ctx once the record is in flight, which would block a rebalance.
	produced := make(chan error, 1)
	r.kafka.Produce(ctx, deadLetter, func(_ *kgo.Record, err error) { produced <- err })
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-produced:
		if err != nil {
			return fmt.Errorf("%w, and topic %s rejected the dead letter: %w", reason, r.DeadLetters, err)
		}
	}
	r.Logger.Error("moved a message to the dead-letter topic", "origin", origin, "audience", getAudience(record), "error", reason)
	return nil
}
