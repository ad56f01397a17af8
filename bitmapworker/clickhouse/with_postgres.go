package clickhouse

import "github.com/jackc/pgx/v5/pgxpool"

// WithPostgres returns a copy of s that uses the pool pg and shares the connections to ClickHouse. Close only the
// original.
func (s *Store) WithPostgres(pg *pgxpool.Pool) *Store {
	other := *s
	other.PG = pg
	return &other
}
