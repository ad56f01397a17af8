package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/ingest/listfile"
	"github.com/muster-engine/muster/bitmapworker/list"
)

// maxUploads bounds the concurrent uploads, and so their disk and memory use.
const maxUploads = 2

// ListFileReport is the response to an uploaded file.
type ListFileReport struct {
	ListReport

	// Columns names the columns that were read.
	Columns []string `json:"columns"`
	// Notes say how the file was read, such as which sheet of several.
	Notes []string `json:"notes,omitempty"`
}

func (s *Server) addListFileRoute() {
	uploads := make(chan struct{}, maxUploads)
	s.HandleFunc(Route{
		Pattern: "PUT /v1/lists/{name}/file", Scope: Write, Summary: "Put a list from a file", MaxBody: 1 << 30,
		Description: "The body is any file that `muster list put` reads, and that command's flags are query parameters: " +
			"kind, column, country, separator, encoding, sheet, suppression=true and force=true. " +
			"The response has the counts of `PUT /v1/lists/{name}`, `columns` (the names of the columns that were read) " +
			"and any `notes` on how the file was read.",
		Consumes: []string{"application/octet-stream"}, Produces: []string{"application/json"},
	}, func(w http.ResponseWriter, r *http.Request) error {
		select {
		case uploads <- struct{}{}:
			defer func() { <-uploads }()
			return s.putListFile(w, r)
		default:
			return NewProblem(http.StatusTooManyRequests, "other files are being uploaded", "Try again shortly.")
		}
	})
}

func (s *Server) putListFile(w http.ResponseWriter, r *http.Request) error {
	change, options, err := parseListParameters(r)
	if err != nil {
		return NewProblem(http.StatusUnprocessableEntity, err.Error(), "/openapi.json describes each request.")
	}
	// Some formats are read from their end, so the body goes to disk first.
	file, err := os.CreateTemp("", "muster-list-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = io.Copy(file, r.Body)
	if err := errors.Join(err, file.Close()); errors.Is(err, os.ErrDeadlineExceeded) {
		return NewProblem(http.StatusGatewayTimeout, fmt.Sprintf("the file did not arrive within %s", s.options.TimeLimit),
			"The list is unchanged. `muster list put` has no time limit.")
	} else if err != nil {
		return err
	}

	receipt, err := list.PutFile(r.Context(), s.Store, change, file.Name(), options)
	if hasErrorType[list.InputError](err) && !hasErrorType[*fs.PathError](err) {
		return NewProblem(http.StatusUnprocessableEntity, strings.ReplaceAll(err.Error(), file.Name(), "the file"), "The list is unchanged.")
	} else if err != nil {
		return err
	}
	if err := s.WaitForProcess(r.Context(), receipt.ProcessID); err != nil {
		return err
	}
	report, err := s.queryOne[ListReport](r.Context(), selectListReport, receipt)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(ListFileReport{report.Body, receipt.Columns, receipt.Notes}) // fails only if the caller has disconnected
	return nil
}

// parseListParameters rejects unknown query parameters: a misspelt "suppression" would otherwise store an ordinary list.
func parseListParameters(r *http.Request) (change list.Change, options listfile.Options, err error) {
	change = list.Change{List: r.PathValue("name"), Replaces: true}
	var kind string
	stringParameters := map[string]*string{
		"kind": &kind, "column": &options.Column, "country": &options.Country, "separator": &options.Separator, "encoding": &options.Encoding,
		"sheet": &options.Sheet,
	}
	booleanParameters := map[string]*bool{"suppression": &change.Suppress, "force": &change.Force}
	// URL.Query would silently drop a pair that has a semicolon or a bad escape.
	query, err := url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery, ";", "%3B"))
	if err != nil {
		return change, options, fmt.Errorf("query: %w", err)
	}
	for name, values := range query {
		switch value := values[0]; {
		case stringParameters[name] != nil:
			*stringParameters[name] = value
		case booleanParameters[name] == nil:
			return change, options, errors.New("query." + name + ": unknown query parameter")
		case value != "true" && value != "false":
			return change, options, errors.New("query." + name + ": expected true or false")
		default:
			*booleanParameters[name] = value == "true"
		}
	}
	options.Kind, err = listfile.ParseKind(kind)
	return change, options, err
}
