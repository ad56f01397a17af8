package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// ReadSecret returns the value of an environment variable that must be set.
func ReadSecret(variable string) (string, error) {
	if value := os.Getenv(variable); value != "" {
		return value, nil
	}
	return "", fmt.Errorf("the environment variable %s is not set", variable)
}

// S3 is a client of an S3 server.
type S3 struct {
	client *minio.Client
	// Close closes its idle connections.
	Close func()
}

// Open returns a client, which connects on first use.
func (o S3Options) Open() (*S3, error) {
	endpoint, err := url.Parse(cmp.Or(o.Endpoint, "https://s3.amazonaws.com"))
	if err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("the S3 endpoint is not of the form https://host:port")
	}
	provider, err := o.newProvider()
	if err != nil {
		return nil, err
	}
	transport, err := minio.DefaultTransport(endpoint.Scheme == "https")
	if err != nil {
		return nil, err
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds:  credentials.New(provider),
		Secure: endpoint.Scheme == "https", Region: o.Region, Transport: transport, MaxRetries: 3,
	})
	return &S3{client, transport.CloseIdleConnections}, err
}

// Bucket is an [ObjectStore] in S3.
type Bucket struct {
	client       *minio.Client
	name, prefix string
}

// OpenBucket returns the Bucket for an address such as s3://bucket/prefix.
func (s *S3) OpenBucket(address string) (*Bucket, error) {
	rest, isS3 := strings.CutPrefix(address, "s3://")
	name, prefix, _ := strings.Cut(rest, "/")
	if !isS3 || name == "" {
		return nil, fmt.Errorf("%q is not of the form s3://bucket/path", address)
	}
	return &Bucket{s.client, name, prefix}, nil
}

// Put implements [ObjectStore]. It spools to a temporary file, so that each part of the upload can be retried.
func (b *Bucket) Put(ctx context.Context, name string, write func(io.Writer) error) error {
	file, err := Spool(write)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		// A bucket with Object Lock requires a checksum, and Content-MD5 is the one that every S3 server verifies.
		_, err = b.client.PutObject(ctx, b.name, path.Join(b.prefix, name), file, info.Size(), minio.PutObjectOptions{SendContentMd5: true})
	}
	return b.wrapError(name, err)
}

// Get copies a file to w. If there is none, the error is [os.ErrNotExist].
func (b *Bucket) Get(ctx context.Context, name string, w io.Writer) error {
	object, err := b.client.GetObject(ctx, b.name, path.Join(b.prefix, name), minio.GetObjectOptions{})
	if err != nil {
		return b.wrapError(name, err)
	}
	defer object.Close()
	if _, err = io.Copy(w, object); minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		err = os.ErrNotExist
	}
	return b.wrapError(name, err)
}

func (b *Bucket) wrapError(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("s3://%s: %w", path.Join(b.name, b.prefix, name), err)
}

// Spool returns a temporary file that contains the output of write, positioned at its start. The file is unlinked, so
// nothing remains if the process is killed.
func Spool(write func(io.Writer) error) (*os.File, error) {
	file, err := os.CreateTemp("", "muster-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		err = write(file)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
