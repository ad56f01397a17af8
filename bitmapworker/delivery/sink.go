package delivery

import (
	"context"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/bitmapworker/export"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
)

// Sink sends deliveries to one destination. Each kind of destination has an implementation in a file sink_KIND.go.
type Sink interface {
	// Send returns nil only after the destination has acknowledged the whole payload. It keeps progress up to date
	// even if it fails, because the next attempt is computed from that.
	Send(ctx context.Context, payload *Payload, progress *Progress) error
}

// newSink returns the Sink for a row of audience.destination. It opens no connection.
func newSink(kind, target string, options Options) (Sink, error) {
	switch kind {
	case "folder":
		return directorySink{target}, nil
	case "s3":
		return s3Sink{target, options.S3Options}, nil
	case "kafka":
		return kafkaSink{target, options}, nil
	case "webhook":
		return webhookSink{target, options.Options}, nil
	}
	return nil, fmt.Errorf("this runner does not support destinations of kind %q", kind)
}

// Payload is the content of a delivery. A [Sink] must not modify it.
type Payload struct {
	// Store resolves client numbers to ids and rows.
	Store  *clickhouse.Store
	Header webhook.Header
	// Entered and Exited are the client numbers to add and to remove. If Header.Full is set, Entered has every member.
	Entered, Exited *roaring.Bitmap
	// ErasedCount is the number of clients in Exited that no longer have an id. It shifts the boundaries of batches.
	ErasedCount uint64

	// Format, Selection and Suppressed apply to files, as in [export.Export].
	Format     export.Format
	Selection  *export.Selection
	Suppressed *roaring.Bitmap
}

// Progress is the state of a delivery that Postgres stores after an attempt.
type Progress struct {
	// MayHaveArrived is set once the destination may have applied any part of the payload.
	MayHaveArrived bool
	// BatchesSent counts the webhook batches acknowledged so far, including those of earlier attempts at the same payload.
	BatchesSent int
	// ContentDigest is the rowDigest of the Selection that was last written, or empty if that is unknown.
	ContentDigest string
}

// forEachChange calls send with each id of Exited and then of Entered. Exits come first because they are more urgent.
func (p *Payload) forEachChange(ctx context.Context, send func(id []byte, entered bool) error) error {
	err := dictionary.ForEachID(ctx, p.Store, p.Exited, func(id []byte) error { return send(id, false) })
	if missing, areErased := errors.AsType[*dictionary.ErasedIDsError](err); areErased && missing.Clients != p.ErasedCount {
		return errors.New("clients were erased during the delivery")
	} else if err != nil && !areErased {
		return err
	}
	return dictionary.ForEachID(ctx, p.Store, p.Entered, func(id []byte) error { return send(id, true) })
}
