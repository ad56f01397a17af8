package main

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/bitmapworker/export"
)

type destinationCmd struct {
	Add         destinationAddCmd         `cmd:"" help:"Add a destination, or replace its options."`
	List        destinationListCmd        `cmd:"" help:"Show the delivery status of each destination and audience."`
	Subscribe   destinationSubscribeCmd   `cmd:"" help:"Deliver an audience to a destination."`
	Unsubscribe destinationUnsubscribeCmd `cmd:"" help:"Stop sending an audience to a destination."`
	Resend      destinationResendCmd      `cmd:"" help:"Deliver in full again."`
	Pause       destinationPauseCmd       `cmd:"" help:"Stop deliveries to a destination."`
	Resume      destinationResumeCmd      `cmd:"" help:"Resume deliveries to a paused, disabled or failing destination now."`
	Remove      destinationRemoveCmd      `cmd:"" help:"Remove a destination."`
}

type destinationAddCmd struct {
	Name      string   `arg:""`
	Target    string   `arg:"" help:"A directory on the runners, s3://bucket/prefix, kafka://broker:port/topic or https://host/path."`
	Audiences []string `name:"audience" sep:"none" placeholder:"NAME" help:"Subscribe it to this audience. Repeat for more."`
	contentFlags
	Files        string `group:"Kafka" placeholder:"s3://BUCKET/PREFIX" help:"Send a message per version that points at files here, not one per client."`
	CompositeKey bool   `group:"Kafka" help:"Key messages by audience and client, or by audience and delivery. A compacted topic requires it."`

	S3      export.S3Options      `embed:"" group:"S3"`
	Kafka   delivery.KafkaOptions `embed:"" group:"Kafka"`
	Webhook webhook.Options       `embed:"" group:"Webhook"`
}

func (c *destinationAddCmd) Run(ctx context.Context, servers *Servers) error {
	pool, err := servers.OpenPool(ctx)
	if err != nil {
		return err
	}
	paths := []*string{&c.Kafka.TLSCAFile, &c.Kafka.TLSCertFile, &c.Kafka.TLSKeyFile}
	if !strings.Contains(c.Target, "://") {
		paths = append(paths, &c.Target)
	}
	for _, path := range paths {
		if *path == "" {
			continue
		}
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	options := delivery.Options{
		Format: export.Format(c.Format), For: strings.ToLower(c.For), Source: c.Source, Columns: c.Columns, Files: c.Files,
		CompositeKey: c.CompositeKey, S3Options: c.S3, KafkaOptions: c.Kafka, Options: c.Webhook,
	}
	return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "select audience.add_destination($1, $2, $3)", c.Name, c.Target, options); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, "select audience.subscribe($1, name) from unnest($2::text[]) name", c.Name, c.Audiences)
		return err
	})
}

type destinationListCmd struct{}

func (*destinationListCmd) Run(ctx context.Context, servers *Servers) error {
	return printQuery(ctx, servers, `select d.name as destination, d.target, s.audience, s.status, s.delivered_version as delivered,
		s.latest_version as latest, date_trunc('second', s.lag) as lag, s.error
		from audience.destination_summary d left join audience.delivery_status s on s.destination = d.name order by 1, 3`)
}

type destinationArg struct {
	Name string `arg:""`
}

type subscriptionArgs struct {
	Name     string `arg:""`
	Audience string `arg:""`
}

type (
	destinationSubscribeCmd   subscriptionArgs
	destinationUnsubscribeCmd subscriptionArgs
	destinationPauseCmd       destinationArg
	destinationResumeCmd      destinationArg
	destinationRemoveCmd      destinationArg
	destinationResendCmd      struct {
		Name     string `arg:""`
		Audience string `arg:"" optional:"" help:"By default all of its audiences."`
	}
)

func (c *destinationSubscribeCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.subscribe($1, $2)", c.Name, c.Audience)
}

func (c *destinationUnsubscribeCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.unsubscribe($1, $2)", c.Name, c.Audience)
}

func (c *destinationResendCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.resend($1, nullif($2, ''))", c.Name, c.Audience)
}

func (c *destinationPauseCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.pause_destination($1)", c.Name)
}

func (c *destinationResumeCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.resume_destination($1)", c.Name)
}

func (c *destinationRemoveCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.remove_destination($1)", c.Name)
}

type feedCmd struct {
	Reload feedReloadCmd `cmd:"" help:"Make every reader of the feed reload its snapshot."`
}

type feedReloadCmd struct{}

func (*feedReloadCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.reload_feed()")
}
