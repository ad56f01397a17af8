package delivery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
	"github.com/muster-engine/muster/bitmapworker/export"
)

// Manifest describes the files of a delivery. It is written after them, and is also the body of a version's message in Kafka.
type Manifest struct {
	webhook.Header

	// Location is the directory or the S3 prefix that contains the files.
	Location string        `json:"location"`
	Format   export.Format `json:"format"`
	Entered  export.File   `json:"entered"`
	Exited   *export.File  `json:"exited,omitempty"`
}

// escapePathSegment encodes name as a single path segment of at most 255 bytes. Distinct names get distinct segments.
func escapePathSegment(name string) string {
	const maxSegmentBytes = 255
	var segment strings.Builder
	for i, r := range name {
		if r < ' ' || strings.ContainsRune(`/\%:*?"<>|`, r) || r == '.' && i == 0 {
			fmt.Fprintf(&segment, "%%%02X", r)
		} else {
			segment.WriteRune(r)
		}
	}
	if segment.Len() > maxSegmentBytes {
		return fmt.Sprintf("%.40s%%%%%x", segment.String(), sha256.Sum256([]byte(name)))
	}
	return segment.String()
}

// newEnteredExport returns the export of the clients who entered, and the digest to which writing it adds a selection's rows.
func (p *Payload) newEnteredExport() (export.Export, *rowDigest) {
	digest := new(rowDigest)
	return export.Export{
		Clients: p.Entered, Format: cmp.Or(p.Format, export.CSV), Selection: p.Selection, Suppressed: p.Suppressed, ObserveRow: digest.addRow,
	}, digest
}

// putFiles writes the files of payload to objectStore, whose path or URL is address. The manifest is written last, and
// receivers ignore a delivery that has none.
func putFiles(ctx context.Context, objectStore export.ObjectStore, address string, payload *Payload, progress *Progress) (_ *Manifest, err error) {
	entered, digest := payload.newEnteredExport()
	directory, format := fmt.Sprintf("%010d", payload.Header.Delivery), entered.Format
	manifest := &Manifest{Header: payload.Header, Location: address + "/" + directory, Format: format}

	if manifest.Entered, err = entered.Put(ctx, payload.Store, objectStore, directory+"/entered."+string(format)); err != nil {
		return nil, err
	}
	if payload.Selection != nil {
		progress.ContentDigest = digest.computeSum(format)
	} else {
		exited, err := export.Export{Clients: payload.Exited, Format: format, MayBeErased: true}.Put(ctx, payload.Store, objectStore, directory+"/exited."+string(format))
		if manifest.Exited = &exited; err != nil {
			return nil, err
		}
	}
	progress.MayHaveArrived = true
	return manifest, export.PutJSON(ctx, objectStore, directory+"/manifest.json", manifest)
}
