// Package export writes a set of clients as a CSV or Parquet file: their ids, their rows in a source, or their hashed
// contacts in the format of an advertising platform.
//
// [Export.Write] streams, so memory does not grow with the file. [Export.Put] writes atomically to an [ObjectStore],
// which is a local [Directory] or an S3 [Bucket]. [ReadIDs] reads a file of ids back.
package export

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/klauspost/pgzip"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
)

// Format is a kind of file, named as its extension.
type Format string

// The formats.
const (
	CSV     Format = "csv"
	Gzip    Format = "csv.gz"
	Parquet Format = "parquet"
)

// DetectFormat returns the format for the extension of name, which defaults to CSV.
func DetectFormat(name string) (Format, error) {
	name = strings.ToLower(name)
	switch extension := name[strings.LastIndexByte(name, '.')+1:]; extension {
	case "gz":
		return Gzip, nil
	case "parquet":
		return Parquet, nil
	case "tsv", "json", "jsonl", "xls", "xlsx", "zip", "zst":
		return "", fmt.Errorf("cannot write .%s files: end the name in .csv, .csv.gz or .parquet", extension)
	}
	return CSV, nil
}

// Export specifies the content and format of a file.
type Export struct {
	Clients *roaring.Bitmap
	Format  Format
	// Selection is nil for a file of ids.
	Selection *Selection
	// Suppressed holds the suppressed clients, or is nil if there are none. An export for a platform omits their contacts,
	// even where one of Clients has the same contact.
	Suppressed *roaring.Bitmap
	// ObserveRow, if not nil, is called with the cells of each row of a Selection before they are encoded. A nil cell is null.
	ObserveRow func(cells [][]byte)
	// MayBeErased omits erased clients, which have no id. Otherwise they cause an error.
	MayBeErased bool
}

// File describes a file that was written.
type File struct {
	Name string `json:"name"`
	// Rows excludes the header.
	Rows   int64  `json:"rows"`
	Bytes  int64  `json:"bytes"`
	SHA256 string `json:"sha256"`
}

// Put writes the export to objectStore under name.
func (e Export) Put(ctx context.Context, st *clickhouse.Store, objectStore ObjectStore, name string) (file File, err error) {
	err = objectStore.Put(ctx, name, func(w io.Writer) error {
		sum := &checksumWriter{out: w, hash: sha256.New()}
		file.Rows, err = e.Write(ctx, st, sum)
		file.Bytes, file.SHA256 = sum.byteCount, hex.EncodeToString(sum.hash.Sum(nil))
		return err
	})
	file.Name = name[strings.LastIndexByte(name, '/')+1:]
	return file, err
}

// PutJSON writes a manifest.
func PutJSON(ctx context.Context, objectStore ObjectStore, name string, manifest any) error {
	return objectStore.Put(ctx, name, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(manifest)
	})
}

// Write writes the export to a stream, and returns the number of rows.
func (e Export) Write(ctx context.Context, st *clickhouse.Store, w io.Writer) (rows int64, err error) {
	if e.Format == Gzip {
		compressor, _ := pgzip.NewWriterLevel(w, 2) // a valid level; higher ones gain little on ids
		defer func() { err = errors.Join(err, compressor.Close()) }()
		w = compressor
	}
	columns := []column{{name: listfile.Header}}
	if e.Selection != nil {
		columns = e.Selection.listColumns()
	}
	buffered := bufio.NewWriterSize(w, 1<<16)
	var table tableWriter
	if e.Format == Parquet {
		table = newParquetWriter(buffered, columns)
	} else {
		table = newCSVWriter(buffered, columns)
	}
	if e.ObserveRow != nil {
		table = observedWriter{table, e.ObserveRow}
	}

	switch {
	case e.Selection != nil && e.Selection.Platform != "":
		rows, err = e.Selection.writeContacts(ctx, st, e.Clients, e.Suppressed, table)
	case e.Selection != nil:
		rows, err = e.Selection.writeRows(ctx, st, e.Clients, e.Format, table)
	default:
		err = dictionary.ForEachPage(ctx, st, e.Clients, func(page *dictionary.Page) error {
			rows += int64(page.Count)
			return table.writeIDs(page)
		})
	}
	if _, areErased := errors.AsType[*dictionary.ErasedIDsError](err); err != nil && (!areErased || !e.MayBeErased) {
		return 0, err
	}
	if err := table.close(); err != nil {
		return 0, err
	}
	return rows, buffered.Flush()
}

// tableWriter encodes rows in one Format.
type tableWriter interface {
	writeIDs(*dictionary.Page) error
	// writeRow takes a cell for each column. A nil one is null.
	writeRow(cells [][]byte) error
	close() error
}

// observedWriter passes each row to observeRow before writing it.
type observedWriter struct {
	tableWriter

	observeRow func(cells [][]byte)
}

func (w observedWriter) writeRow(cells [][]byte) error {
	w.observeRow(cells)
	return w.tableWriter.writeRow(cells)
}

// checksumWriter hashes and counts the bytes that it forwards to out.
type checksumWriter struct {
	out       io.Writer
	hash      hash.Hash
	byteCount int64
}

func (s *checksumWriter) Write(data []byte) (int, error) {
	// Hashing takes about as long as writing, so they run concurrently.
	hashed := make(chan struct{})
	go func() {
		s.hash.Write(data)
		close(hashed)
	}()
	n, err := s.out.Write(data)
	s.byteCount += int64(n)
	<-hashed
	return n, err
}
