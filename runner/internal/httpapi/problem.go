package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5/pgconn"
)

// A Problem is an error response in the format of RFC 9457.
type Problem struct {
	Title  string `json:"title" doc:"The name of the status."`
	Status int    `json:"status"`
	Detail string `json:"detail" doc:"What is wrong."`
	Hint   string `json:"hint,omitempty" doc:"What to do about it."`
	Code   string `json:"code,omitempty" doc:"The SQLSTATE, if the error came from Postgres."`
}

// NewProblem returns an error that is sent to the caller unchanged. hint may be empty.
func NewProblem(status int, detail, hint string) *Problem {
	return &Problem{Title: http.StatusText(status), Status: status, Detail: detail, Hint: hint}
}

func (p *Problem) Error() string { return p.Detail }

// GetStatus implements [huma.StatusError].
func (p *Problem) GetStatus() int { return p.Status }

// ContentType implements [huma.ContentTypeFilter].
func (p *Problem) ContentType(string) string { return "application/problem+json" }

// GetHeaders implements [huma.HeadersError].
func (p *Problem) GetHeaders() http.Header {
	switch p.Status {
	case http.StatusUnauthorized:
		return http.Header{"Www-Authenticate": {"Bearer"}}
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return http.Header{"Retry-After": {"1"}}
	}
	return nil
}

func (p *Problem) write(w http.ResponseWriter) {
	for name, values := range p.GetHeaders() {
		w.Header()[name] = values
	}
	w.Header().Set("Content-Type", p.ContentType(""))
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p) // fails only if the caller has disconnected
}

// convertHumaError converts huma's validation errors, at most 5, to a Problem that does not echo the request's values.
func convertHumaError(status int, message string, causes ...error) huma.StatusError {
	const maxCauses = 5
	var details []string
	for _, cause := range causes[:min(len(causes), maxCauses)] {
		if detail, ok := errors.AsType[*huma.ErrorDetail](cause); ok {
			details = append(details, detail.Location+": "+detail.Message)
		} else if cause != nil {
			details = append(details, cause.Error())
		}
	}
	if details != nil {
		message = strings.Join(details, "; ")
	}
	return NewProblem(status, message, "/openapi.json describes each request.")
}

// convertError maps err to a Problem. It logs an unexpected error, and hides its text from the caller.
func (s *Server) convertError(ctx context.Context, route Route, err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return NewProblem(http.StatusRequestEntityTooLarge, "the body is larger than "+humanize.IBytes(uint64(tooLarge.Limit)), "")
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return NewProblem(http.StatusGatewayTimeout, fmt.Sprintf("there was no answer within %s", s.options.TimeLimit),
			"POST /v1/gathers computes a rule with no time limit. GET /v1/queues shows what is waiting.")
	}
	cannotConnect := hasErrorType[*pgconn.ConnectError](err)
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && !cannotConnect {
		problem := NewProblem(getHTTPStatus(pgErr.Code), pgErr.Message, pgErr.Hint)
		problem.Code = pgErr.Code
		return problem
	}
	if ctx.Err() == nil {
		s.options.Logger.Error("a request failed", "route", route.Pattern, "error", err)
	}
	// These errors name hosts and users, and the caller may not be authenticated.
	if cannotConnect || hasErrorType[net.Error](err) || ctx.Err() != nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return NewProblem(http.StatusServiceUnavailable, "Postgres or ClickHouse is unavailable", "GET /readyz says which.")
	}
	return NewProblem(http.StatusInternalServerError, "the request failed", "The runner's log has the cause.")
}

func hasErrorType[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// getHTTPStatus returns the HTTP status for an SQLSTATE.
func getHTTPStatus(code string) int {
	switch code {
	case "P0002", "42704": // no_data_found, undefined_object
		return http.StatusNotFound
	case "42501": // insufficient_privilege
		return http.StatusForbidden
	case "42710", "TQ003": // duplicate_object, a cancelled process
		return http.StatusConflict
	case "42703", "42804", "P0001": // undefined_column, datatype_mismatch, raise_exception
		return http.StatusUnprocessableEntity
	case "53400": // configuration_limit_exceeded
		return http.StatusTooManyRequests
	}
	switch code[:2] {
	case "22", "54": // data exception, program limit exceeded
		return http.StatusUnprocessableEntity
	case "23", "2B", "55": // constraint violation, dependent objects, object not in prerequisite state
		return http.StatusConflict
	case "08", "40", "53", "57": // connection exception, transaction rollback, insufficient resources, operator intervention
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
