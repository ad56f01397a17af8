package tabular

import (
	"archive/zip"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding"
)

// Limits on an .xlsx workbook. They are checked against the archive's directory, before anything is decompressed.
const (
	maxWorkbookBytes     = 256 << 20
	maxDecompressedBytes = 1 << 30
	// maxCompressionRatio applies to a workbook of over ratioThresholdBytes, decompressed.
	maxCompressionRatio = 100
	ratioThresholdBytes = 16 << 20
)

const workbookRelationshipsPath = "xl/_rels/workbook.xml.rels"

var errUnsupportedArchive = errors.New(
	"this is an archive, an encrypted workbook or a spreadsheet in a format other than .xlsx: save the table as CSV or .xlsx")

// openWorkbook converts one sheet of an .xlsx workbook to a temporary file of tab-separated text with a record for
// each row, and opens that. Titles, totals and types are then found as in any delimited text.
func (f *File) openWorkbook() (err error) {
	archive, err := zip.NewReader(f.data, f.size)
	if err != nil {
		return fmt.Errorf("the workbook or archive is damaged or truncated (%w): save the table as CSV or .xlsx", err)
	}
	if _, err := fs.Stat(archive, workbookRelationshipsPath); err != nil {
		return errUnsupportedArchive
	}
	limit, err := checkArchive(archive, f.size)
	if err != nil {
		return err
	}
	workbook, err := excelize.OpenReader(io.NewSectionReader(f.data, 0, f.size), excelize.Options{RawCellValue: true})
	if err != nil {
		return fmt.Errorf("the workbook is damaged: %w", err)
	}
	defer func() { err = errors.Join(err, workbook.Close()) }()

	name, err := f.selectSheet(workbook)
	if err != nil {
		return err
	}
	content, err := openSheetXML(archive, workbook, name)
	if err != nil {
		return fmt.Errorf("sheet %q is damaged: %w", name, err)
	}
	defer content.Close()
	f.sheet = &sheet{workbook: workbook, name: name, maxTextBytes: limit, formats: map[int]cellFormat{}}
	if err := f.spoolWith(func(w io.Writer) error { return f.sheet.writeText(w, content) }); err != nil {
		return fmt.Errorf("sheet %q: %w", name, err)
	}
	if f.sheet.workbook = nil; f.sheet.columnCount == 0 {
		return fmt.Errorf("sheet %q has no cells: %w", name, ErrEmpty)
	}
	f.encoding, f.options.Separator, f.options.ShortRows = encoding.Nop, "tab", true
	text, err := f.openText(io.Discard)
	if err != nil {
		return err
	}
	if err := f.openDelimited(text); err != nil {
		return err
	}
	return f.readHead()
}

// checkArchive applies the size limits and returns the one on decompressed bytes. It also verifies the checksums,
// which excelize ignores. Package zip fails on an entry that is longer than the directory says.
func checkArchive(archive *zip.Reader, size int64) (limit uint64, err error) {
	if size > maxWorkbookBytes {
		return 0, fmt.Errorf("the workbook has %s, over the limit of %s: save the table as CSV",
			humanize.IBytes(uint64(size)), humanize.IBytes(maxWorkbookBytes))
	}
	limit = min(max(uint64(size)*maxCompressionRatio, ratioThresholdBytes), maxDecompressedBytes)
	var total uint64
	for _, entry := range archive.File {
		if total += min(entry.UncompressedSize64, limit+1); total > limit {
			return 0, fmt.Errorf("the workbook decompresses to more than %s, the limit for a file of %s: save the table as CSV",
				humanize.IBytes(limit), humanize.IBytes(uint64(size)))
		}
	}
	for _, entry := range archive.File {
		content, err := entry.Open()
		if err == nil {
			_, err = io.Copy(io.Discard, content)
			err = errors.Join(err, content.Close())
		}
		if err != nil {
			return 0, fmt.Errorf("the workbook is damaged in %s: %w", entry.Name, err)
		}
	}
	return limit, nil
}

// selectSheet returns the sheet that Options.Sheet names, or else the first visible one.
func (f *File) selectSheet(workbook *excelize.File) (string, error) {
	names := workbook.GetSheetList()
	index := FindColumn(names, f.options.Sheet)
	if f.options.Sheet == "" {
		index = slices.IndexFunc(names, func(name string) bool {
			isVisible, _ := workbook.GetSheetVisible(name) // It fails only on an invalid name.
			return isVisible
		})
	}
	if index < 0 {
		return "", fmt.Errorf("the workbook has no sheet %q: --sheet takes one of %.100q", f.options.Sheet, names)
	}
	if f.options.Sheet == "" && len(names) > 1 {
		f.notes = append(f.notes, fmt.Sprintf("only sheet %q is read: --sheet takes one of %.100q", names[index], names))
	}
	return names[index], nil
}

// openSheetXML opens the archive's entry for a sheet.
func openSheetXML(archive *zip.Reader, workbook *excelize.File, name string) (fs.File, error) {
	content, err := fs.ReadFile(archive, workbookRelationshipsPath)
	if err != nil {
		return nil, err
	}
	var document struct {
		Relationships []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:"Target,attr"`
		} `xml:"Relationship"`
	}
	if err := xml.Unmarshal(content, &document); err != nil {
		return nil, err
	}
	id := workbook.WorkBook.Sheets.Sheet[slices.Index(workbook.GetSheetList(), name)].ID
	for _, relationship := range document.Relationships {
		if relationship.ID != id {
			continue
		}
		if absolute, found := strings.CutPrefix(relationship.Target, "/"); found {
			return archive.Open(absolute)
		}
		return archive.Open(path.Join("xl", relationship.Target))
	}
	return nil, fs.ErrNotExist
}
