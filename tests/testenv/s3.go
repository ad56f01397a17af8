package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
)

// The variables that hold the credentials of the S3 server once it has started.
const (
	S3AccessKeyEnv = "MUSTER_TEST_S3_ACCESS_KEY"
	S3SecretKeyEnv = "MUSTER_TEST_S3_SECRET_KEY"
)

// NewS3Bucket returns a client of a MinIO server, and the name of a new bucket on it.
func NewS3Bucket(t testing.TB) (_ *minio.Client, bucket string) {
	t.Helper()
	client, bucket := getS3Client(t), strings.ReplaceAll(newDatabaseName(), "_", "-")
	require.NoError(t, client.MakeBucket(t.Context(), bucket, minio.MakeBucketOptions{}))
	return client, bucket
}

var getS3Client = startOnce(func() (*minio.Client, error) {
	address, err := FindFreeAddress()
	accessKey, secretKey := rand.Text()[:16], rand.Text()
	if err := errors.Join(err, os.Setenv(S3AccessKeyEnv, accessKey), os.Setenv(S3SecretKeyEnv, secretKey)); err != nil {
		return nil, err
	}
	server := exec.Command("minio", "server", "--quiet", "--address", address, "--certs-dir", filepath.Join(tempDirectory, "certs"), filepath.Join(tempDirectory, "s3"))
	server.Env = append(os.Environ(), "MINIO_ROOT_USER="+accessKey, "MINIO_ROOT_PASSWORD="+secretKey, "MINIO_BROWSER=off", "MINIO_UPDATE=off")
	if err := server.Start(); err != nil {
		return nil, fmt.Errorf("start MinIO, which make test installs: %w", err)
	}
	atExit(func() error {
		defer func() { _ = server.Wait() }() // it reports the kill
		return server.Process.Kill()
	})

	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), MaxRetries: 1})
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(Timeout); ; time.Sleep(50 * time.Millisecond) {
		if _, err := client.ListBuckets(context.Background()); err == nil || time.Now().After(deadline) {
			return client, err
		}
	}
})
