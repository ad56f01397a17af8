package delivery

import (
	"context"
	"os"
	"path/filepath"

	"github.com/muster-engine/muster/bitmapworker/export"
)

// directorySink writes each delivery as files under path/AUDIENCE.
type directorySink struct{ path string }

// Send implements [Sink].
func (s directorySink) Send(ctx context.Context, payload *Payload, progress *Progress) error {
	// Mkdir rather than MkdirAll: a missing s.path may be an unmounted volume, and must not be created.
	path := filepath.Join(s.path, escapePathSegment(payload.Header.Audience))
	if err := os.Mkdir(path, 0o777); err != nil && !os.IsExist(err) {
		return err
	}
	_, err := putFiles(ctx, export.Directory(path), path, payload, progress)
	return err
}
