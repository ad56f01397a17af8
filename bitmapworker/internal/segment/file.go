package segment

import (
	"encoding/binary"
	"encoding/json/v2"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A file is its extents, each aligned to extentAlignment, then the footer as JSON, then a trailer of four
// little-endian uint32: the footer's length, the footer's CRC-32C, formatVersion and magic.
const (
	extentAlignment = 64
	trailerSize     = 16
	formatVersion   = 1
	magic           = 0x4745534d // "MSEG"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrDamaged is wrapped by the error for a file that fails a checksum or is of another format version.
var ErrDamaged = errors.New("the segment file is damaged")

type footer struct {
	Metadata  Metadata    `json:"metadata"`
	RowGroups []*RowGroup `json:"row_groups"`
	Keys      []*RowGroup `json:"keys,omitempty"`
}

// extent is one array of a file.
type extent struct {
	Offset   int64  `json:"offset"`
	Length   int64  `json:"length"`
	Checksum uint32 `json:"checksum"`

	data       []byte
	isVerified atomic.Bool
}

// encodeFooter returns the end of a file: the footer and the trailer.
func encodeFooter(f *footer) ([]byte, error) {
	encoded, err := json.Marshal(f)
	for _, field := range []uint32{uint32(len(encoded)), crc32.Checksum(encoded, castagnoli), formatVersion, magic} {
		encoded = binary.LittleEndian.AppendUint32(encoded, field)
	}
	return encoded, err
}

// openSegment maps a file into memory. It verifies only the footer, so that its cost does not depend on the file's size.
func openSegment(path string) (*Segment, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() < trailerSize {
		return nil, fmt.Errorf("%w: it has only %d bytes", ErrDamaged, info.Size())
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map %s: %w", path, err)
	}
	segment, err := decodeSegment(filepath.Base(path), data)
	if err != nil {
		return nil, errors.Join(err, unix.Munmap(data))
	}
	return segment, nil
}

func decodeSegment(id string, data []byte) (*Segment, error) {
	footerEnd := len(data) - trailerSize
	field := func(index int) uint32 { return binary.LittleEndian.Uint32(data[footerEnd+4*index:]) }
	if field(3) != magic || field(2) != formatVersion {
		return nil, fmt.Errorf("%w: it is not of format version %d", ErrDamaged, formatVersion)
	}
	footerStart := footerEnd - int(field(0))
	if footerStart < 0 || crc32.Checksum(data[footerStart:footerEnd], castagnoli) != field(1) {
		return nil, fmt.Errorf("%w: the checksum of its footer does not match", ErrDamaged)
	}
	var f footer
	if err := json.Unmarshal(data[footerStart:footerEnd], &f); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	for _, group := range slices.Concat(f.RowGroups, f.Keys) {
		for _, e := range group.listExtents(group.Columns) {
			if e.Offset < 0 || e.Length < 0 || e.Offset+e.Length > int64(footerStart) {
				return nil, fmt.Errorf("%w: an array at offset %d lies outside it", ErrDamaged, e.Offset)
			}
			e.data = data[e.Offset:][:e.Length:e.Length]
		}
	}
	return &Segment{Metadata: f.Metadata, ID: id, RowGroups: f.RowGroups, Keys: f.Keys, data: data, partRowCount: f.Metadata.CountPartRows()}, nil
}

// listExtents returns the extents of the row group's clients and of columns. A nil column is skipped.
func (g *RowGroup) listExtents(columns []*Column) []*extent {
	extents := []*extent{g.BlockStarts, g.ClientOffsets}
	for _, column := range columns {
		if column != nil {
			extents = append(extents, column.listExtents()...)
		}
	}
	return slices.DeleteFunc(extents, func(e *extent) bool { return e == nil })
}

// Verify checks the checksums of a row group's clients and of the given columns. Each array is read once for the life of
// the mapping. After an error, which wraps [ErrDamaged], no [Store.Acquire] returns the segment again.
func (s *Segment) Verify(group *RowGroup, columns ...*Column) error {
	for _, e := range group.listExtents(columns) {
		if e.isVerified.Load() {
			continue
		}
		var checksum uint32
		if err := CatchFault(func() { checksum = crc32.Checksum(e.data, castagnoli) }); err != nil || checksum != e.Checksum {
			s.isDamaged.Store(true)
			return fmt.Errorf("%w: %s has a wrong checksum at offset %d", ErrDamaged, s.ID, e.Offset)
		}
		e.isVerified.Store(true)
	}
	return nil
}
