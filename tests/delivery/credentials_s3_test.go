package delivery_test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-engine/muster/bitmapworker/export"
	"github.com/muster-engine/muster/tests/testenv"
)

// putObject uploads content as memberSet.csv.
func putObject(t *testing.T, options export.S3Options, bucketName string, content []byte) error {
	t.Helper()
	client, err := options.Open()
	if err != nil {
		return err
	}
	defer client.Close()
	bucket, err := client.OpenBucket("s3://" + bucketName)
	require.NoError(t, err)
	return bucket.Put(t.Context(), "members.csv", func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// startAWSMock serves S3, the instance metadata service, a container's credentials and STS on one loopback address.
// Each credential service issues its own access key. The headers of each upload go to the returned channel.
func startAWSMock(t *testing.T) (url string, uploads <-chan http.Header) {
	headers := make(chan http.Header, 1)
	expiration := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	writeJSONKeys := func(w http.ResponseWriter, key string) {
		fmt.Fprintf(w, `{"Code": "Success", "AccessKeyId": %q, "SecretAccessKey": "secret", "Token": "%[1]s-token", "Expiration": %q}`, key, expiration)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /bucket/members.csv", func(_ http.ResponseWriter, r *http.Request) { headers <- r.Header })
	mux.HandleFunc("PUT /latest/api/token", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "session") })
	mux.HandleFunc("GET /latest/meta-data/iam/security-credentials/{$}", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "runner") })
	mux.HandleFunc("GET /latest/meta-data/iam/security-credentials/runner", func(w http.ResponseWriter, _ *http.Request) { writeJSONKeys(w, "instance") })
	mux.HandleFunc("GET /container", func(w http.ResponseWriter, _ *http.Request) { writeJSONKeys(w, "container") })
	mux.HandleFunc("POST /{$}", func(w http.ResponseWriter, r *http.Request) {
		action, key := r.FormValue("Action"), "web-identity"
		assert.Equal(t, "arn:aws:iam::1:role/crm", r.FormValue("RoleArn"))
		if action == "AssumeRole" {
			key = "assumed"
			assert.Equal(t, "partner", r.FormValue("ExternalId"))
			assert.Contains(t, r.Header.Get("Authorization"), "Credential=instance/")
		} else {
			assert.Equal(t, "pod-token", r.FormValue("WebIdentityToken"))
		}
		fmt.Fprintf(w, `<%[1]sResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><%[1]sResult><Credentials>
			<AccessKeyId>%[2]s</AccessKeyId><SecretAccessKey>secret</SecretAccessKey><SessionToken>%[2]s-token</SessionToken>
			<Expiration>%[3]s</Expiration></Credentials></%[1]sResult></%[1]sResponse>`, action, key, expiration)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL, headers
}

func writeTempFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// isolateAWSEnvironment hides the machine's own AWS configuration, which could direct a provider to another address.
func isolateAWSEnvironment(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_CONFIG_FILE", writeTempFile(t, ""))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", writeTempFile(t,
		"[crm]\naws_access_key_id = profile\naws_secret_access_key = secret\naws_session_token = profile-token\n[empty]\n"))
}

func TestS3Credentials_SignUploads(t *testing.T) {
	isolateAWSEnvironment(t)
	url, uploads := startAWSMock(t)
	for _, test := range []struct {
		accessKey   string
		options     export.S3Options
		environment map[string]string
	}{
		{"static", export.S3Options{}, map[string]string{
			"AWS_ACCESS_KEY_ID": "static", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_SESSION_TOKEN": "static-token",
		}},
		{"profile", export.S3Options{Credentials: "profile", Profile: "crm"}, nil},
		{"instance", export.S3Options{Credentials: "iam", IAMEndpoint: url}, nil},
		{"container", export.S3Options{Credentials: "iam", IAMEndpoint: url + "/container"}, map[string]string{
			"AWS_CONTAINER_CREDENTIALS_FULL_URI": url + "/container",
		}},
		{"web-identity", export.S3Options{Credentials: "iam", IAMEndpoint: url}, map[string]string{
			"AWS_WEB_IDENTITY_TOKEN_FILE": writeTempFile(t, "pod-token"), "AWS_ROLE_ARN": "arn:aws:iam::1:role/crm",
		}},
		{"assumed", export.S3Options{Credentials: "iam", IAMEndpoint: url, RoleARN: "arn:aws:iam::1:role/crm", ExternalID: "partner", STSEndpoint: url}, nil},
	} {
		t.Run(test.accessKey, func(t *testing.T) {
			for name, value := range test.environment {
				t.Setenv(name, value)
			}
			test.options.Endpoint, test.options.Region = url, "eu-west-1"
			content := []byte("client_id\n1\n")
			require.NoError(t, putObject(t, test.options, "bucket", content))

			header, checksum := <-uploads, md5.Sum(content)
			assert.Contains(t, header.Get("Authorization"), "Credential="+test.accessKey+"/")
			assert.Equal(t, test.accessKey+"-token", header.Get("X-Amz-Security-Token"))
			assert.Equal(t, base64.StdEncoding.EncodeToString(checksum[:]), header.Get("Content-Md5"))
		})
	}
}

func TestS3Credentials_NeverFallBack(t *testing.T) {
	isolateAWSEnvironment(t)
	url, uploads := startAWSMock(t)
	for expected, options := range map[string]export.S3Options{
		"AWS_ACCESS_KEY_ID is not set":          {},
		"the AWS profile: it has no access key": {Credentials: "profile", Profile: "empty"},
		`"profile" requires credentials`:        {Profile: "crm"},
		`"iam_endpoint" requires credentials`:   {IAMEndpoint: url},
		`require the option "role_arn"`:         {STSEndpoint: url},
		`provider of S3 credentials "vault"`:    {Credentials: "vault"},
	} {
		options.Endpoint, options.Region = url, "eu-west-1"
		assert.ErrorContains(t, putObject(t, options, "bucket", nil), expected)
	}
	assert.Empty(t, uploads)
}

func TestS3Upload_ObjectLockBucket(t *testing.T) {
	t.Parallel()
	client, bucket := testenv.NewS3Bucket(t)
	bucket += "-locked"
	require.NoError(t, client.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{ObjectLocking: true}))
	require.NoError(t, client.SetObjectLockConfig(t.Context(), bucket, new(minio.Governance), new(uint(1)), new(minio.Days)))
	options := export.S3Options{Endpoint: client.EndpointURL().String(), AccessKeyEnv: testenv.S3AccessKeyEnv, SecretKeyEnv: testenv.S3SecretKeyEnv}

	// The larger object is uploaded in parts.
	for _, size := range []int{10, 17 << 20} {
		require.NoError(t, putObject(t, options, bucket, bytes.Repeat([]byte{'1'}, size)))
		object, err := client.StatObject(t.Context(), bucket, "members.csv", minio.StatObjectOptions{})
		require.NoError(t, err)
		assert.EqualValues(t, size, object.Size)
		assert.Equal(t, "GOVERNANCE", object.Metadata.Get("X-Amz-Object-Lock-Mode"))
	}
}
