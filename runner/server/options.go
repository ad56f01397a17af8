package server

import (
	"context"

	"github.com/muster-engine/muster/runner/internal/changefeed"
	"github.com/muster-engine/muster/runner/internal/httpapi"
	"github.com/muster-engine/muster/runner/internal/kafkarelay"
)

// The options of the internal packages that [Run] and [RunKafkaRelay] start.
type (
	APIOptions       = httpapi.Options
	FeedOptions      = changefeed.Options
	KafkaRelayConfig = kafkarelay.Config
)

// RunKafkaRelay posts the deliveries of a Kafka topic to a webhook until ctx ends. It needs neither Postgres nor ClickHouse.
func RunKafkaRelay(ctx context.Context, config KafkaRelayConfig) error {
	return kafkarelay.Run(ctx, config)
}
