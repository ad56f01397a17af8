package events

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// An event is the unparsed text of one event, which must be a JSON object.
type event struct {
	text string
	line int
	// origin is set for a record of a topic.
	origin *recordOrigin
}

// A recordOrigin holds the default id and time of an event that comes from Kafka.
type recordOrigin struct {
	id   string
	time time.Time
}

var errTooManyEvents = fmt.Errorf("%w: it may have %d events", ErrTooLarge, MaxEvents)

// splitBody splits body into events. It accepts a JSON array, JSON Lines, or concatenated objects with any white space.
func splitBody(body string) ([]event, error) {
	body = strings.TrimPrefix(body, tabular.ByteOrderMark)
	text := strings.TrimSpace(body)
	switch {
	case text == "":
		return nil, fmt.Errorf("%w: it is empty", ErrMalformed)
	case strings.HasPrefix(text, "\x1f\x8b"):
		return nil, fmt.Errorf("%w: it is gzipped, and has no header Content-Encoding: gzip", ErrMalformed)
	case strings.Contains(text[:min(len(text), 4)], "\x00"):
		return nil, fmt.Errorf("%w: it is not in UTF-8", ErrMalformed)
	}
	first, _, hasMoreLines := strings.Cut(text, "\n")
	if text[0] == '[' {
		array, err := tabular.ReadJSON(text)
		if err == nil {
			return splitArray(array)
		} else if !hasMoreLines || !isJSON(first) {
			return nil, fmt.Errorf("%w: %w", ErrMalformed, err)
		}
	}
	if !isJSON(strings.TrimRight(first, ", \r")) {
		if events, ok := splitValues(text); ok {
			return events, nil
		}
	}
	return splitLines(body)
}

func isJSON(text string) bool {
	_, err := tabular.ReadJSON(text)
	return err == nil
}

func splitArray(text string) (events []event, err error) {
	gjson.Parse(text).ForEach(func(_, element gjson.Result) bool {
		if events = append(events, event{text: element.Raw}); len(events) > MaxEvents {
			err = errTooManyEvents
		}
		return err == nil
	})
	return events, err
}

// splitValues reports false unless the text is all JSON values, and not too many.
func splitValues(text string) (events []event, ok bool) {
	for decoder := json.NewDecoder(strings.NewReader(text)); len(events) <= MaxEvents; {
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return events, errors.Is(err, io.EOF)
		}
		end := int(decoder.InputOffset())
		events = append(events, event{text: text[end-len(value) : end]})
	}
	return nil, false
}

func splitLines(text string) ([]event, error) {
	events := make([]event, 0, min(strings.Count(text, "\n")+1, MaxEvents))
	number := 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSuffix(strings.TrimSpace(line), ","); line == "" {
			continue
		}
		if len(events) == MaxEvents {
			return nil, errTooManyEvents
		}
		events = append(events, event{text: line, line: number})
	}
	return events, nil
}
