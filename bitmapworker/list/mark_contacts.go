package list

import (
	"context"
	"fmt"

	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/contact"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// MarkParams is the result of audience.build_contacts_spec.
type MarkParams struct {
	plan.Contacts

	// Force allows replacing a column or country that a suppression list is matched against.
	Force bool `json:"force"`
}

// MarkContacts is the task that validates a source's contact columns and records them.
func (h Handler) MarkContacts(ctx context.Context, _ *task.Task, params *MarkParams) (_ struct{}, err error) {
	c := &params.Contacts
	if c.Country != "" {
		if c.Country, err = checkCountry(c.Country); err != nil {
			return struct{}{}, err
		}
	}
	phone, err := h.validateColumn(ctx, c, c.Phone, "phones (one with no country code needs --country)", func(cell string) (string, bool) {
		return contact.NormalizePhone(cell, c.Country)
	})
	if err != nil {
		return struct{}{}, err
	}
	email, err := h.validateColumn(ctx, c, c.Email, "e-mail addresses", contact.NormalizeEmail)
	if err != nil {
		return struct{}{}, err
	}
	_, err = h.Store.PG.Exec(ctx, "select audience.record_contacts($1, $2, $3, nullif($4, ''), $5)",
		c.Source.ID, phone, email, c.Country, params.Force)
	return struct{}{}, err
}

// validateColumn returns the name of column, or nil for a nil column. It fails if normalize rejects more than half of
// the first 1000 distinct values, since a suppression list could not match those clients.
func (h Handler) validateColumn(ctx context.Context, c *plan.Contacts, column *plan.Column, description string, normalize func(string) (string, bool)) (*string, error) {
	if column == nil {
		return nil, nil
	}
	var b sqlgen.Builder
	value := buildTextExpression(&b, column)
	text := fmt.Sprintf("select distinct %s%s limit 1000", value, b.From(c.SelectAllRows(), value+" != ''"))
	sample, err := h.Store.SelectStrings(ctx, text, b.Params)
	invalidCount := 0
	for _, cell := range sample {
		if _, ok := normalize(cell); !ok {
			invalidCount++
		}
	}
	if invalidCount*2 > len(sample) {
		return nil, failure.NewPermanentError("%d of the first %d values of column %q are not %s", invalidCount, len(sample), column.Name, description)
	}
	name := column.Name
	if column.Key != "" {
		name += "." + column.Key
	}
	return &name, err
}
