package tabular

import (
	"cmp"
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
)

// spreadsheetDigits is the number of significant digits that a spreadsheet keeps.
const spreadsheetDigits = 15

// A sheet is one sheet of a workbook.
//
// The values come from excelize's row iterator. That gives neither the type nor the style of a cell, and ends
// silently at malformed XML, so the sheet's XML is decoded alongside it.
type sheet struct {
	workbook     *excelize.File
	name         string
	maxTextBytes uint64
	formats      map[int]cellFormat // by style
	isEpoch1904  bool

	columnCount  int
	hasFractions [MaxColumns]bool // by column: some numeric cell has a decimal point
}

type rowElement struct {
	Number int           `xml:"r,attr"`
	Cells  []cellElement `xml:"c"`
}

type cellElement struct {
	Reference string    `xml:"r,attr"`
	Type      string    `xml:"t,attr"`
	Style     int       `xml:"s,attr"`
	Formula   *struct{} `xml:"f"`
}

// writeText writes a tab-separated record for each row up to the last, and an empty one for a row that is absent.
func (s *sheet) writeText(w io.Writer, content io.Reader) (err error) {
	properties, err := s.workbook.GetWorkbookProps()
	if err != nil {
		return err
	}
	s.isEpoch1904 = properties.Date1904 != nil && *properties.Date1904
	rows, err := s.workbook.Rows(s.name)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rows.Close()) }()

	out, decoder := csv.NewWriter(w), xml.NewDecoder(content)
	out.Comma = '\t'
	var textBytes uint64
	for rowNumber := 0; ; {
		row, err := decodeRow(decoder)
		if errors.Is(err, io.EOF) {
			out.Flush()
			return out.Error()
		} else if err != nil {
			return fmt.Errorf("the workbook is damaged after row %d: %w", rowNumber, err)
		}
		if row.Number = cmp.Or(row.Number, rowNumber+1); row.Number <= rowNumber || row.Number > excelize.TotalRows {
			return fmt.Errorf("the workbook is damaged: row %d follows row %d", row.Number, rowNumber)
		}
		for rowNumber < row.Number {
			var cells []string
			if rowNumber++; rows.Next() && rowNumber == row.Number {
				if cells, err = s.readCells(rows, row); err != nil {
					return fmt.Errorf("row %d: %w", rowNumber, err)
				}
			}
			for _, cell := range cells {
				textBytes += uint64(len(cell))
			}
			if textBytes > s.maxTextBytes { // Any number of cells can refer to one long shared string.
				return fmt.Errorf("the cells up to row %d hold more than the limit of %d MiB: save the table as CSV", rowNumber, s.maxTextBytes>>20)
			}
			if err := out.Write(cells); err != nil {
				return err
			}
		}
	}
}

func decodeRow(decoder *xml.Decoder) (row rowElement, err error) {
	for {
		token, err := decoder.Token()
		if err != nil {
			return row, err
		}
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == "row" {
			return row, decoder.DecodeElement(&row, &start)
		}
	}
}

// readCells returns the text of each cell in the iterator's current row.
func (s *sheet) readCells(rows *excelize.Rows, row rowElement) ([]string, error) {
	cells, err := rows.Columns(excelize.Options{RawCellValue: true})
	if err != nil {
		return nil, err
	}
	if s.columnCount = max(s.columnCount, len(cells)); s.columnCount > MaxColumns {
		return nil, errTooManyColumns
	}
	column := 0
	for _, element := range row.Cells {
		if column++; element.Reference != "" {
			if column, _, err = excelize.CellNameToCoordinates(element.Reference); err != nil {
				return nil, err
			}
		}
		if column > len(cells) {
			continue
		}
		cell, isNumeric := &cells[column-1], element.Type == "" || element.Type == "n"
		switch {
		case *cell == "" && element.Formula != nil && isNumeric:
			return nil, fmt.Errorf("the formula in column %d has no cached value: open the workbook in a spreadsheet and save it", column)
		case element.Type == "b":
			*cell = strconv.FormatBool(*cell == "1" || *cell == "true")
		case isNumeric:
			*cell = s.formatNumber(*cell, s.getFormat(element.Style))
			s.hasFractions[column-1] = s.hasFractions[column-1] || strings.Contains(*cell, ".")
		default:
			*cell = strings.Trim(*cell, " ")
		}
	}
	return cells, nil
}

// A cellFormat is what a number format says of a value, beyond its appearance.
type cellFormat struct {
	hasDate, hasTime bool
	// zeroPaddedWidth is 5 for the format 00000, in which postal codes are kept.
	zeroPaddedWidth int
}

var (
	builtInDateFormats = []int{14, 15, 16, 17, 22, 27, 28, 29, 30, 31, 36, 50, 51, 52, 53, 54, 57, 58, 71, 72, 73, 74, 77, 81}
	builtInTimeFormats = []int{18, 19, 20, 21, 32, 33, 34, 35, 45, 47, 55, 56, 75, 76, 78, 80}
	formatLiteral      = regexp.MustCompile(`"[^"]*"|\[[^\]]*\]|[\\_*].`)
)

func (s *sheet) getFormat(styleID int) cellFormat {
	format, found := s.formats[styleID]
	if found {
		return format
	}
	switch style, err := s.workbook.GetStyle(styleID); {
	case err != nil: // The workbook has no such style.
	case style.CustomNumFmt == nil:
		format = cellFormat{hasDate: slices.Contains(builtInDateFormats, style.NumFmt), hasTime: slices.Contains(builtInTimeFormats, style.NumFmt)}
	case strings.Trim(*style.CustomNumFmt, "0") == "":
		format.zeroPaddedWidth = len(*style.CustomNumFmt)
	case !strings.Contains(strings.ToLower(*style.CustomNumFmt), "[h"): // A duration stays a number of days.
		code := strings.ToLower(formatLiteral.ReplaceAllString(*style.CustomNumFmt, ""))
		format = cellFormat{hasDate: strings.ContainsAny(code, "dy"), hasTime: strings.ContainsAny(code, "hs")}
	}
	s.formats[styleID] = format
	return format
}

// formatNumber returns the text of a numeric cell. An integer whose digits a spreadsheet may have lost gets an
// exponent, by which [HasLostDigits] recognises it.
func (s *sheet) formatNumber(raw string, format cellFormat) string {
	const millisecondsPerDay = 24 * 60 * 60 * 1000
	value, err := strconv.ParseFloat(raw, 64)
	if err != nil {
		return raw
	}
	if format.hasDate || format.hasTime && value < 1 {
		days := math.Floor(value)
		day, err := excelize.ExcelDateToTime(days, s.isEpoch1904)
		instant := day.Add(time.Duration(math.Round((value-days)*millisecondsPerDay)) * time.Millisecond)
		switch {
		case err != nil:
		case !format.hasDate:
			return instant.Format("15:04:05.999")
		case value == 0 && !s.isEpoch1904: // A formula that refers to an empty cell.
			return ""
		case instant.Equal(day):
			return day.Format(time.DateOnly)
		default:
			return instant.Format("2006-01-02 15:04:05.999")
		}
	}
	if digits := strings.TrimPrefix(raw, "-"); strings.Trim(digits, "0123456789") == "" &&
		(len(digits) <= spreadsheetDigits || len(strings.TrimRight(digits, "0")) > spreadsheetDigits) {
		return strings.Repeat("0", max(format.zeroPaddedWidth-len(raw), 0)*int(boolToByte(value >= 0))) + raw
	}
	scientific := strconv.FormatFloat(value, 'E', spreadsheetDigits-1, 64)
	if math.Abs(value) >= math.Pow10(spreadsheetDigits) {
		return scientific
	}
	value, _ = strconv.ParseFloat(scientific, 64)
	return strconv.FormatFloat(value, 'f', -1, 64)
}
