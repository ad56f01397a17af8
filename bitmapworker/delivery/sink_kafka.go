package delivery

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
)

// ClientMessage says that one client entered or exited, or is the end marker of a full delivery.
type ClientMessage struct {
	// Header has a Key that is unique to the message.
	webhook.Header

	// Client is empty in an end marker.
	Client string `json:"client"`
	// Member is true for a client who entered, and false for one who exited.
	Member bool `json:"member"`
	// Last is true in the end marker, which every partition gets after the clients of a full delivery.
	Last bool `json:"last,omitempty"`
}

// maxBufferedRecords is the number of records after which a producer waits for acknowledgements.
const maxBufferedRecords = 8192

// kafkaSink produces to the topic at address, which is kafka://brokers/topic. It writes one [ClientMessage] per client,
// or, if options.Files is set, uploads files to S3 and writes their [Manifest].
type kafkaSink struct {
	address string
	options Options
}

// producer writes the messages of one delivery.
type producer struct {
	options  Options
	payload  *Payload
	progress *Progress

	kafka          *kgo.Client
	topic          string
	partitionCount int
	partitioner    kgo.TopicPartitioner
	records        []*kgo.Record
}

// Send implements [Sink].
func (s kafkaSink) Send(ctx context.Context, payload *Payload, progress *Progress) error {
	options, topic, err := s.options.Parse(s.address)
	if err != nil {
		return err
	}
	// Only closing the client aborts an in-flight request.
	kafka, err := kgo.NewClient(append(options,
		kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.WithContext(ctx), kgo.ProducerLinger(0))...)
	if err != nil {
		return err
	}
	defer kafka.Close()
	defer context.AfterFunc(ctx, kafka.Close)()
	if err := kafka.Ping(ctx); err != nil {
		return fmt.Errorf("connect to Kafka: %w", err)
	}

	p := &producer{
		options: s.options, payload: payload, progress: progress,
		kafka: kafka, topic: topic, partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(topic),
	}
	if err := p.inspectTopic(ctx); err != nil {
		return err
	}
	if s.options.Files != "" {
		return p.produceManifest(ctx)
	}
	return p.produceClients(ctx)
}

// inspectTopic sets partitionCount, and refuses a topic whose compaction could discard a change: a client's message
// would replace that of another audience, and a manifest the delta before it.
func (p *producer) inspectTopic(ctx context.Context) error {
	admin := kadm.NewClient(p.kafka)
	topics, err := admin.ListTopics(ctx, p.topic)
	if err = cmp.Or(err, topics.Error()); err != nil {
		return fmt.Errorf("list the partitions of topic %q: %w", p.topic, err)
	}
	if p.partitionCount = len(topics[p.topic].Partitions); p.partitionCount == 0 {
		return fmt.Errorf("topic %q has no partitions", p.topic)
	}
	if p.options.CompositeKey {
		return nil
	}
	const remedy = `set the destination's option "composite_key"`
	policies, err := getCleanupPolicies(ctx, admin, p.topic)
	if err != nil {
		return fmt.Errorf("cannot tell whether topic %q is compacted (grant DescribeConfigs on it, or %s): %w", p.topic, remedy, err)
	}
	if slices.Contains(policies, "compact") {
		return fmt.Errorf("topic %q has cleanup.policy=%s, and compaction would discard exits: %s, or use a topic with cleanup.policy=delete",
			p.topic, strings.Join(policies, ","), remedy)
	}
	return nil
}

func getCleanupPolicies(ctx context.Context, admin *kadm.Client, topic string) ([]string, error) {
	described, err := admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return nil, err
	}
	resource, err := described.On(topic, nil)
	if err = cmp.Or(err, resource.Err); err != nil {
		return nil, err
	}
	for _, config := range resource.Configs {
		if config.Key == "cleanup.policy" {
			return strings.Split(strings.ReplaceAll(config.MaybeValue(), " ", ""), ","), nil
		}
	}
	return nil, nil // a broker without the setting does not compact
}

func (p *producer) produceManifest(ctx context.Context) error {
	manifest, err := s3Sink{p.options.Files, p.options.S3Options}.uploadFiles(ctx, p.payload, p.progress)
	if err != nil {
		return err
	}
	key := p.payload.Header.Audience
	if p.options.CompositeKey {
		key = p.buildCompositeKey(strconv.FormatInt(p.payload.Header.Delivery, 10))
	}
	if err := p.addRecord(ctx, p.getPartition(p.payload.Header.Audience), key, manifest); err != nil {
		return err
	}
	return p.flushRecords(ctx)
}

func (p *producer) produceClients(ctx context.Context) error {
	err := p.payload.forEachChange(ctx, func(id []byte, entered bool) error {
		clientID, err := client.ConvertID(id)
		if err != nil {
			return err
		}
		message := ClientMessage{Header: p.payload.Header, Client: clientID, Member: entered}
		message.Key += "-" + clientID
		return p.addClientMessage(ctx, p.getPartition(clientID), message)
	})
	if err != nil {
		return err
	}
	// On an end marker, consumers drop the clients that the delivery did not list, so every record is acknowledged first.
	if err := p.flushRecords(ctx); err != nil || !p.payload.Header.Full {
		return err
	}
	for partition := range int32(p.partitionCount) {
		marker := ClientMessage{Header: p.payload.Header, Last: true}
		marker.Key += "/" + strconv.Itoa(int(partition))
		if err := p.addClientMessage(ctx, partition, marker); err != nil {
			return err
		}
	}
	return p.flushRecords(ctx)
}

func (p *producer) addClientMessage(ctx context.Context, partition int32, message ClientMessage) error {
	if p.options.CompositeKey {
		return p.addRecord(ctx, partition, p.buildCompositeKey(message.Client), message)
	}
	return p.addRecord(ctx, partition, message.Client, message)
}

func (p *producer) buildCompositeKey(suffix string) string {
	return url.PathEscape(p.payload.Header.Audience) + "/" + suffix
}

// getPartition applies Kafka's default hash to a client id or an audience name, so CompositeKey moves no message to another partition.
func (p *producer) getPartition(partitionKey string) int32 {
	return int32(p.partitioner.Partition(&kgo.Record{Key: []byte(partitionKey)}, p.partitionCount))
}

func (p *producer) addRecord(ctx context.Context, partition int32, key string, message any) error {
	value, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if p.records = append(p.records, &kgo.Record{Partition: partition, Key: []byte(key), Value: value}); len(p.records) < maxBufferedRecords {
		return nil
	}
	return p.flushRecords(ctx)
}

func (p *producer) flushRecords(ctx context.Context) error {
	// A broker may have appended records for which it returns an error.
	p.progress.MayHaveArrived = true
	err := p.kafka.ProduceSync(ctx, p.records...).FirstErr()
	if p.records = p.records[:0]; err != nil {
		return fmt.Errorf("produce to %s: %w", p.topic, err)
	}
	return nil
}
