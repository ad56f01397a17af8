package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/shopspring/decimal"
)

type audienceCmd struct {
	Define     audienceDefineCmd     `cmd:"" help:"Create an audience, or change its rule or options."`
	Unset      audienceUnsetCmd      `cmd:"" help:"Clear options of an audience."`
	Refresh    audienceRefreshCmd    `cmd:"" help:"Compute an audience now, and publish it if it has changed."`
	List       audienceListCmd       `cmd:"" help:"List the audiences."`
	Show       audienceShowCmd       `cmd:"" help:"Print an audience's rule and options."`
	Versions   audienceVersionsCmd   `cmd:"" help:"List an audience's versions."`
	Held       audienceHeldCmd       `cmd:"" help:"List the refreshes that wait for approval."`
	Approve    audienceApproveCmd    `cmd:"" help:"Publish a held refresh."`
	Reject     audienceRejectCmd     `cmd:"" help:"Discard a held refresh."`
	Activation audienceActivationCmd `cmd:"" help:"Set the time when an offer that uses an audience starts."`
	MaxLag     audienceMaxLagCmd     `cmd:"" help:"Hold background refreshes while a source gets no new rows."`
	Drop       audienceDropCmd       `cmd:"" help:"Drop an audience and its versions."`
}

type audienceName struct {
	Name string `arg:"" help:"The audience."`
}

// ratio is a flag value such as 0.01 or 1%.
type ratio struct{ decimal.NullDecimal }

func (s *ratio) UnmarshalText(text []byte) error {
	number, isPercent := strings.CutSuffix(string(text), "%")
	value, err := decimal.NewFromString(strings.TrimSpace(number))
	if err != nil {
		return fmt.Errorf("%q is not a share, such as 0.01 or 1%%", text)
	}
	if isPercent {
		value = value.Shift(-2)
	}
	s.NullDecimal = decimal.NewNullDecimal(value)
	return nil
}

type audienceDefineCmd struct {
	audienceName

	Rule        string  `arg:"" optional:"" help:"A JSON file, - for standard input, or the JSON itself. If omitted, the rule is unchanged."`
	Cron        *string `placeholder:"EXPR" help:"Refresh on this schedule, such as '0 7 * * *'."`
	MaxAge      *string `placeholder:"INTERVAL" help:"Refresh before it is this old, such as '6 hours'."`
	MinChange   ratio   `placeholder:"SHARE" help:"The minimum relative change to publish, such as 1%."`
	Guard       *bool   `negatable:"" help:"Hold a suspicious background refresh for approval. On for a new audience."`
	MaxChange   ratio   `placeholder:"SHARE" help:"The guard holds a larger change than this for approval. 30% for a new audience."`
	Description *string `placeholder:"TEXT" help:"What the audience is for."`
}

func (c *audienceDefineCmd) Run(ctx context.Context, servers *Servers) error {
	var rule pgtype.Text
	if c.Rule != "" {
		text, err := readRule(c.Rule)
		if err != nil {
			return err
		}
		rule = pgtype.Text{String: string(text), Valid: true}
	}
	return execSQL(ctx, servers, "select audience.define($1, $2::text, $3, $4::text::interval, $5, $6, $7, $8)",
		c.Name, rule, c.Cron, c.MaxAge, c.MinChange.NullDecimal, c.Guard, c.MaxChange.NullDecimal, c.Description)
}

type audienceUnsetCmd struct {
	audienceName

	Options []string `arg:"" enum:"cron,max-age,min-change,description" help:"Any of ${enum}."`
}

func (c *audienceUnsetCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers,
		"select audience.unset($1, variadic array(select replace(unnest($2::text[]), '-', '_')))", c.Name, c.Options)
}

type audienceRefreshCmd struct {
	audienceName
	dayFlag

	Force    bool    `help:"Publish regardless of min-change and the guard, and even if --as-of rewinds an audience that is delivered."`
	Deadline *string `placeholder:"TIME" help:"Refresh in the background by this time, and print the process id instead of waiting."`
}

func (c *audienceRefreshCmd) Run(ctx context.Context, servers *Servers) error {
	if c.Deadline != nil {
		return printQuery(ctx, servers,
			"select audience.refresh($1, $2, $3, deadline => audience.local_time($4)) as process", c.Name, c.getDate(), c.Force, *c.Deadline)
	}
	return printOutcome(ctx, servers, "select audience.refresh($1, $2, $3)", c.Name, c.getDate(), c.Force)
}

// printOutcome waits for a refresh and prints its outcome.
func printOutcome(ctx context.Context, servers *Servers, submit string, args ...any) error {
	outcome, err := runProcessForResult[string](ctx, servers, `
		select format('%s: version %s has %s client%s', outcome, version, size, case size when 1 then '' else 's' end)
			|| coalesce(' (' || reason || ')', '')
		from audience.outcome($1)`, submit, args...)
	if err != nil {
		return err
	}
	_, err = fmt.Println(outcome)
	return err
}

type audienceListCmd struct{}

func (*audienceListCmd) Run(ctx context.Context, servers *Servers) error {
	return printQuery(ctx, servers, `select audience, version, size, date_refreshed::timestamptz(0) as refreshed, cron, max_age,
		coalesce('held: ' || held, 'failed: ' || error) as note from audience.status order by audience`)
}

type audienceShowCmd struct{ audienceName }

func (c *audienceShowCmd) Run(ctx context.Context, servers *Servers) error {
	return printQuery(ctx, servers, `select key as option, value from audience.find_audience($1) a, lateral (
		select a.rule, a.description, a.cron, a.max_age, a.min_change, a.guard, a.max_change,
			(select jsonb_object_agg(offer, date_active) from audience.activation where audience_id = a.id) as offers
	) shown, json_each_text(to_json(shown)) where value is not null`, c.Name)
}

type audienceVersionsCmd struct{ audienceName }

func (c *audienceVersionsCmd) Run(ctx context.Context, servers *Servers) error {
	return printQuery(ctx, servers, `select v.version, size, entered, exited, cause, date_published::timestamptz(0) as published, as_of
		from audience.find_audience($1) a join audience.version v on v.audience_id = a.id order by v.version`, c.Name)
}

type audienceHeldCmd struct{}

func (*audienceHeldCmd) Run(ctx context.Context, servers *Servers) error {
	return printQuery(ctx, servers,
		"select audience, size, entered, exited, date_held::timestamptz(0) as held, reason from audience.held order by date_held")
}

type audienceApproveCmd struct{ audienceName }

func (c *audienceApproveCmd) Run(ctx context.Context, servers *Servers) error {
	return printOutcome(ctx, servers, "select audience.approve($1)", c.Name)
}

type audienceRejectCmd struct{ audienceName }

func (c *audienceRejectCmd) Run(ctx context.Context, servers *Servers) error {
	return execSQL(ctx, servers, "select audience.reject($1)", c.Name)
}

type audienceActivationCmd struct {
	audienceName

	Offer string  `arg:"" help:"The offer's name."`
	Time  *string `arg:"" optional:"" help:"When it starts, such as '2030-03-08 09:00', in the installation's time zone unless it names one."`
	Off   bool    `help:"Remove the offer instead."`
}

func (c *audienceActivationCmd) Run(ctx context.Context, servers *Servers) error {
	if c.Off == (c.Time != nil) {
		return errors.New("give either a time or --off")
	}
	return execSQL(ctx, servers, "select audience.set_activation($1, $2, audience.local_time($3))", c.Name, c.Offer, c.Time)
}

type audienceMaxLagCmd struct {
	Source string  `arg:"" help:"The source."`
	Lag    *string `arg:"" optional:"" help:"The maximum time without new rows, such as '26 hours'."`
	Off    bool    `help:"Remove the limit instead."`
}

func (c *audienceMaxLagCmd) Run(ctx context.Context, servers *Servers) error {
	if c.Off == (c.Lag != nil) {
		return errors.New("give either an interval or --off")
	}
	return execSQL(ctx, servers, "select audience.set_max_lag($1, $2::text::interval)", c.Source, c.Lag)
}

type audienceDropCmd struct{ audienceName }

func (c *audienceDropCmd) Run(ctx context.Context, servers *Servers) error {
	_, err := runProcess(ctx, servers, "select audience.drop($1)", c.Name)
	return err
}
