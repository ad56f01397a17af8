// Package eventapi serves POST /v1/sources/{name}/events. It decompresses the body, passes it to an [events.Ingester], and
// converts the result or the error to an HTTP response.
package eventapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/klauspost/compress/gzip"

	"github.com/muster-engine/muster/bitmapworker/failure"
	"github.com/muster-engine/muster/bitmapworker/ingest/events"
	"github.com/muster-engine/muster/runner/internal/httpapi"
)

// Mount adds the route to s. logger receives the causes of errors that are hidden from callers.
func Mount(s *httpapi.Server, ingester *events.Ingester, logger *slog.Logger) {
	s.HandleFunc(httpapi.Route{
		Pattern: "POST /v1/sources/{name}/events", Scope: httpapi.Ingest, Summary: "Send events", MaxBody: events.MaxBodyBytes,
		Description: "Takes an object, an array of them or JSON Lines, and responds once they are on disk, with the counts " +
			"`stored` and `duplicates`, and `rejected`: the `index` and `reason` of each bad event. " +
			"After a 429, a 503 or no response, send the request again: an event with an `event_id` is stored once.",
		Consumes: []string{"application/json", "application/x-ndjson"}, Produces: []string{"application/json"},
	}, func(w http.ResponseWriter, r *http.Request) error {
		result, err := ingestBody(ingester, r)
		if errors.Is(err, events.ErrUnavailable) {
			logger.Error("events could not be written", "source", r.PathValue("name"), "error", err)
		}
		if err != nil {
			return convertError(err)
		}
		writeResult(w, result)
		return nil
	})
}

func ingestBody(ingester *events.Ingester, r *http.Request) (events.Result, error) {
	body, size := io.Reader(r.Body), r.ContentLength
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
	case "gzip":
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return events.Result{}, fmt.Errorf("%w: %w", events.ErrMalformed, err)
		}
		body, size = unzipped, -1
	default:
		return events.Result{}, httpapi.NewProblem(http.StatusUnsupportedMediaType,
			fmt.Sprintf("the encoding %.40q is not supported", encoding), "Use gzip, or none.")
	}
	return ingester.Receive(r.Context(), r.PathValue("name"), body, size)
}

// writeResult responds with 422 if every event was rejected, so that a sender that checks only the status notices.
func writeResult(w http.ResponseWriter, result events.Result) {
	var response struct {
		*httpapi.Problem
		events.Result
	}
	response.Result = result
	w.Header().Set("Content-Type", "application/json")
	if result.Stored+result.Duplicates == 0 && len(result.Rejected) > 0 {
		response.Problem = httpapi.NewProblem(http.StatusUnprocessableEntity, "every event was rejected; the first: "+result.Rejected[0].Reason,
			"`muster events rejected` lists them.")
		w.Header().Set("Content-Type", response.ContentType(""))
		w.WriteHeader(response.Status)
	}
	_ = json.NewEncoder(w).Encode(response) // fails only if the caller has disconnected
}

func convertError(err error) error {
	_, isTooLarge := errors.AsType[*http.MaxBytesError](err)
	_, isPostgresError := errors.AsType[*pgconn.PgError](err)
	switch {
	case isTooLarge, isPostgresError:
		return err // Package httpapi converts these.
	case errors.Is(err, events.ErrMalformed) && errors.Is(err, os.ErrDeadlineExceeded):
		return httpapi.NewProblem(http.StatusServiceUnavailable, "the body did not arrive in time", "None was stored. Send fewer at a time.")
	case errors.Is(err, events.ErrMalformed):
		return httpapi.NewProblem(http.StatusBadRequest, err.Error(), "Send a JSON object, an array of them, or one on each line.")
	case errors.Is(err, events.ErrTooLarge):
		return httpapi.NewProblem(http.StatusRequestEntityTooLarge, err.Error(), "")
	case errors.Is(err, events.ErrBusy):
		return httpapi.NewProblem(http.StatusTooManyRequests, err.Error(), "None was stored. Send them again shortly.")
	case errors.Is(err, events.ErrUnavailable):
		return httpapi.NewProblem(http.StatusServiceUnavailable, "the events could not be written: ClickHouse or Postgres is unavailable or slow",
			"Send them again shortly. Some may have been stored, which is harmless if they have an event_id.")
	case failure.IsPermanent(err):
		return httpapi.NewProblem(http.StatusConflict, err.Error(), "")
	}
	return err
}
