package httpapi

import (
	"context"
	"net/http"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"golang.org/x/sync/semaphore"
)

// maxSmallListBodyBytes is the largest list body that is decoded without waiting for others.
const maxSmallListBodyBytes = 256 << 10

type listDecodeReleaseKey struct{}

// limitListDecoding bounds the total size of the large list bodies being decoded to maxListBodyBytes. An array of short ids
// takes about ten times its size in memory, because huma decodes it once to validate it and again into the input struct.
// It applies to the routes that are added afterwards and have that body limit. A request waits until its time limit.
func (s *Server) limitListDecoding() {
	decodingBytes := semaphore.NewWeighted(maxListBodyBytes)
	s.huma.UseMiddleware(func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		bodyBytes := r.ContentLength
		if bodyBytes < 0 {
			bodyBytes = maxListBodyBytes
		}
		if s.routes[r.Pattern].MaxBody != maxListBodyBytes || bodyBytes <= maxSmallListBodyBytes {
			next(ctx)
			return
		}
		if decodingBytes.Acquire(r.Context(), bodyBytes) != nil {
			NewProblem(http.StatusTooManyRequests, "other large lists are being uploaded", "Try again shortly.").write(w)
			return
		}
		release := sync.OnceFunc(func() { decodingBytes.Release(bodyBytes) })
		defer release()
		next(huma.WithValue(ctx, listDecodeReleaseKey{}, release))
	})
}

// releaseEntries drops the decoded entries and admits the next large body, so that waiting for the task holds neither.
func releaseEntries(ctx context.Context, entries *Entries) {
	entries.Entries = nil
	if release, ok := ctx.Value(listDecodeReleaseKey{}).(func()); ok {
		release()
	}
}
