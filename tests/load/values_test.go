package load_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/ingest/fileload"
	"github.com/muster-engine/muster/tests/testenv"
)

func TestLoad_RoundTripsAllTypes(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, "id,at,amount,fine,tiny,born,day,vip,code,\"odd `name`, {x:String} ? \\\"\n"+
		"18446744073709551615,2024-03-01 10:00:00.25,-9999999999999999.99,-12345678901234567890.123456789012345678,1e-30,1901-02-03,2024-02-29,true,007,é\n"+
		",,0.1,1.5,,,2105-12-31,FALSE,7,\n")
	assert.Equal(t, []string{
		"id Nullable(UInt64)", "at Nullable(DateTime64(3, 'UTC'))", "amount Decimal(18, 2)", "fine Decimal(38, 18)", "tiny Nullable(Float64)",
		"born Nullable(Date32)", "day Date", "vip Bool", "code String", "odd `name`, {x:String} ? \\ Nullable(String)",
	}, f.readColumnTypes())
	assert.Equal(t, []string{
		"18446744073709551615\t2024-03-01 10:00:00.250\t-9999999999999999.99\t-12345678901234567890.123456789012345678\t1e-30\t1901-02-03\t2024-02-29\ttrue\t007\té",
		"\\N\t\\N\t0.1\t1.5\t\\N\t\\N\t2105-12-31\tfalse\t7\t\\N",
	}, f.readRows())
}

func TestLoad_DefaultsToInstallationTimeZone(t *testing.T) {
	f := newFixture(t)
	_, err := f.store.PG.Exec(t.Context(), "update audience.settings set time_zone = 'America/New_York'")
	require.NoError(t, err)
	f.load(fileload.Create, "id,at\n1,2025-01-31\n")
	f.load(fileload.Append, "id,at\n2,2025-01-31 22:00\n3,2025-02-01T03:00:00Z\n")
	assert.Equal(t, []string{"2025-01-31 05:00:00 202501", "2025-02-01 03:00:00 202501", "2025-02-01 03:00:00 202501"},
		f.queryClickHouse("SELECT toString(at, 'UTC') || ' ' || toString(_partition_value.1) FROM $sales ORDER BY id"))
}

func TestLoad_ManyMonths(t *testing.T) {
	f := newFixture(t)
	content := "id,at\n0,\n"
	for month := range 1300 {
		content += fmt.Sprintf("1,%d-%02d-01 00:00\n", 1920+month/12, month%12+1)
	}
	f.load(fileload.Create, content)
	assert.Equal(t, []string{"1301 1920-01-01 00:00:00 110"},
		f.queryClickHouse("SELECT concatWithSeparator(' ', count(), assumeNotNull(min(at)), uniqExact(_partition_id)) FROM $sales"))
}

func TestLoad_MultipleInserts(t *testing.T) {
	f := newFixture(t)
	f.load(fileload.Create, "id,amount,city\n"+strings.Repeat("1,0.01,Kazan\n2,,\n", 550_000))
	assert.Equal(t, "city LowCardinality(Nullable(String))", f.readColumnTypes()[2])
	assert.Equal(t, []string{"(1100000,5500,550000)"}, f.queryClickHouse("SELECT toString((count(), sum(amount), count(city))) FROM $sales"))
}

func TestLoad_ParquetFromClickHouse(t *testing.T) {
	f := newFixture(t)
	response, err := http.Post(testenv.GetClickHouseHTTP(t), "text/plain", strings.NewReader(`
		SELECT toFloat64(17850 + number) AS id, toDateTime64('2024-03-01 10:00:00.5', 3, 'UTC') AS at, toDecimal64('-0.05', 2) AS amount,
			toDecimal128('-12345678901234567890.5', 1) AS vast, 19.99 AS price, toUInt32(4294967295) AS big, toDate32('1960-01-02') AS born,
			if(number = 0, '12', NULL) AS code, ['a', 'b'] AS tags, toUUID('61f0c404-5cb3-11e7-907b-a6006ad3dba0') AS key
		FROM numbers(2) FORMAT Parquet`))
	require.NoError(t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	f.load(fileload.Create, string(content))
	const same = "\t2024-03-01 10:00:00.500\t-0.05\t-12345678901234567890.5\t19.99\t4294967295\t1960-01-02\t%s\t[\"a\",\"b\"]\t61f0c404-5cb3-11e7-907b-a6006ad3dba0"
	assert.Equal(t, []string{"17850" + fmt.Sprintf(same, "12"), "17851" + fmt.Sprintf(same, `\N`)}, f.readRows())
	assert.Subset(t, f.readColumnTypes(), []string{"id Int64", "price Decimal(18, 2)", "code Nullable(String)"})
}

func TestLoadCommand_EncodingAndDateOrder(t *testing.T) {
	f := newFixture(t)
	run := func(content string, flags ...string) (stdout, stderr string, err error) {
		command := f.newLoadCommand("sales", append([]string{"--client", "id", "--time", "at"}, flags...)...)
		var out, errs bytes.Buffer
		command.Stdin, command.Stdout, command.Stderr = strings.NewReader(content), &out, &errs
		err = command.Run()
		return out.String(), errs.String(), err
	}
	const content = "id;at;city\n1;01/02/2024;\xca\xe0\xe7\xe0\xed\xfc\n"
	_, stderr, err := run(content, "--encoding", "windows-1251")
	require.Error(t, err)
	assert.Contains(t, stderr, "--date-order")

	stdout, stderr, err := run(content, "--encoding", "windows-1251", "--date-order", "dmy")
	require.NoError(t, err, stderr)
	assert.Contains(t, stdout, "loaded 1 row into sales")
	assert.Equal(t, []string{"1\t2024-02-01\tКазань"}, f.readRows())
}
