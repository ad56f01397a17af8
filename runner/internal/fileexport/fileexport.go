// Package fileexport implements `muster export`: it writes the members of one rule to standard output, or to
// a local file or an S3 object that is followed by a [Manifest]. Package export encodes the rows.
package fileexport

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/client"
	"github.com/muster-engine/muster/bitmapworker/export"
	"github.com/muster-engine/muster/bitmapworker/ingest/sourcetable"
)

// A Manifest describes an export. It is written to NAME.manifest.json once the export is complete.
type Manifest struct {
	export.File

	Format export.Format `json:"format"`
	// Version is null unless the rule is one published version of an audience.
	Version *int            `json:"version"`
	Clients uint64          `json:"clients"`
	Rule    json.RawMessage `json:"rule"`
	AsOf    string          `json:"as_of,omitempty"`
	Created time.Time       `json:"date_created"`
}

// A Target is where an export is written.
type Target struct {
	objects export.ObjectStore // nil for standard output
	name    string
}

// OpenTarget opens path, which is a local file in an existing directory, s3://bucket/key, or - for standard output.
func OpenTarget(path string, s3Options export.S3Options) (Target, error) {
	directory, name := filepath.Split(path)
	switch {
	case path == "-" || path == "/dev/stdout":
		return Target{}, nil
	case name == "" || directory == "s3://":
		return Target{}, fmt.Errorf("%s names no file", path)
	case strings.HasPrefix(directory, "s3://"):
		s3, err := s3Options.Open()
		if err != nil {
			return Target{}, err
		}
		bucket, err := s3.OpenBucket(directory)
		return Target{bucket, name}, err
	}
	directory = cmp.Or(directory, ".")
	_, err := os.Stat(directory)
	return Target{export.Directory(directory), name}, err
}

// Write writes content, whose Clients are the members of request, and returns its manifest, or nil for
// standard output. isForPlatform says that the rows are hashed contacts, which omit those of suppressed clients.
func (t Target) Write(ctx context.Context, store *clickhouse.Store, content export.Export, request client.Request, isForPlatform bool) (_ *Manifest, err error) {
	if isForPlatform {
		if content.Suppressed, err = client.ReadSuppressed(ctx, store.PG, client.NewSetStore(store)); err != nil {
			return nil, fmt.Errorf("gather the suppressed clients: %w", err)
		}
	}
	if content.Selection != nil {
		if err := sourcetable.WaitForRollbacks(ctx, store); err != nil {
			return nil, err
		}
	}
	if t.objects == nil {
		_, err := content.Write(ctx, store, os.Stdout)
		return nil, err
	}

	manifest := Manifest{Format: content.Format, Clients: content.Clients.GetCardinality(), Rule: request.Rule, Created: time.Now().UTC()}
	var rule struct{ Version *int }
	if json.Unmarshal(request.Rule, &rule) == nil {
		manifest.Version = rule.Version
	}
	if request.AsOf.Valid {
		manifest.AsOf = request.AsOf.Time.Format(time.DateOnly)
	}
	if manifest.File, err = content.Put(ctx, store, t.objects, t.name); err != nil {
		return nil, err
	}
	return &manifest, export.PutJSON(ctx, t.objects, t.name+".manifest.json", manifest)
}
