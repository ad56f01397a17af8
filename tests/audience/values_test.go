package audience_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-engine/muster/tests/testenv"
)

func TestDefinedColumn_FollowsOtherTable(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	r.CreateSource("people", "", "(id UInt8) "+unpartitionedEngine)
	r.Insert("people", "(1), (2)")
	r.ExecSQL("call audience.define_column('people', 'small', 'id in (1, 3)')")
	assert.Regexp(t, `^\$ +index`, explainRule(r, `{"source": "people", "where": {"small": 1}}`, false))

	r.ExecClickHouse("create table %s (id UInt8) %s", r.Table("vips"), unpartitionedEngine)
	r.Insert("vips", "(1)")
	r.ExecSQL("call audience.define_column('people', 'vip', $1)", "id in "+r.Table("vips"))
	const rule = `{"source": "people", "where": {"vip": 1}}`
	r.ExpectMembers(rule, "1")
	r.Insert("vips", "(2)")
	r.ExpectMembers(rule, "1", "2")
}

func TestMapKey_IsNullUnlessNumeric(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	r.CreateSource("events", "", "(id UInt8, properties Map(String, String)) "+unpartitionedEngine)
	r.Insert("events", `(1, {'p': '-'}), (2, {'p': '2.10.1'}), (3, {'p': '.'}), (4, {'p': ''}), (5, {}),
		(6, {'p': '-.5'}), (7, {'p': '+7.'}), (8, {'p': '1e-3'}), (9, {'p': '0.1234567891'})`)
	r.ExpectMembers(`{"source": "events", "where": {"properties.p": {"lt": 10}}}`, "6", "7", "8", "9")
	r.ExpectMembers(`{"source": "events", "having": {"min": "properties.p", "eq": 0.123456789}}`, "9")
}

func TestIgnoreCase_FoldsBothSigmas(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	r.CreateSource("people", "", "(id UInt8, name String) "+unpartitionedEngine)
	r.Insert("people", "(1, 'ΚΩΣΤΑΣ'), (2, 'Κωστας'), (3, 'Νικος')")
	for _, test := range []string{`"starts_with": "ΚΩΣ"`, `"in": ["κωστασ", "x"]`} {
		r.ExpectMembers(`{"source": "people", "where": {"name": {`+test+`, "ignore_case": true}}}`, "1", "2")
	}
}

func TestTimeZone_RejectsAmbiguousName(t *testing.T) {
	t.Parallel()
	_, err := testenv.NewWithoutRunner(t).PG.Exec(t.Context(), "update audience.settings set time_zone = 'CET'")
	assert.ErrorContains(t, err, `time zone "CET"`)
}

func TestFilter_AcceptsUppercaseUUIDAndAddress(t *testing.T) {
	t.Parallel()
	r := testenv.New(t)
	const device = "61F0C404-5CB3-11E7-907B-A6006AD3DBA0"
	r.CreateSource("visits", "", "(id UInt8, plain UUID, rare LowCardinality(Nullable(UUID)), ip IPv6) "+unpartitionedEngine)
	r.Insert("visits", "(1, '"+device+"', '"+device+"', '2001:db8::a'), (2, generateUUIDv4(), null, '::1')")
	r.ExpectMembers(`{"source": "visits", "where": {"ip": {"in": ["2001:DB8::A"]}}}`, "1")
	for _, column := range []string{"plain", "rare"} {
		r.ExpectMembers(`{"source": "visits", "where": {"`+column+`": "`+device+`"}}`, "1")
	}
}
