package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"

	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
)

type eventsCmd struct {
	Create   eventsCreateCmd   `cmd:"" help:"Create an empty source for events."`
	Consume  eventsConsumeCmd  `cmd:"" help:"Write a Kafka topic's records to a source, until stopped."`
	Rejected eventsRejectedCmd `cmd:"" help:"Print a source's rejected events, as JSON Lines."`
	Promote  eventsPromoteCmd  `cmd:"" help:"Give a property a column of its own. Rules need no change."`
}

type eventsCreateCmd struct {
	Name   string   `arg:"" help:"The source's name in rules."`
	Client string   `required:"" placeholder:"COL" help:"The property that has the client's id."`
	Time   string   `required:"" placeholder:"COL" help:"The property that has the event's time."`
	Column []string `placeholder:"NAME:TYPE" help:"Properties that get a column, such as name:text,amount:decimal2. The others are stored in the column properties."`
}

func (c *eventsCreateCmd) Run(ctx context.Context, servers *Servers) error {
	store, err := servers.OpenCheckedStore(ctx)
	if err != nil {
		return err
	}
	columns, err := events.Create(ctx, store, c.Name, c.Client, c.Time, c.Column)
	if err != nil {
		return err
	}
	return printColumns("created "+c.Name, columns)
}

type eventsConsumeCmd struct {
	Source  string                `arg:""`
	Address string                `arg:"" help:"The topic, as kafka://broker:port/topic."`
	Group   string                `placeholder:"NAME" help:"The consumer group (default: muster-SOURCE)."`
	Kafka   delivery.KafkaOptions `embed:""`
}

func (c *eventsConsumeCmd) Run(ctx context.Context, servers *Servers) error {
	connection, topic, err := c.Kafka.Parse(c.Address)
	if err != nil {
		return err
	}
	store, err := servers.OpenCheckedStore(ctx)
	if err != nil {
		return err
	}
	ingester, err := events.New(ctx, store, events.Options{})
	if err != nil {
		return err
	}
	defer ingester.Close()
	return ingester.Consume(ctx, c.Source, events.Topic{
		Connection: connection, Name: topic, Group: cmp.Or(c.Group, "muster-"+c.Source), Logger: slog.Default(),
	})
}

type eventsRejectedCmd struct {
	Source string `arg:""`
	Limit  int    `default:"100" placeholder:"N" help:"How many of the latest to print (default: ${default})."`
}

func (c *eventsRejectedCmd) Run(ctx context.Context, servers *Servers) error {
	store, err := servers.OpenCheckedStore(ctx)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	if err := events.ListRejected(ctx, store, c.Source, c.Limit, func(e events.RejectedEvent) error { return encoder.Encode(e) }); err != nil {
		return err
	}
	return out.Flush()
}

type eventsPromoteCmd struct {
	Source string `arg:""`
	Key    string `arg:"" help:"The property, such as properties.color."`
	Column string `placeholder:"NAME" help:"The column's name (default: the key)."`
	As     string `enum:",text,number" default:"" placeholder:"text|number" help:"How rules compare it (default: as a number if every value is one)."`
}

func (c *eventsPromoteCmd) Run(ctx context.Context, servers *Servers) error {
	store, err := servers.OpenCheckedStore(ctx)
	if err != nil {
		return err
	}
	column, err := events.Promote(ctx, store, events.Promotion{Source: c.Source, Key: c.Key, Column: c.Column, As: c.As})
	if err != nil {
		return err
	}
	return printColumns(fmt.Sprintf("promoted %s in %s", c.Key, c.Source), []sourcetable.Column{column})
}
