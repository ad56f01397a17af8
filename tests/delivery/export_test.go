package delivery_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/export"
	"github.com/muster-engine/muster/tests/testenv"
)

type exportManifest struct {
	export.File

	Format  export.Format
	Version *int
}

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func TestExport_RoundTripsThroughListPut(t *testing.T) {
	c, dir := newFixture(t), t.TempDir()
	for i, ids := range [][]string{edgeCaseIDs, makeIDRange(1, 33), {}} {
		rule := c.createRule(ids)
		for _, extension := range []string{"csv", "csv.gz", "parquet"} {
			list := fmt.Sprint(i, ".", extension)
			path := filepath.Join(dir, list)
			c.runForStdout("export", rule, path)
			manifest := decodeJSON[exportManifest](t, readFile(t, path+".manifest.json"))
			assert.EqualValues(t, extension, manifest.Format)
			assert.Equal(t, ids, readVerifiedIDs(t, readFile(t, path), manifest.Format, manifest.File))
			c.runForStdout("list", "put", list, path)
			assert.Equal(t, ids, c.ListMembers(`{"list": "`+list+`"}`), list)
		}
	}
	assert.Subset(t, strings.Split(string(readFile(t, filepath.Join(dir, "0.csv"))), "\n"), []string{"client_id", "'=1+1", "+7", "'@a", "'-x", "-1"})
}

func TestExport_S3ManifestNamesPinnedVersion(t *testing.T) {
	c := newFixture(t)
	s3, bucket := testenv.NewS3Bucket(t)
	c.publish("vip", makeIDRange(1, 5))
	c.publish("vip", makeIDRange(2, 9))
	c.runForStdout("export", `{"audience": "vip", "version": 1}`, "s3://"+bucket+"/a/vip.csv",
		"--endpoint", s3.EndpointURL().String(), "--access-key-env", testenv.S3AccessKeyEnv, "--secret-key-env", testenv.S3SecretKeyEnv)
	text, textErr := downloadObject(s3, bucket, "a/vip.csv.manifest.json")
	content, contentErr := downloadObject(s3, bucket, "a/vip.csv")
	require.NoError(t, errors.Join(textErr, contentErr))
	manifest := decodeJSON[exportManifest](t, text)
	assert.Equal(t, new(1), manifest.Version)
	assert.Equal(t, makeIDRange(1, 5), readVerifiedIDs(t, content, export.CSV, manifest.File))

	assert.Contains(t, c.RunMusterExpectingError("export", `{"audience": "vip"}`, "s3://"+bucket+"/b.csv",
		"--endpoint", s3.EndpointURL().String(), "--access-key-env", "FIXTURE_UNSET"), "FIXTURE_UNSET is not set")
}

func TestExport_Columns(t *testing.T) {
	c := newFixture(t)
	c.CreateSource("people", "", `(id Int64, name Nullable(String), balance Decimal(9, 2), born Date, seen DateTime64(3, 'UTC'), vip Bool,
		score Float32, big UInt64, wide Decimal(18, 4), tags Map(String, String)) engine = MergeTree order by id`)
	c.Insert("people", `(1, '=cmd|x', -1.5, '1990-02-03', '2030-01-02 03:04:05.678', true, 0.1, 18446744073709551615, 99999999999999.9999, {'a': 'x,y'}),
		(2, null, 7, '2000-01-01', '2030-06-01 00:00:00', false, -2, 0, 0, {}), (9, 'not a member', 0, '2000-01-01', 0, false, 0, 0, 0, {})`)
	c.ExecSQL("update audience.settings set time_zone = 'Europe/Berlin'")
	rule := c.createRule(makeIDRange(1, 3))
	flags := []string{"--source", "people", "--columns", "name,id,balance,born,seen,vip,score,big,wide,tags.a"}
	assert.ElementsMatch(t, []string{
		"client_id,name,balance,born,seen,vip,score,big,wide,tags.a",
		`1,"'=cmd|x",-1.5,1990-02-03,2030-01-02 04:04:05.678,true,0.1,18446744073709551615,99999999999999.9999,"x,y"`,
		"2,,7,2000-01-01,2030-06-01 02:00:00.000,false,-2,0,0,",
		"3,,,,,,,,,",
	}, strings.Split(strings.TrimSpace(c.runForStdout(append([]string{"export", rule, "-"}, flags...)...)), "\n"))

	// ClickHouse is the independent reader.
	content := c.runForStdout(append([]string{"export", rule, "-", "--format", "parquet"}, flags...)...)
	rows, err := c.SelectStrings(t.Context(), fmt.Sprintf(`select formatRowNoNewline('TSV', *) from
		(select * from format(Parquet, unhex('%x')) order by client_id)`, content), nil)
	require.NoError(t, err)
	assert.Equal(t, []string{
		"1\t=cmd|x\t-1.5\t1990-02-03\t2030-01-02 03:04:05.678000\ttrue\t0.1\t18446744073709551615\t99999999999999.9999\tx,y",
		"2\t\\N\t7\t2000-01-01\t2030-06-01 00:00:00.000000\tfalse\t-2\t0\t0\t\\N",
		"3" + strings.Repeat("\t\\N", 9),
	}, rows)

	assert.Contains(t, c.RunMusterExpectingError("export", rule, "-", "--columns", "name"), "either a source and its columns")
	assert.Contains(t, c.RunMusterExpectingError("export", rule, "-", "--for", "meta"), "muster source contacts")
	assert.Contains(t, c.RunMusterExpectingError("export", rule, "out.xlsx"), "cannot write .xlsx")
}

func TestExport_HashedContacts(t *testing.T) {
	c := newFixture(t)
	c.CreateSource("people", "", "(id UInt8, phone Nullable(String), email String) engine = MergeTree order by id")
	c.Insert("people", `(1, '(650)555-1212', ' John_Smith@gmail.com'), (1, '(650)555-1212', ' John_Smith@gmail.com'),
		(2, null, 'a.b+c@gmail.com'), (3, 'n/a', ''), (4, '(800)555-0100', 'other@example.com')`)
	c.runForStdout("source", "contacts", "people", "--phone", "phone", "--email", "email", "--country", "US")
	rule := c.createRule(makeIDRange(1, 3))
	hash := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	const publishedByMeta = "62a14e44f765419d10fea99367361a727c12365e2520f32218d505ed9aa0f62f,e323ec626319ca94ee8bff2e4c87cf613be6ea19919ed1364124e16807ab3176"
	forMeta := []string{"email,phone", publishedByMeta, hash("a.b+c@gmail.com") + ","}
	assert.ElementsMatch(t, forMeta, strings.Fields(c.runForStdout("export", rule, "-", "--for", "meta")))
	assert.ElementsMatch(t, []string{"Email,Phone", hash("john_smith@gmail.com") + "," + hash("+16505551212"), hash("ab@gmail.com") + ","},
		strings.Fields(c.runForStdout("export", rule, "-", "--for", "google")))

	dir := t.TempDir()
	c.publish("vip", makeIDRange(1, 4))
	c.runForStdout("destination", "add", "out", dir, "--for", "meta", "--audience", "vip")
	c.waitUntilDelivered()
	c.publish("vip", makeIDRange(1, 3))
	c.waitUntilDelivered()
	assert.ElementsMatch(t, forMeta, strings.Fields(string(readFile(t, filepath.Join(dir, "vip", "0000000002", "entered.csv")))))
}

func TestDirectory_PutIsAtomic(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out.csv")
	require.NoError(t, os.WriteFile(path, []byte("old"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".out.csv.partial-KILLED"), nil, 0o600))
	put := func(outcome error) error {
		return export.Directory(dir).Put(t.Context(), "out.csv", func(w io.Writer) error {
			_, err := w.Write(bytes.Repeat([]byte("new"), 1<<20))
			assert.Equal(t, "old", string(readFile(t, path)))
			return errors.Join(err, outcome)
		})
	}
	require.ErrorIs(t, put(context.Canceled), context.Canceled)
	require.NoError(t, put(nil))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 1)
	info, err := entries[0].Info()
	require.NoError(t, err)
	assert.Equal(t, []any{int64(3 << 20), os.FileMode(0o600)}, []any{info.Size(), info.Mode()})
}

func TestExport_DenseAndSparseSets(t *testing.T) {
	c := newFixtureWithoutRunner(t)
	const total, hole, text = 1_700_000, 600_000, 1_100_000
	c.ExecClickHouse("insert into %s select number, if(number = %d, 'text', toString(number * number + 1)) from numbers(%d) where number != %d",
		c.Table("client"), text, total, hole)
	for _, step := range []int{2, 25, 100, 50_000} {
		clients, expected := roaring.New(), []byte{}
		for number := 0; number < total; number += step {
			if clients.AddInt(number); number == text {
				expected = append(expected, "text\n"...)
			} else if number != hole {
				expected = fmt.Appendln(expected, number*number+1)
			}
		}
		var actual []byte
		err := client.ForEachID(t.Context(), c.Store, clients, func(id []byte) error {
			actual = append(append(actual, id...), '\n')
			return nil
		})
		require.Equal(t, &client.IncompleteDictionaryError{MissingCount: 1}, err)
		assert.True(t, bytes.Equal(expected, actual), "every %d", step)
	}
}
