package testenv

import (
	"context"
	"net"
	"net/netip"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/stretchr/testify/require"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/wait"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const kafkaImage = "apache/kafka:4.0.0"

// NewKafkaTopic returns the address of a broker and the name of a new topic on it. The broker is
// Kafka itself if a Docker engine is running, and otherwise franz-go's kfake. It creates other topics on demand.
func NewKafkaTopic(t testing.TB, partitions int32) (broker, topic string) {
	t.Helper()
	broker, topic = getKafkaBroker(t), newDatabaseName()
	client, err := kgo.NewClient(kgo.SeedBrokers(broker))
	require.NoError(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(t.Context(), partitions, 1, nil, topic)
	require.NoError(t, err)
	return broker, topic
}

var getKafkaBroker = startOnce(func() (string, error) {
	if isDockerAvailable() {
		return startKafkaContainer(context.Background())
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.AllowAutoTopicCreation())
	if err != nil {
		return "", err
	}
	atExit(func() error { cluster.Close(); return nil })
	return cluster.ListenAddrs()[0], nil
})

// startKafkaContainer chooses the host port first, because the broker must advertise the address that clients use.
func startKafkaContainer(ctx context.Context) (string, error) {
	address, err := FindFreeAddress()
	if err != nil {
		return "", err
	}
	_, port, _ := net.SplitHostPort(address)
	broker, err := testcontainers.Run(ctx, kafkaImage,
		testcontainers.WithExposedPorts("9092/tcp"),
		testcontainers.WithHostConfigModifier(func(host *container.HostConfig) {
			host.PortBindings = network.PortMap{network.MustParsePort("9092/tcp"): {{HostIP: netip.MustParseAddr("127.0.0.1"), HostPort: port}}}
		}),
		testcontainers.WithEnv(map[string]string{
			"KAFKA_NODE_ID":                          "1",
			"KAFKA_PROCESS_ROLES":                    "broker,controller",
			"KAFKA_LISTENERS":                        "HOST://:9092,INNER://:9094,CONTROLLER://:9093",
			"KAFKA_ADVERTISED_LISTENERS":             "HOST://" + address + ",INNER://localhost:9094",
			"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP":   "HOST:PLAINTEXT,INNER:PLAINTEXT,CONTROLLER:PLAINTEXT",
			"KAFKA_INTER_BROKER_LISTENER_NAME":       "INNER",
			"KAFKA_CONTROLLER_LISTENER_NAMES":        "CONTROLLER",
			"KAFKA_CONTROLLER_QUORUM_VOTERS":         "1@localhost:9093",
			"KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR": "1",
			"KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS": "0",
		}),
		testcontainers.WithWaitStrategy(wait.ForLog("Kafka Server started")),
	)
	atExit(func() error { return testcontainers.TerminateContainer(broker) })
	return address, err
}
