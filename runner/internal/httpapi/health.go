package httpapi

import (
	"context"
	"io"
	"net/http"
)

func (s *Server) addHealthRoutes() {
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	s.mux.HandleFunc("GET /readyz", s.serveReadiness)
	s.HandleFunc(Route{Pattern: "GET /metrics", Scope: Read, Summary: "Scrape metrics", Produces: []string{"text/plain"}},
		func(w http.ResponseWriter, r *http.Request) error { return s.Metrics.ServeScrape(s.Store.PG, w, r) })
	s.Metrics.RegisterGauge("muster_index_memory_bytes", "Bytes of the sets, rollups and other results that are cached in this runner's memory.",
		func() float64 { return float64(s.sets.CachedBytes()) })
	s.Metrics.RegisterGauge("muster_http_streams", "Open streams, such as subscriptions to the feed.", s.streams.countOpen)
	Handle(s, Route{Pattern: "GET /v1/token", Scope: Read, Summary: "Describe your token"},
		func(ctx context.Context, _ *struct{}) (*Body[*TokenOwner], error) {
			return &Body[*TokenOwner]{ctx.Value(tokenOwnerKey{}).(*TokenOwner)}, nil
		})
}
