package oracle

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/muster-engine/muster/bitmapworker/source"
	"github.com/muster-engine/muster/tests/testenv"
)

// Shape is the schema of the events table. Its zero value is a MergeTree partitioned by month.
type Shape struct {
	// ID, Time and Amount are column types. Engine is the table's engine with its clauses.
	ID, Time, Amount, Engine string
	// Props is the type of the column of keys and values.
	Props string
	// View puts a view between the table and the source.
	View bool
	// Wrappers are put between them too, innermost first. Each is one of [Wrappers].
	Wrappers []string
}

// Wrappers are the statements that create a wrapper. Their arguments are its
// full name, the full name of the wrapped table, the database, and the wrapped table's name.
var Wrappers = []string{
	"create materialized view %[1]s to %[2]s as select * from %[3]s.no_events",
	"create table %[1]s as %[3]s.no_events engine = Merge(%[3]s, '^\\\\Q%[4]s\\\\E$')",
	"create table %[1]s as %[3]s.no_events engine = Buffer(%[3]s, '%[4]s', 1, 100, 100, 10000, 100000, 1000000, 10000000)",
	"create table %[1]s engine = Alias(%[3]s, '%[4]s') settings allow_experimental_alias_table_engine = 1",
}

// EventsTable is the name of the table of events. It needs quoting, to test the engine's escaping.
const EventsTable = "events `of` {x:Int8}?"

// Install creates the dataset's sources, without events or people, and its lists. env must have a runner.
func (d *Dataset) Install(env *testenv.Installation, shape Shape) {
	id, at := cmp.Or(shape.ID, "Nullable(Int64)"), cmp.Or(shape.Time, "DateTime")
	d.isTimeColumnDate, d.hasNullTimes = !strings.Contains(at, "DateTime"), strings.HasPrefix(at, "Nullable")
	env.ExecClickHouse(`create table %s (key UInt32, id %s, at %s, amount Nullable(%s), qty Int8, code UInt16,
		tag LowCardinality(Nullable(String)), props %s) engine = %s`,
		env.Table(EventsTable), id, at, cmp.Or(shape.Amount, "Decimal(18, 2)"), cmp.Or(shape.Props, "Map(String, String)"),
		cmp.Or(shape.Engine, "MergeTree partition by toYYYYMM(at) order by key"))
	spec := source.Spec{
		Name: "events", Database: env.Database, Table: EventsTable, Client: "id", Time: "at",
		Define: &source.Expression{Name: "total", Text: "round(amount * qty, 2)"}, // a Float32 product would be inexact
	}
	for i, statement := range shape.Wrappers {
		name := fmt.Sprintf("wrapper_%d", i)
		env.ExecClickHouse("create table if not exists %s as %s engine = Null", env.Table("no_events"), env.Table(EventsTable))
		env.ExecClickHouse(statement, env.Table(name), env.Table(spec.Table), env.Database, spec.Table)
		spec.Table = name
	}
	if shape.View {
		env.ExecClickHouse("create view %s as select * from %s", env.Table("events"), env.Table(spec.Table))
		spec.Table = "events"
	}
	env.Register(spec)
	env.CreateSource("people", "", `(key UInt32, id String, region Enum8('Kazan' = 1, 'Perm' = 2, 'Омск' = 3), age Nullable(UInt8),
		born Nullable(Date32), lat Float64, lon Decimal(9, 6), email String) engine = MergeTree order by id`)
	env.ExecClickHouse("create table %s (code UInt32, tag String) engine = MergeTree order by code", env.Table("codes"))
	env.Register(source.Spec{Name: "codes"})
	insertRows(env, "codes", d.Codes, func(row Row) []string { return []string{formatNumber(row, "code"), formatText(row, "tag")} })

	env.ExecSQL("call audience.mark_contacts('people', email => 'email')")
	var hashes []string
	for _, client := range d.Clients {
		if d.oneIn(2) {
			d.listMembers = append(d.listMembers, client)
			hashes = append(hashes, fmt.Sprintf("%X", sha256.Sum256([]byte(formatEmail(client)))))
		}
	}
	env.ExecSQL("call audience.put_list('ids', $1, 'id')", append([]string{"nobody"}, d.listMembers...))
	env.ExecSQL("call audience.put_list('hashes', $1)", append(hashes, strings.Repeat("ab", sha256.Size)))

	env.ExecSQL("update audience.settings set time_zone = $1", d.Zone.String())
	env.ExecSQL("select audience.set_population('people', $1)", d.IsPeoplePopulation)
}

// EventValues returns events as they are written after VALUES.
func (d *Dataset) EventValues(shape Shape, rows []Row) string {
	return formatValues(rows, func(row Row) []string {
		id, at := formatLiteral(row.Client), "null"
		if row.Client == "" && !strings.Contains(shape.ID, "String") {
			id = "null"
		}
		if row.Time != nil && d.isTimeColumnDate {
			at = formatLiteral(row.Time.Format(time.DateOnly))
		} else if row.Time != nil {
			at = fmt.Sprintf("toDateTime(%d)", row.Time.Unix())
		}
		var pairs, members []string
		if color, ok := row.Texts["props.color"]; ok {
			pairs, members = append(pairs, "'color': "+formatLiteral(color)), append(members, `"color": `+quote(color))
		}
		if size, ok := row.Numbers["props.size"]; ok {
			pairs, members = append(pairs, "'size': "+formatLiteral(size.String())), append(members, `"size": `+size.String())
		}
		props := "{" + strings.Join(pairs, ", ") + "}"
		if shape.Props == "JSON" {
			props = formatLiteral("{" + strings.Join(members, ", ") + "}")
		}
		return []string{fmt.Sprint(row.Key), id, at, formatNumber(row, "amount"), formatNumber(row, "qty"), formatNumber(row, "code"), formatText(row, "tag"), props}
	})
}

// AddEvents adds events to the dataset and to the installation, in one insert.
func (d *Dataset) AddEvents(env *testenv.Installation, shape Shape, count int) {
	var rows []Row
	for range count {
		rows = append(rows, d.NewEvent())
	}
	d.Events = append(d.Events, rows...)
	env.Insert(EventsTable, d.EventValues(shape, rows))
}

// AddPeople adds a row of people for each of the clients.
func (d *Dataset) AddPeople(env *testenv.Installation, clients []string) {
	var rows []Row
	for _, client := range clients {
		rows = append(rows, d.NewPerson(client))
	}
	d.People = append(d.People, rows...)
	env.Insert("people", PeopleValues(rows))
}

// PeopleValues returns rows of people as they are written after VALUES.
func PeopleValues(rows []Row) string {
	return formatValues(rows, func(row Row) []string {
		born := "null"
		if row.Born != nil {
			born = formatLiteral(row.Born.Format(time.DateOnly))
		}
		return []string{
			fmt.Sprint(row.Key), formatLiteral(row.Client), formatText(row, "region"), formatNumber(row, "age"), born, formatNumber(row, "lat"), formatNumber(row, "lon"),
			formatLiteral(formatEmail(row.Client)),
		}
	})
}

func insertRows(env *testenv.Installation, table string, rows []Row, formatCells func(Row) []string) {
	env.Insert(table, formatValues(rows, formatCells))
}

func formatValues(rows []Row, formatCells func(Row) []string) string {
	tuples := make([]string, len(rows))
	for i, row := range rows {
		tuples[i] = "(" + strings.Join(formatCells(row), ", ") + ")"
	}
	return strings.Join(tuples, ", ")
}

func formatLiteral(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
}

func formatNumber(row Row, column string) string {
	if value, ok := row.Numbers[column]; ok {
		return value.String()
	}
	return "null"
}

func formatText(row Row, column string) string {
	if value, ok := row.Texts[column]; ok {
		return formatLiteral(value)
	}
	return "null"
}

func formatEmail(client string) string { return "c" + client + "@example.com" }
