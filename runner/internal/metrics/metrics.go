// Package metrics exposes Prometheus metrics.
//
// The metrics of one runner are kept in its memory. Those of the whole installation are read from audience.metrics at each
// scrape, so every runner reports the same values.
package metrics

import (
	"context"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// Metrics is the registry of one runner.
type Metrics struct {
	registry *prometheus.Registry
	attempts *prometheus.HistogramVec
	requests *prometheus.HistogramVec
}

// New returns a registry with the histograms and the Go runtime and process collectors.
func New() *Metrics {
	// From 1 ms to 17 minutes.
	buckets := prometheus.ExponentialBuckets(0.001, 4, 11)
	m := &Metrics{
		registry: prometheus.NewRegistry(),
		attempts: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "muster_attempt_seconds", Help: "Duration of task attempts on this runner.", Buckets: buckets,
		}, []string{"type", "outcome"}),
		requests: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "muster_http_request_seconds", Help: "Duration of HTTP requests on this runner.", Buckets: buckets,
		}, []string{"route", "code"}),
	}
	m.registry.MustRegister(m.attempts, m.requests,
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// RegisterGauge adds a gauge of this runner. getValue is called at each scrape and must not block.
func (m *Metrics) RegisterGauge(name, help string, getValue func() float64) {
	m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, getValue))
}

// RecordAttempt records the duration and the outcome of one attempt.
func (m *Metrics) RecordAttempt(taskType, outcome string, duration time.Duration) {
	m.attempts.WithLabelValues(taskType, outcome).Observe(duration.Seconds())
}

// InstrumentRoute wraps handler so that the duration and the status code of each request are recorded.
func (m *Metrics) InstrumentRoute(route string, handler http.HandlerFunc) http.Handler {
	return promhttp.InstrumentHandlerDuration(m.requests.MustCurryWith(prometheus.Labels{"route": route}), handler)
}

// ServeScrape writes all metrics to w. It returns an error only before it has written anything.
func (m *Metrics) ServeScrape(pg *pgxpool.Pool, w http.ResponseWriter, r *http.Request) error {
	gauges, err := readGauges(r.Context(), pg)
	if err != nil {
		return err
	}
	installationRegistry := prometheus.NewRegistry()
	installationRegistry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		for _, gauge := range gauges {
			out <- gauge
		}
	}))
	promhttp.HandlerFor(prometheus.Gatherers{m.registry, installationRegistry}, promhttp.HandlerOpts{}).ServeHTTP(w, r)
	return nil
}

func readGauges(ctx context.Context, pg *pgxpool.Pool) ([]prometheus.Metric, error) {
	rows, _ := pg.Query(ctx, "select name, help, labels, value from audience.metrics()")
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (prometheus.Metric, error) {
		var (
			name, help string
			labels     prometheus.Labels
			value      float64
		)
		if err := row.Scan(&name, &help, &labels, &value); err != nil {
			return nil, err
		}
		return prometheus.NewConstMetric(prometheus.NewDesc("muster_"+name, help, nil, labels), prometheus.GaugeValue, value)
	})
}
