package httpapi

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// Items is the response body of a route that returns an array.
type Items[T any] struct {
	Items []T `json:"items" nullable:"false"`
}

// Named is the input of a route that has {name} in its path and nothing else.
type Named struct {
	Name string `path:"name"`
}

// queryRows returns the rows of query. Columns are matched to T's fields by name.
func (s *Server) queryRows[T any](ctx context.Context, query string, args ...any) ([]T, error) {
	rows, _ := s.Store.PG.Query(ctx, query, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByNameLax[T])
}

// queryItems returns the result of [Server.queryRows] as a route's output.
func (s *Server) queryItems[T any](ctx context.Context, query string, args ...any) (*Body[Items[T]], error) {
	rows, err := s.queryRows[T](ctx, query, args...)
	return &Body[Items[T]]{Items[T]{rows}}, err
}

// queryOne returns a query's only row as a route's output.
func (s *Server) queryOne[T any](ctx context.Context, query string, args ...any) (*Body[T], error) {
	rows, _ := s.Store.PG.Query(ctx, query, args...)
	row, err := pgx.CollectExactlyOneRow(rows, pgx.RowToStructByNameLax[T])
	return &Body[T]{row}, err
}

// execStatement runs a statement for a route that has no output.
func (s *Server) execStatement(ctx context.Context, statement string, args ...any) (*struct{}, error) {
	_, err := s.Store.PG.Exec(ctx, statement, args...)
	return nil, err
}
