package kafkarelay

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/delivery"
	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/bitmapworker/export"
)

var errBadMessage = errors.New("the message cannot be delivered")

// isUndeliverable reports whether err means that the message itself is invalid. An error response from the endpoint
// does not count, because skipping the message would lose its exits.
func isUndeliverable(err error) bool {
	return errors.Is(err, errBadMessage) || errors.Is(err, export.ErrMalformed) || errors.Is(err, client.ErrBinaryID)
}

// getAudience returns the audience of the manifest in record, or the record's key if it is no manifest.
func getAudience(record *kgo.Record) string {
	var header webhook.Header
	if err := json.Unmarshal(record.Value, &header); err != nil {
		return string(record.Key)
	}
	return header.Audience
}

// forwardMessage posts the files that a manifest references. It skips the first *batchesSent batches, and updates that
// count.
func (r *relay) forwardMessage(ctx context.Context, message []byte, batchesSent *int) error {
	var manifest delivery.Manifest
	if err := json.Unmarshal(message, &manifest); err != nil || manifest.Key == "" || manifest.Audience == "" || manifest.Exited == nil {
		return fmt.Errorf("%w: it is not the manifest of a delivery", errBadMessage)
	}
	// Both files are checked before anything is posted.
	exited, err := r.downloadFile(ctx, manifest.Location, *manifest.Exited)
	if err != nil {
		return err
	}
	defer exited.Close()
	entered, err := r.downloadFile(ctx, manifest.Location, manifest.Entered)
	if err != nil {
		return err
	}
	defer entered.Close()

	sender := r.endpoint.NewSender(manifest.Header, *batchesSent)
	defer func() { *batchesSent = sender.Sent }()
	for _, file := range []*os.File{exited, entered} {
		err := export.ReadIDs(file, manifest.Format, func(id []byte) error { return sender.Add(ctx, id, file == entered) })
		if err != nil {
			return err
		}
	}
	return sender.Finish(ctx)
}

func (r *relay) downloadFile(ctx context.Context, location string, file export.File) (*os.File, error) {
	bucket, err := r.s3.OpenBucket(location)
	if err != nil || file.Name == "" || strings.Contains(file.Name, "/") {
		return nil, fmt.Errorf("%w: it names no file in S3", errBadMessage)
	}
	return export.Spool(func(w io.Writer) error {
		digest := sha256.New()
		switch err := bucket.Get(ctx, file.Name, io.MultiWriter(w, digest)); {
		case errors.Is(err, os.ErrNotExist):
			return fmt.Errorf("%w: %w", errBadMessage, err)
		case err == nil && hex.EncodeToString(digest.Sum(nil)) != file.SHA256:
			return fmt.Errorf("%w: %s/%s does not match its checksum", errBadMessage, location, file.Name)
		default:
			return err
		}
	})
}
