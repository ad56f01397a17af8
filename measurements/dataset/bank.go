// Package dataset generates the synthetic bank that the demo and the benchmarks use.
//
// A bank has two tables: clients, and one year of their transactions. Client ids are sparse, and activity is skewed: the most
// active 1% of the clients make 10% of the transactions. Equal [Bank] values generate equal data.
package dataset

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/source"
)

const (
	// Months is the number of months of transactions.
	Months = 12
	// Steps is the number of times that [Bank.Generate] reports progress.
	Steps = Months + 1
	// Terminals is the number of distinct values of transactions.terminal, which start at 0.
	Terminals = 200_000

	// maxConcurrentInserts bounds ClickHouse's memory: each insert buffers up to 10 million rows.
	maxConcurrentInserts = 4
	// largePartSettings makes an insert write parts of the size that merges would eventually produce.
	largePartSettings = "settings min_insert_block_size_rows = 10000000, min_insert_block_size_bytes = 0, max_insert_threads = 1"
)

// Regions are the values of clients.region, the most frequent first.
var Regions = []string{"Moscow", "Saint Petersburg", "Novosibirsk", "Yekaterinburg", "Kazan", "Samara", "Omsk", "Ufa", "Perm", "Tver"}

// Codes are the values of transactions.mcc, the merchant category code, the most frequent first.
var Codes = []int{
	5411, 5814, 5499, 5812, 5541, 4111, 5912, 4121, 5311, 5651, 4814, 5999, 5921, 5331, 5732, 7832, 5977, 5200, 5942, 7230,
	4900, 8011, 5661, 5941, 7997, 5995, 5813, 4511, 7011, 5712, 5945, 5992, 7538, 8021, 4722, 5944, 7922, 8299, 7512, 6300,
}

// IDType is the type of the column client_id.
type IDType int

// The types of client ids.
const (
	IntegerIDs IDType = iota
	TextIDs
	UUIDs
)

// String returns the ClickHouse type.
func (t IDType) String() string {
	return [...]string{IntegerIDs: "UInt64", TextIDs: "String", UUIDs: "UUID"}[t]
}

// Bank holds the parameters of a dataset.
type Bank struct {
	// Database receives the tables clients and transactions, which replace any of those names.
	Database string
	// Clients and Transactions are the tables' row counts.
	Clients, Transactions int
	// LastMonth is any day in the last month of transactions.
	LastMonth time.Time
	IDType    IDType
	// IsSortedByTime sorts transactions by time, in daily partitions. By default they are sorted by client, in monthly partitions.
	IsSortedByTime bool
}

// MonthStart returns the first day of a month of the bank's year, counted from 0.
func (b Bank) MonthStart(month int) time.Time {
	return time.Date(b.LastMonth.Year(), b.LastMonth.Month()-time.Month(Months-1-month), 1, 0, 0, 0, 0, time.UTC)
}

// FormatID returns a ClickHouse expression for the id of a client, given one for the client's index from 0.
func (b Bank) FormatID(index string) string {
	// Multiplication by an odd number permutes the 40-bit integers.
	id := fmt.Sprintf("bitAnd((toUInt64(%s) + 1) * 2654435761, 0xffffffffff)", index)
	switch b.IDType {
	case TextIDs:
		return "concat('c-', leftPad(lower(hex(" + id + ")), 10, '0'))"
	case UUIDs:
		return "reinterpretAsUUID(murmurHash3_128(" + id + "))"
	default:
		return id
	}
}

// Generate creates the tables and registers them as the sources clients and transactions.
func (b Bank) Generate(ctx context.Context, store *clickhouse.Store, onStep func()) error {
	if err := b.CreateTables(ctx, store, onStep); err != nil {
		return err
	}
	return b.Register(ctx, store)
}

// CreateTables creates and fills the tables. It calls onStep [Steps] times, never concurrently.
func (b Bank) CreateTables(ctx context.Context, store *clickhouse.Store, onStep func()) error {
	database, layout := clickhouse.Quote(b.Database), "partition by toYYYYMM(ts) order by (client_id, ts)"
	if b.IsSortedByTime {
		layout = "partition by toDate(ts) order by ts"
	}
	for _, statement := range []string{
		"create database if not exists " + database,
		fmt.Sprintf(`create or replace table %s.clients (client_id %s, region LowCardinality(String), age UInt8,
			segment LowCardinality(String), phone String, email String) engine = MergeTree order by client_id`, database, b.IDType),
		fmt.Sprintf(`create or replace table %s.transactions (client_id %s, ts DateTime, amount Decimal(18, 2), mcc UInt16,
			terminal UInt32) engine = MergeTree %s`, database, b.IDType, layout),
	} {
		if err := store.Exec(ctx, statement, nil); err != nil {
			return err
		}
	}

	inserts := []string{fmt.Sprintf("insert into %s.clients select %s from numbers(%d) %s",
		database, b.FormatClientColumns("number"), b.Clients, largePartSettings)}
	for month := range Months {
		firstRow, endRow := b.Transactions*month/Months, b.Transactions*(month+1)/Months
		inserts = append(inserts, b.formatInsert(b.MonthStart(month), b.MonthStart(month+1), firstRow, endRow-firstRow))
	}
	var stepMu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.NumCPU(), maxConcurrentInserts))
	for _, insert := range inserts {
		group.Go(func() error {
			err := store.Exec(ctx, insert, nil)
			stepMu.Lock()
			defer stepMu.Unlock()
			onStep()
			return err
		})
	}
	return group.Wait()
}

// FormatClientColumns returns the select list of a row of clients, given an expression for the client's index.
// The column number seeds the attributes.
func (b Bank) FormatClientColumns(index string) string {
	return fmt.Sprintf(`%s, ['%s'][1 + toUInt8(%s * %d)], 18 + toUInt8(%s * 60),
		['mass', 'affluent', 'private'][1 + toUInt8(pow(%s, 6) * 3)], concat('+79', toString(100000000 + %[7]s)),
		concat('client', toString(%[7]s), '@example.com')`,
		b.FormatID(index), strings.Join(Regions, "', '"), formatSkewed(1), len(Regions), formatUniform(2), formatUniform(3), index)
}

// ListSources returns the specifications of the sources transactions and clients.
func (b Bank) ListSources() []source.Spec {
	return []source.Spec{
		{Name: "clients", Database: b.Database, Table: "clients", Client: "client_id"},
		{Name: "transactions", Database: b.Database, Table: "transactions", Client: "client_id", Time: "ts"},
	}
}

// Register registers the tables as sources.
func (b Bank) Register(ctx context.Context, store *clickhouse.Store) error {
	for _, spec := range b.ListSources() {
		if err := source.Register(ctx, store, store.PG, spec); err != nil {
			return err
		}
	}
	return nil
}

// AppendTransactions inserts rowCount transactions into the last partition. firstRow is the number of the first, which seeds their values.
func (b Bank) AppendTransactions(ctx context.Context, store *clickhouse.Store, firstRow, rowCount int) error {
	start, end := b.MonthStart(Months-1), b.MonthStart(Months)
	if b.IsSortedByTime {
		start = end.AddDate(0, 0, -1)
	}
	return store.Exec(ctx, b.formatInsert(start, end, firstRow, rowCount), nil)
}

// formatInsert returns an insert of transactions with times in [start, end).
// Amounts are log-uniform from 50 to 20,000, and 2% of them are refunds.
func (b Bank) formatInsert(start, end time.Time, firstRow, rowCount int) string {
	timeFraction := formatUniform(5)
	if b.IsSortedByTime {
		// Rows that arrive in order need no sort.
		timeFraction = fmt.Sprintf("(number - %d) / %d", firstRow, rowCount)
	}
	return fmt.Sprintf(`insert into %s.transactions select %s, %d + toUInt32(%s * %d),
		toDecimal64(50 * exp(log(400) * %s), 2) * if(%s < 0.02, -1, 1), %s[1 + toUInt8(%s * %d)], toUInt32(%s * %d)
		from numbers(%d, %d) %s`,
		clickhouse.Quote(b.Database), b.FormatID(fmt.Sprintf("%s * %d", formatSkewed(4), b.Clients)),
		start.Unix(), timeFraction, end.Unix()-start.Unix(), formatUniform(6), formatUniform(7),
		strings.ReplaceAll(fmt.Sprint(Codes), " ", ","), formatSkewed(8), len(Codes), formatUniform(9), Terminals,
		firstRow, rowCount, largePartSettings)
}

// formatUniform returns an expression for a pseudorandom number in [0, 1) that depends only on the column number and on stream.
func formatUniform(stream int) string {
	return fmt.Sprintf("(bitShiftRight(intHash64(number * 16 + %d), 11) / pow(2, 53))", stream)
}

// formatSkewed returns the square of [formatUniform]. A product is several times faster than pow.
func formatSkewed(stream int) string {
	return fmt.Sprintf("(%s * %[1]s)", formatUniform(stream))
}
