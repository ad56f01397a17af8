package tabular

import (
	"context"
	"errors"
	"io"

	"golang.org/x/sync/errgroup"
)

const (
	maxBatchRows  = 2048
	maxBatchBytes = 1 << 20
	headRows      = 200
	// readAheadBatches is how many batches the reader may be ahead of their consumer.
	readAheadBatches = 8
)

// Batch holds consecutive rows, stored by column. An empty cell is "". Blank rows are omitted.
type Batch struct {
	Names   []string
	Columns [][]string
	// Lines holds the line that each row begins on; in Parquet, its number.
	Lines []int

	rawColumns []rawColumn
	isLast     bool
}

// Read passes every row to consume, while another goroutine reads ahead. The batch is reused after the call; its
// cells may be kept, but each holds a chunk of the file in memory.
func (f *File) Read(ctx context.Context, consume func(*Batch) error) error {
	f.selectRawColumns(func(int, *leaf) bool { return false })
	return f.read(ctx, io.Discard, consume)
}

func (f *File) read(ctx context.Context, digest io.Writer, consume func(*Batch) error) error {
	group, ctx := errgroup.WithContext(ctx)
	full, free := make(chan *Batch, readAheadBatches), make(chan *Batch, readAheadBatches+2)
	for range cap(free) - 1 {
		free <- new(Batch)
	}
	group.Go(func() error {
		defer close(full)
		return f.produce(digest, func(batch *Batch) (*Batch, error) {
			select {
			case full <- batch:
			case <-ctx.Done():
			}
			select {
			case next := <-free:
				return next, ctx.Err()
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})
	})
	group.Go(func() error {
		for batch := range full {
			if err := consume(batch); err != nil {
				return err
			}
			free <- batch
		}
		return nil
	})
	return group.Wait()
}

func (f *File) produce(digest io.Writer, exchange func(*Batch) (*Batch, error)) error {
	out := &batcher{file: f, batch: new(Batch), exchange: exchange}
	if err := f.format.read(out, digest); err != nil || len(out.batch.Lines) == 0 {
		return err
	}
	out.batch.isLast = true
	return out.flush()
}

func (f *File) readHead() error {
	errHeadComplete := errors.New("enough")
	err := f.produce(io.Discard, func(batch *Batch) (*Batch, error) {
		for i := range min(len(batch.Lines), headRows) {
			// The line after the batch may have brought a new key.
			f.Head = append(f.Head, append(batch.getRow(i), make([]string, len(f.Names)-len(batch.Columns))...))
		}
		return nil, errHeadComplete
	})
	if errors.Is(err, errHeadComplete) {
		return nil
	}
	return err
}

func (b *Batch) getRow(i int) []string {
	cells := make([]string, len(b.Columns))
	for c, column := range b.Columns {
		cells[c] = column[i]
	}
	return cells
}

// getRawColumn returns the raw values of a Parquet column, or nil if the column was read as text.
func (b *Batch) getRawColumn(column int) *rawColumn {
	if column < 0 || b.rawColumns == nil || b.rawColumns[column].leaf == nil {
		return nil
	}
	return &b.rawColumns[column]
}

// sliceRows narrows the batch to the rows from start up to end.
func (b *Batch) sliceRows(start, end int) {
	b.Lines = b.Lines[start:end]
	for c, column := range b.Columns {
		b.Columns[c] = column[start:end]
	}
}

// A batcher collects rows into batches. It emits a batch only when another row follows, so that it can set isLast on
// the final one.
type batcher struct {
	file      *File
	batch     *Batch
	byteCount int
	exchange  func(full *Batch) (empty *Batch, err error)
}

// add appends a row, which has a cell for each known column and occupied the given number of bytes in the file.
func (b *batcher) add(cells []string, line, bytes int) error {
	if len(b.batch.Lines) == maxBatchRows || b.byteCount > maxBatchBytes {
		if err := b.startBatch(); err != nil {
			return err
		}
	}
	batch := b.batch
	for len(batch.Columns) < len(cells) {
		batch.Columns = append(batch.Columns, make([]string, len(batch.Lines)))
	}
	for c, cell := range cells {
		batch.Columns[c] = append(batch.Columns[c], cell)
	}
	batch.Lines = append(batch.Lines, line)
	b.byteCount += bytes
	return nil
}

// startBatch leaves the batcher with an empty batch, which the caller must put rows in.
func (b *batcher) startBatch() error {
	if len(b.batch.Lines) > 0 {
		if err := b.flush(); err != nil {
			return err
		}
	}
	b.batch.sliceRows(0, 0)
	b.byteCount = 0
	return nil
}

func (b *batcher) flush() (err error) {
	b.batch.Names = b.file.Names[:len(b.batch.Columns)]
	b.batch, err = b.exchange(b.batch)
	return err
}
