package events

import (
	"fmt"
	"io"
	"strings"
	"time"
)

// A request is a batch of events from one caller.
type request struct {
	events     []event
	receivedAt time.Time
	// rows is nil until the table's layout is known.
	rows   *rowBatch
	result Result
	done   chan error

	budget *memoryBudget
	// reservedBytes is the request's reservation in budget, of which textBytes is for the raw text.
	reservedBytes, textBytes int64
}

func (r *request) readBody(body io.Reader, size int64) (string, error) {
	var text strings.Builder
	for capacity := max(size, 0); ; capacity = min(max(2*capacity, 32<<10), MaxBodyBytes) {
		if err := r.reserveMemory(capacity, 0); err != nil {
			return "", err
		}
		// Reading one byte beyond capacity detects the end of the body.
		text.Grow(int(capacity) + 1 - text.Len())
		_, err := io.CopyN(&text, body, capacity+1-int64(text.Len()))
		switch {
		case err == io.EOF: //nolint:errorlint // Only a bare EOF is the end.
			return text.String(), nil
		case err != nil:
			return "", fmt.Errorf("%w: %w", ErrMalformed, err)
		case capacity >= MaxBodyBytes:
			return "", fmt.Errorf("%w: a body may have %d MiB, unzipped", ErrTooLarge, MaxBodyBytes>>20)
		}
	}
}

var errOverBudget = fmt.Errorf("%w for the runner's memory: send fewer events at a time", ErrTooLarge)

// requestOverhead estimates the bytes that a waiting caller costs, which bounds the number of callers.
const requestOverhead = 16 << 10

// reserveMemory resizes the request's reservation to requestOverhead + textBytes + rowBytes.
func (r *request) reserveMemory(textBytes, rowBytes int64) error {
	requiredBytes := requestOverhead + textBytes + rowBytes
	if requiredBytes > r.budget.limit {
		return errOverBudget
	}
	if !r.budget.tryReserve(requiredBytes - r.reservedBytes) {
		return ErrBusy
	}
	r.reservedBytes, r.textBytes = requiredBytes, textBytes
	return nil
}

func (r *request) release() { r.budget.tryReserve(-r.reservedBytes) }

// parse converts the events to rows of layout l, unless they were already parsed for l.
func (r *request) parse(l *layout) error {
	if r.rows != nil && r.rows.layout == l {
		return nil
	}
	rows, err := parseEvents(l, r.events, r.receivedAt, r.budget.limit)
	if err != nil {
		return err
	}
	r.rows = rows
	return r.reserveMemory(r.textBytes, rows.size())
}

func (r *request) finish(err error) {
	r.release()
	r.done <- err
}
