// Package delivery synchronizes destinations with the audiences that they subscribe to.
//
// For each subscription, Postgres stores two sets: the members that the destination has acknowledged, and the
// unacknowledged clients, whose state an interrupted delivery may have changed. [Handler.Deliver] sends every client
// that differs between the acknowledged set and the latest version, plus every unacknowledged client. The result is
// one net delta however many versions have passed, and it is correct after a crash at any step.
//
// The delta is a [Payload], and a [Sink] sends it to a directory, S3, Kafka or a webhook. Scheduling and retries are
// decided in sql/code/audience/delivery.
package delivery

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"uuid"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/jackc/pgx/v5"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/bitmapworker/export"
	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/publish"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// Handler reads published versions and delivers them.
type Handler struct {
	Store *clickhouse.Store
	Sets  *setstore.Store
	// Publisher evaluates suppression.
	Publisher *publish.Handler
}

func (h Handler) newReader() client.Reader { return client.Reader{Store: h.Store, Sets: h.Sets} }

// Options are a destination's options. audience.destination_option lists those that each kind accepts.
type Options struct {
	Format  export.Format `json:"format,omitempty"`
	For     string        `json:"for,omitempty"`
	Source  string        `json:"source,omitempty"`
	Columns []string      `json:"columns,omitempty"`
	// Files is the S3 prefix to which a Kafka destination uploads the files that its messages reference.
	Files string `json:"files,omitempty"`
	// CompositeKey gives Kafka records keys under which compaction discards no change.
	CompositeKey bool `json:"composite_key,omitempty"`

	export.S3Options
	KafkaOptions
	webhook.Options
}

// deliverySpec is what audience.open_delivery returns.
type deliverySpec struct {
	Kind              string         `json:"kind"`
	Target            string         `json:"target"`
	Options           Options        `json:"options"`
	Latest            client.Version `json:"latest"`
	Version           int            `json:"version"`
	AcknowledgedSet   *uuid.UUID     `json:"held_set"`
	UnacknowledgedSet *uuid.UUID     `json:"doubtful_set"`
	NeedsFull         bool           `json:"needs_full"`

	// ContentDigest is the rowDigest of the selection that the destination has, or empty if that is unknown.
	ContentDigest    string `json:"content_digest"`
	ContentRequested int64  `json:"content_requested"`
	ContentChecked   int64  `json:"content_checked"`
}

// deliveryAttempt is one run of [Handler.Deliver].
type deliveryAttempt struct {
	Handler

	spec     deliverySpec
	payload  Payload
	progress Progress
	// fence holds the first three arguments of each SQL step: the subscription id, process id and attempt number.
	fence []any
	// unacknowledgedSet identifies the clients whose state at the destination is unknown if this attempt is interrupted.
	unacknowledgedSet *uuid.UUID
}

// Receipt is the result of a delivery.
type Receipt struct {
	webhook.Header

	Entered uint64 `json:"entered"`
	Exited  uint64 `json:"exited"`
}

// Deliver is the task that sends one subscription its pending changes.
func (h Handler) Deliver(ctx context.Context, t *task.Task, subscription int) (*Receipt, error) {
	a := &deliveryAttempt{Handler: h, fence: []any{subscription, t.ProcessID, t.Attempt}}
	var spec *deliverySpec
	if err := h.Store.PG.QueryRow(ctx, "select audience.open_delivery($1, $2, $3)", a.fence...).Scan(&spec); err != nil || spec == nil {
		return nil, err
	}
	a.spec, a.progress.ContentDigest = *spec, spec.ContentDigest
	a.payload.Store, a.payload.Format = h.Store, spec.Options.Format

	acknowledgedSet, err := a.deliver(ctx, t)
	if _, needsParents := errors.AsType[*task.WaitError](err); needsParents {
		return nil, err
	} else if errors.Is(err, errSuperseded) {
		return nil, nil
	} else if err != nil {
		return nil, a.recordFailure(ctx, err)
	}
	_, err = h.Store.PG.Exec(ctx, "select audience.end_delivery($1, $2, $3, $4, $5, $6, $7, nullif($8, ''))",
		append(a.fence, a.spec.Latest.Version, a.spec.Latest.Position, acknowledgedSet, a.spec.ContentRequested, a.progress.ContentDigest)...)
	return &Receipt{a.payload.Header, a.payload.Entered.GetCardinality(), a.payload.Exited.GetCardinality()}, err
}

var errSuperseded = errors.New("the subscription was resent, paused or removed meanwhile")

// deliver sends the delta, and returns the id of the set that the destination then has.
func (a *deliveryAttempt) deliver(ctx context.Context, t *task.Task) (acknowledgedSet *uuid.UUID, err error) {
	if a.payload.Suppressed, err = a.Publisher.EvaluateSuppression(ctx, t); err != nil {
		return nil, fmt.Errorf("find who is suppressed: %w", err)
	}
	if acknowledgedSet, err = a.computeDelta(ctx); err != nil {
		return nil, err
	}
	if isCurrent, err := a.isDestinationCurrent(ctx); err != nil || isCurrent {
		return acknowledgedSet, err
	}
	err = a.Store.PG.QueryRow(ctx, "select * from audience.begin_delivery($1, $2, $3, $4, $5)",
		append(a.fence, a.unacknowledgedSet, a.computeFingerprint())...).Scan(&a.payload.Header.Key, &a.payload.Header.Delivery, &a.progress.BatchesSent)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil, errSuperseded
	} else if err != nil {
		return nil, fmt.Errorf("begin the delivery: %w", err)
	}
	sink, err := newSink(a.spec.Kind, a.spec.Target, a.spec.Options)
	if err == nil {
		err = sink.Send(ctx, &a.payload, &a.progress)
	}
	return acknowledgedSet, err
}

// isDestinationCurrent reports whether the destination already has all that this delivery would send.
func (a *deliveryAttempt) isDestinationCurrent(ctx context.Context) (bool, error) {
	switch {
	case a.spec.Version != a.spec.Latest.Version || a.spec.NeedsFull || a.unacknowledgedSet != nil:
		return false, nil
	case a.payload.Selection == nil || a.spec.ContentRequested == a.spec.ContentChecked:
		return true, nil
	case a.spec.ContentDigest == "":
		return false, nil
	}
	entered, digest := a.payload.newEnteredExport()
	if _, err := entered.Write(ctx, a.Store, io.Discard); err != nil {
		return false, fmt.Errorf("compare the rows with those last delivered: %w", err)
	}
	return digest.computeSum(entered.Format) == a.spec.ContentDigest, nil
}

// computeDelta fills a.payload and stores a.unacknowledgedSet. It returns the id of the set that the destination will
// have after a successful delivery: the latest version without the suppressed clients.
func (a *deliveryAttempt) computeDelta(ctx context.Context) (acknowledgedSet *uuid.UUID, err error) {
	loaded, err := a.newReader().LoadSets(ctx, a.spec.Latest.MembersSet, a.spec.AcknowledgedSet, a.spec.UnacknowledgedSet)
	if err != nil {
		return nil, err
	}
	members, acknowledged, unacknowledged := loaded[0], loaded[1], loaded[2]
	if err := a.Store.PG.QueryRow(ctx, "select audience.compile_destination_selection($1)", a.spec.Options).Scan(&a.payload.Selection); err != nil {
		return nil, err
	}

	deliverable := roaring.AndNot(members, a.payload.Suppressed)
	acknowledgedSet = a.spec.Latest.MembersSet
	if members.Intersects(a.payload.Suppressed) {
		if acknowledgedSet, err = a.storeSet(ctx, deliverable, acknowledged, a.spec.AcknowledgedSet); err != nil {
			return nil, err
		}
	}
	changed := roaring.Xor(acknowledged, deliverable)
	changed.Or(unacknowledged)
	a.payload.Entered, a.payload.Exited = roaring.And(changed, deliverable), roaring.AndNot(changed, deliverable)
	a.payload.Header = webhook.Header{
		Audience: a.spec.Latest.Audience, Version: a.spec.Latest.Version, Size: int64(deliverable.GetCardinality()),
		// A selection is always sent in full, because a delta cannot retract a value that has changed since it was sent.
		Full: a.spec.NeedsFull || a.payload.Selection != nil,
	}
	if a.payload.Header.Full {
		a.payload.Entered = deliverable
	}
	if a.payload.Selection != nil {
		a.payload.Exited = roaring.New()
	}
	if a.payload.ErasedCount, err = dictionary.CountErased(ctx, a.Store, a.payload.Exited); err != nil {
		return nil, err
	}
	if !changed.IsEmpty() {
		a.unacknowledgedSet, err = a.storeSet(ctx, changed, unacknowledged, a.spec.UnacknowledgedSet)
	}
	return acknowledgedSet, err
}

// storeSet stores clients durably and returns the id of the set. If clients equals stored, it reuses storedID.
func (a *deliveryAttempt) storeSet(ctx context.Context, clients, stored *roaring.Bitmap, storedID *uuid.UUID) (*uuid.UUID, error) {
	if storedID != nil && clients.Equals(stored) {
		return storedID, nil
	}
	set, err := a.Sets.Put(ctx, setstore.Entry{Set: setstore.Set{Durable: true}}, setstore.Bitmap{Clients: clients})
	if err != nil {
		return nil, err
	}
	return &set.ID, nil
}

// computeFingerprint returns a hash that is equal for two attempts only if they send the same clients in the same
// batches, in which case the later attempt may resume.
func (a *deliveryAttempt) computeFingerprint() string {
	if a.payload.Selection != nil {
		return rand.Text() // the source may have changed
	}
	digest := sha256.New()
	fmt.Fprintln(digest, a.payload.Header, a.spec.Options, a.payload.Entered.GetCardinality(), a.payload.ErasedCount)
	numbers, encoded := make([]uint32, 4096), []byte(nil)
	for _, clients := range []*roaring.Bitmap{a.payload.Entered, a.payload.Exited} {
		for iterator := clients.ManyIterator(); ; {
			count := iterator.NextMany(numbers)
			if count == 0 {
				break
			}
			encoded, _ = binary.Append(encoded[:0], binary.LittleEndian, numbers[:count]) // cannot fail for a fixed-size type
			digest.Write(encoded)
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// recordFailure stores the progress and has Postgres schedule a retry. It returns the error for this task.
func (a *deliveryAttempt) recordFailure(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return cause // the queue runs the task again
	}
	var retryAfter time.Duration
	if requestErr, ok := errors.AsType[*webhook.Error](cause); ok {
		retryAfter = requestErr.RetryAfter
	}
	unacknowledgedSet := a.spec.UnacknowledgedSet
	if a.progress.MayHaveArrived {
		unacknowledgedSet = a.unacknowledgedSet
	}
	// The error may quote a server's response, and Postgres accepts only UTF-8 without NUL.
	message := strings.ToValidUTF8(strings.ReplaceAll(cause.Error(), "\x00", "\uFFFD"), "\uFFFD")
	_, err := a.Store.PG.Exec(ctx, "select audience.fail_delivery($1, $2, $3, $4, $5, $6, $7, $8)",
		append(a.fence, message, retryAfter, a.progress.BatchesSent, unacknowledgedSet, webhook.IsGone(cause))...)
	if err != nil {
		return errors.Join(cause, err)
	}
	return failure.NewPermanentError("%w", cause)
}

// RunMaintenance is the task that restarts deliveries whose process was cancelled or lost.
func (h Handler) RunMaintenance(ctx context.Context, _ *task.Task, _ struct{}) (struct{}, error) {
	_, err := h.Store.PG.Exec(ctx, "select audience.maintain_deliveries()")
	return struct{}{}, err
}
