package kafkarelay

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// maxPendingMessages is the number of buffered messages at which fetching a partition is paused.
const maxPendingMessages = 1000

// partition holds the messages of one partition, from the lowest unfinished one on.
type partition struct {
	relay           *relay
	topicPartition  map[string][]int32
	ctx             context.Context
	cancel          context.CancelFunc
	audienceWorkers sync.WaitGroup

	mu       sync.Mutex
	messages []*message
	// queueByAudience holds each audience's unfinished messages. The first is being handled.
	queueByAudience map[string][]*message
}

type message struct {
	record     *kgo.Record
	isFinished bool
}

func newPartition(ctx context.Context, r *relay, first *kgo.Record) *partition {
	p := &partition{relay: r, topicPartition: map[string][]int32{first.Topic: {first.Partition}}, queueByAudience: map[string][]*message{}}
	p.ctx, p.cancel = context.WithCancel(ctx)
	return p
}

func (p *partition) addRecord(record *kgo.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	added, audience := &message{record: record}, getAudience(record)
	if p.messages = append(p.messages, added); len(p.messages) == maxPendingMessages {
		p.relay.kafka.PauseFetchPartitions(p.topicPartition)
	}
	if p.queueByAudience[audience] = append(p.queueByAudience[audience], added); len(p.queueByAudience[audience]) == 1 {
		p.audienceWorkers.Go(func() {
			for next := added; next != nil && p.relay.handleRecord(p.ctx, next.record); {
				next = p.finishMessage(audience)
			}
		})
	}
}

// finishMessage marks the audience's first message as finished, marks the finished prefix of the partition for commit,
// and returns the audience's next message, or nil.
func (p *partition) finishMessage(audience string) *message {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queueByAudience[audience][0].isFinished = true
	for len(p.messages) > 0 && p.messages[0].isFinished {
		p.relay.kafka.MarkCommitRecords(p.messages[0].record)
		if p.messages = p.messages[1:]; len(p.messages) == maxPendingMessages-1 {
			p.relay.kafka.ResumeFetchPartitions(p.topicPartition)
		}
	}
	if p.queueByAudience[audience] = p.queueByAudience[audience][1:]; len(p.queueByAudience[audience]) == 0 {
		delete(p.queueByAudience, audience)
		return nil
	}
	return p.queueByAudience[audience][0]
}

// stop abandons the unfinished messages, and returns once none is being handled.
func (p *partition) stop() {
	p.cancel()
	p.audienceWorkers.Wait()
	p.relay.kafka.ResumeFetchPartitions(p.topicPartition) // a pause would outlast the rebalance
}
