package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/danielgtaylor/huma/v2/casing"

	"github.com/muster-engine/muster/bitmapworker/client"
)

// DefaultMaxBody is the default of [Route.MaxBody]: the largest rule, plus white space.
const DefaultMaxBody = 4 << 20

const (
	// bodyBudgetBytes bounds the total body size of the JSON requests in progress.
	bodyBudgetBytes = 64 << 20
	// minRequestBytes is the least that a request reserves, so at most 1,024 are in progress.
	minRequestBytes = bodyBudgetBytes / 1024
)

// A Route describes an operation. Pattern, Scope and Summary are required.
type Route struct {
	// Pattern is a method and a path, such as "GET /v1/sources/{name}".
	Pattern string
	Scope   Scope
	// Summary is a few words that no other route has. The operation's id is made from them.
	Summary     string
	Description string
	// Status is the HTTP status of a successful response. Default: 200, or 204 with no body.
	Status int
	// MaxBody bounds the request's body, in bytes. Default: [DefaultMaxBody].
	MaxBody int64
	// Stream disables the time limit. The request's context then ends when the caller disconnects, its token is revoked or
	// the server stops.
	Stream bool
	// Consumes and Produces document the media types of a route added with HandleFunc.
	Consumes, Produces []string
}

// Body is an output that is only a JSON body.
type Body[T any] struct{ Body T }

// Handle adds a route whose input and output are structs with package huma's tags.
func Handle[In, Out any](s *Server, route Route, handler func(context.Context, *In) (*Out, error)) {
	huma.Register(s.huma, s.recordRoute(route), func(ctx context.Context, in *In) (*Out, error) {
		out, err := handler(ctx, in)
		if err != nil {
			return nil, s.convertError(ctx, route, err)
		}
		return out, nil
	})
}

// HandleFunc adds a route whose handler reads the request and writes the response itself, and bounds its own memory. handler
// may return an error only before it has written anything.
func (s *Server) HandleFunc(route Route, handler func(http.ResponseWriter, *http.Request) error) {
	op := s.recordRoute(route)
	text := &huma.Schema{Type: huma.TypeString}
	for _, match := range pathParameter.FindAllStringSubmatch(op.Path, -1) {
		op.Parameters = append(op.Parameters, &huma.Param{Name: match[1], In: "path", Required: true, Schema: text})
	}
	if route.Consumes != nil {
		op.RequestBody = &huma.RequestBody{Required: true, Content: newMediaTypes(route.Consumes)}
	}
	op.Responses = map[string]*huma.Response{
		fmt.Sprint(cmp.Or(route.Status, http.StatusOK)): {Description: "Success", Content: newMediaTypes(route.Produces)},
	}
	s.huma.OpenAPI().AddOperation(&op)
	s.mux.Handle(route.Pattern, s.wrapHandler(s.routes[route.Pattern], handler))
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func newMediaTypes(names []string) map[string]*huma.MediaType {
	types := map[string]*huma.MediaType{}
	for _, name := range names {
		types[name] = &huma.MediaType{}
	}
	return types
}

// recordRoute stores route in s.routes, with its defaults, and converts it to a huma.Operation.
func (s *Server) recordRoute(route Route) huma.Operation {
	route.MaxBody = cmp.Or(route.MaxBody, DefaultMaxBody)
	s.routes[route.Pattern] = route
	method, path, _ := strings.Cut(route.Pattern, " ")
	return huma.Operation{
		OperationID: casing.Kebab(route.Summary), Method: method, Path: path,
		Summary: route.Summary, Description: route.Description, DefaultStatus: route.Status,
		Security:     []map[string][]string{{"token": {string(route.Scope)}}},
		MaxBodyBytes: -1, BodyReadTimeout: s.options.TimeLimit, // wrapHandler enforces the limits
	}
}

// wrapHandler adds authorization, the limits on body size and time, metrics and error conversion to handler.
func (s *Server) wrapHandler(route Route, handler func(http.ResponseWriter, *http.Request) error) http.Handler {
	serve := func(w http.ResponseWriter, r *http.Request) error {
		owner, err := s.authorize(r, route.Scope)
		if err != nil {
			return err
		}
		if r.ContentLength > route.MaxBody {
			return &http.MaxBytesError{Limit: route.MaxBody}
		}
		ctx := context.WithValue(r.Context(), tokenOwnerKey{}, owner)
		if route.Stream {
			var done func()
			ctx, done = s.streams.add(ctx, owner)
			defer done()
		}
		r = r.WithContext(ctx)
		r.Body = http.MaxBytesReader(w, r.Body, route.MaxBody)
		return handler(w, r)
	}
	return s.Metrics.InstrumentRoute(route.Pattern, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		if !route.Stream {
			deadline := time.Now().Add(s.options.TimeLimit)
			ctx, cancel := context.WithDeadline(r.Context(), deadline)
			defer cancel()
			r = r.WithContext(ctx)
			// This fails only on a closed connection. The extra 10 s are for writing the 504 response.
			_ = http.NewResponseController(w).SetWriteDeadline(deadline.Add(10 * time.Second))
		}
		if err := serve(w, r); err != nil {
			s.convertError(r.Context(), route, err).write(w)
		}
	})
}

// humaMux is the mux that huma registers routes with. It applies wrapHandler and the body budget to each of them.
type humaMux struct {
	http.Handler
	server *Server
}

func (m humaMux) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	s, route := m.server, m.server.routes[pattern]
	s.mux.Handle(pattern, s.wrapHandler(route, func(w http.ResponseWriter, r *http.Request) error {
		reservedBytes := max(r.ContentLength, minRequestBytes)
		if r.ContentLength < 0 {
			reservedBytes = route.MaxBody
		}
		reservedBytes = min(reservedBytes, bodyBudgetBytes)
		acquireContext, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if s.bodyBudget.Acquire(acquireContext, reservedBytes) != nil {
			return NewProblem(http.StatusTooManyRequests, "too many requests are in progress", "Try again shortly.")
		}
		defer s.bodyBudget.Release(reservedBytes)
		r.Header.Set("Content-Type", "application/json") // curl -d sends application/x-www-form-urlencoded
		handler(w, r)
		return nil
	}))
}

// installErrorConstructor sets huma.NewError, which is global to the program.
var installErrorConstructor = sync.OnceFunc(func() { huma.NewError = convertHumaError })

func newHuma(s *Server) huma.API {
	installErrorConstructor()
	config := huma.DefaultConfig("Muster", "1")
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.RejectUnknownQueryParameters = true
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: func(body []byte, into any) error {
		return cmp.Or(client.CheckDuplicateKeys(body), json.Unmarshal(body, into))
	}}
	config.Formats = map[string]huma.Format{"application/json": format, "json": format}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"token": {Type: "http", Scheme: "bearer", Description: "From `muster token create`."},
	}
	document := sync.OnceValues(config.MarshalJSON)
	s.mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, r *http.Request) {
		text, err := document()
		if err != nil {
			s.convertError(r.Context(), Route{Pattern: r.Pattern}, err).write(w)
			return
		}
		w.Header().Set("Content-Type", "application/openapi+json")
		_, _ = w.Write(text)
	})
	return humago.New(humaMux{s.mux, s}, config)
}
