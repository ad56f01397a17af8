package client

import (
	"context"
	"errors"
	"unicode/utf8"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
)

// SetStore loads stored sets of client numbers. A runner's is that of its worker, which caches them.
type SetStore = setstore.Store

// NewSetStore returns a SetStore with no cache. The caller must close it.
func NewSetStore(st *clickhouse.Store) *SetStore { return setstore.New(st, nil) }

// ForEachID passes the id of each of clients to visit, in the order of their numbers. visit must not keep the slice.
func ForEachID(ctx context.Context, st *clickhouse.Store, clients *roaring.Bitmap, visit func(id []byte) error) error {
	return dictionary.ForEachID(ctx, st, clients, visit)
}

// IncompleteDictionaryError is returned by [ForEachID] if ClickHouse is missing the ids of clients that were not erased.
type IncompleteDictionaryError = dictionary.IncompleteError

// VerifyDictionary fails unless ClickHouse has the id of every client that Postgres has numbered.
func VerifyDictionary(ctx context.Context, st *clickhouse.Store) error {
	return dictionary.Verify(ctx, st)
}

// IsHistoryGone reports whether err says that a set has expired, or that some of its clients have been erased.
func IsHistoryGone(err error) bool {
	_, hasExpired := errors.AsType[*setstore.SetUnavailableError](err)
	_, areErased := errors.AsType[*dictionary.ErasedIDsError](err)
	return hasExpired || areErased
}

// ErrBinaryID is returned for an id that is not valid UTF-8, which JSON encoding would corrupt.
var ErrBinaryID = errors.New("a client id is not UTF-8 text, so JSON cannot carry it")

// ConvertID returns id as a string for JSON, or [ErrBinaryID].
func ConvertID(id []byte) (string, error) {
	if !utf8.Valid(id) {
		return "", ErrBinaryID
	}
	return string(id), nil
}
