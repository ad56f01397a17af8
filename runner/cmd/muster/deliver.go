package main

import (
	"context"

	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/bitmapworker/export"
	"github.com/muster-engine/muster/runner/internal/kafkarelay"
)

type deliverCmd struct {
	From        string `arg:"" help:"The topic of a destination with --files, as kafka://broker:port/topic."`
	To          string `arg:"" help:"The URL to post to."`
	Workers     int    `default:"16" placeholder:"N" help:"The maximum number of messages handled concurrently (default: ${default})."`
	Group       string `group:"Kafka" default:"muster-deliver" placeholder:"NAME" help:"The consumer group (default: ${default})."`
	DeadLetters string `group:"Kafka" placeholder:"TOPIC" help:"The topic for messages that fail permanently (default: the topic's name and .dead)."`

	Kafka   delivery.KafkaOptions `embed:"" group:"Kafka"`
	S3      export.S3Options      `embed:"" group:"S3"`
	Webhook webhook.Options       `embed:"" group:"Webhook"`
}

func (c *deliverCmd) Run(ctx context.Context) error {
	return kafkarelay.Run(ctx, kafkarelay.Config{
		From: c.From, To: c.To, Group: c.Group, DeadLetters: c.DeadLetters, Workers: c.Workers, Kafka: c.Kafka, S3: c.S3, Webhook: c.Webhook,
	})
}
