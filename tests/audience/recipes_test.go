package audience_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/tests/oracle"
	"github.com/muster-engine/muster/tests/testenv"
)

// readRecipes returns the rules in docs/rules/readRecipes.md by their headings.
func readRecipes(t *testing.T) map[string]string {
	t.Helper()
	page, err := os.ReadFile("../../docs/rules/recipes.md")
	require.NoError(t, err)
	rules := map[string]string{}
	for _, match := range regexp.MustCompile("(?s)\n## ([^\n]+).*?```json(.*?)```").FindAllStringSubmatch(string(page), -1) {
		rules[match[1]] = match[2]
	}
	return rules
}

func TestRecipes_ReturnExpectedMembers(t *testing.T) {
	t.Parallel()
	env := testenv.New(t)
	env.ExecSQL("select tq.set_clock('2025-07-10 12:00Z')")
	env.CreateSource("clients", "", "(id UInt8, name String, born Date32, card_expires Date, phone String) "+unpartitionedEngine)
	env.Insert("clients", `(1, 'Émile', '1969-07-17', '2025-08-10', '(650)555-1212'), (2, 'Emil', '1990-07-18', '2025-08-11', '650 555 0100'),
		(3, 'ÉMILIE', '1990-07-09', '2025-07-09', ''), (4, 'Remi', '1990-07-10', '2026-01-01', ''), (5, '', '1990-01-01', '2026-01-01', '')`)
	env.CreateSource("transactions", "at", "(id UInt8, at Date, amount Decimal(18, 2), mcc UInt16, product_id UInt8, lat Float32, lon Float32) "+monthlyEngine)
	env.Insert("transactions", `(1, '2025-01-15', 100, 5411, 1, 0, 0), (1, '2025-03-15', 100, 5411, 1, 0, 0), (1, '2025-05-20', 900, 5411, 1, 0, 0),
		(1, '2025-06-20', 400, 5812, 1, 0, 0), (2, '2025-06-11', 50, 5812, 2, 55.80, 49.13), (2, '2025-07-01', 50, 5411, 1, 0, 0),
		(3, '2025-04-10', 700, 5411, 1, 55.81, 49.13), (4, '2025-06-10', 10, 5411, 3, 0, 0), (4, '2025-06-12', 5, 5411, 1, 0, 0)`)
	env.CreateSource("salaries", "at", "(id UInt8, at Date, amount UInt32) "+monthlyEngine)
	env.Insert("salaries", "(1, '2025-06-01', 400), (2, '2025-06-01', 49), (2, '2025-05-01', 999)")
	env.CreateSource("events", "at", "(id UInt8, at DateTime, type String, properties Map(String, String)) "+monthlyEngine)
	env.Insert("events", `(1, '2025-07-01 10:00:00', 'view', {'campaign': 'spring', 'discount': '9'}), (1, '2025-07-01 10:05:00', 'add_to_basket', {}),
		(1, '2025-07-02 10:00:00', 'purchase', {}), (2, '2025-07-01 10:00:00', 'view', {'campaign': 'spring', 'discount': '10.0'}),
		(2, '2025-07-01 10:05:00', 'add_to_basket', {}), (2, '2025-07-05 10:00:00', 'purchase', {})`)
	env.ExecClickHouse("create table %s engine = MergeTree order by id as select 2 + number as id, ['Dairy', 'Bread'][number + 1] as category from numbers(2)",
		env.Table("products"))
	env.Register(source.Spec{Name: "products"})
	env.ExecSQL("call audience.mark_contacts('clients', phone => 'phone', country => 'US')")
	env.ExecSQL("call audience.put_list('partner', '{e323ec626319ca94ee8bff2e4c87cf613be6ea19919ed1364124e16807ab3176}')")

	expectedMembers := map[string]string{
		"RFM champions": "1", "Lapsed buyers": "3", "A partner's list": "1", "First purchase in the last 30 days": "2",
		"Card expires within a month": "1", "Spends more than earns": "2 4", "Spend halved": "1", "Restaurants are over 30% of spend": "1 2",
		"Active in 4 of 6 months": "1", "The two largest spenders": "1 3", "Bought a product of a category": "2",
		"Birthday in the coming week": "1 4", "Paid near a shop": "2", "A name in any case": "1 3", "Abandoned basket": "2", "A rare property": "2",
	}
	rules := readRecipes(t)
	require.Len(t, rules, len(expectedMembers))
	for title, rule := range rules {
		require.Contains(t, expectedMembers, title)
		env.ExpectMembers(rule, strings.Fields(expectedMembers[title])...)
	}
}

func TestRuleSchema_AcceptsOnlyValidRules(t *testing.T) {
	t.Parallel()
	schema, err := jsonschema.NewCompiler().Compile("../../docs/rule.schema.json")
	require.NoError(t, err)
	validate := func(rule string) error {
		parsed, err := jsonschema.UnmarshalJSON(strings.NewReader(rule))
		require.NoError(t, err, rule)
		return schema.Validate(parsed)
	}
	for title, rule := range readRecipes(t) {
		assert.NoError(t, validate(rule), title)
	}
	dataset := oracle.NewDataset(1, 1)
	for range 300 {
		rule := dataset.NewRule(2).JSON
		assert.NoError(t, validate(rule), rule)
	}
	for _, rule := range []string{
		`{"all": []}`, `{"al": [{"list": "x"}]}`, `{"source": "s", "having": {"gt": 1}}`, `{"source": "s", "where": {"a": null}}`,
		`{"source": "s", "each": "month"}`, `{"source": "s", "during": {"last": "1 day", "to": "today"}}`,
	} {
		assert.Error(t, validate(rule), rule)
	}
}
