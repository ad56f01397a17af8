package delivery

import (
	"context"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/export"
)

// s3Sink writes each delivery as objects under address/AUDIENCE, where address is s3://bucket/prefix.
type s3Sink struct {
	address string
	options export.S3Options
}

// Send implements [Sink].
func (s s3Sink) Send(ctx context.Context, payload *Payload, progress *Progress) error {
	_, err := s.uploadFiles(ctx, payload, progress)
	return err
}

func (s s3Sink) uploadFiles(ctx context.Context, payload *Payload, progress *Progress) (*Manifest, error) {
	s3, err := s.options.Open()
	if err != nil {
		return nil, err
	}
	defer s3.Close()
	address := strings.TrimRight(s.address, "/") + "/" + escapePathSegment(payload.Header.Audience)
	bucket, err := s3.OpenBucket(address)
	if err != nil {
		return nil, err
	}
	return putFiles(ctx, bucket, address, payload, progress)
}
