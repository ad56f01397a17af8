package lists_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func (f fixture) getContactColumns(source string) string {
	return f.QueryValue[string](`select coalesce(max(format('%s|%s|%s', phone_column, email_column, country)), 'none')
		from audience.source_contacts where source_id = (audience.find_source($1)).id`, source)
}

func TestMarkContacts_KeepsEarlierMarks(t *testing.T) {
	f := newUnmarkedFixture(t)
	f.CreateSource("leads", "", "(id Int64, email String) engine = MergeTree order by id")
	f.ExecSQL("call audience.mark_contacts('leads', email => 'email')")
	f.runMuster("source", "contacts", "clients", "--email", "email")
	f.ExecSQL("call audience.put_list('stop', '{family@example.com}', suppression => true)")

	f.runMuster("source", "contacts", "clients", "--phone", "phone", "--country", "US")
	assert.Equal(t, "phone|email|US", f.getContactColumns("clients"))
	f.ExpectMembers(everybody, "3", "4", "5", "6")

	// The suppression list holds no phones, so the phone column may change without force.
	f.ExecSQL("call audience.mark_contacts('clients', country => 'CA')")
	f.ExecSQL("call audience.mark_contacts('clients', phone => 'phone', email => 'email')")
	assert.Equal(t, "phone|email|CA", f.getContactColumns("clients"))
	f.runMuster("source", "contacts", "clients", "--off", "--phone", "phone")
	assert.Equal(t, "|email|", f.getContactColumns("clients"))
	f.requireSQLError(`no marked e-mail column "city"`, "select audience.unmark_contacts('clients', email => 'city')")
}

func TestMarkContacts_RequiresForceWhenSuppressionUsesColumn(t *testing.T) {
	f := newFixture(t)
	f.CreateSource("leads", "", "(id Int64, email String, work_email String) engine = MergeTree order by id")
	f.Insert("leads", "(7, 'lead@example.com', 'work@example.com')")
	f.ExecSQL("call audience.mark_contacts('leads', email => 'email')")
	f.ExecSQL("call audience.put_list('stop', $1, suppression => true)", []string{hashSHA256("lead@example.com")})

	const message = `suppression list "stop" is matched against column "email" of source "leads"`
	f.requireSQLError(message, "call audience.mark_contacts('leads', email => 'work_email')")
	f.requireSQLError(message, "select audience.unmark_contacts('leads')")
	f.requireSQLError(`column "phone" of source "clients"`, "call audience.mark_contacts('clients', country => 'CA')")
	f.requireCommandError("--force", "source", "contacts", "leads", "--email", "work_email")
	f.requireCommandError("--force", "source", "contacts", "leads", "--off")
	f.requireCommandError(message, "source", "remove", "leads")
	f.ExpectMembers(everybody, "1", "2", "3", "4", "5", "6")

	f.ExecSQL("call audience.mark_contacts('leads', email => 'work_email', force => true)")
	f.ExpectMembers(everybody, "1", "2", "3", "4", "5", "6", "7")
	f.runMuster("source", "contacts", "leads", "--email", "email", "--force")
	assert.Equal(t, "|email|", f.getContactColumns("leads"))
	f.runMuster("source", "contacts", "leads", "--off", "--force")
	assert.Equal(t, "none", f.getContactColumns("leads"))
	f.runMuster("source", "remove", "leads")
}
