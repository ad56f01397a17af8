package httpapi

import "context"

// Source is a table that rules can name.
type Source struct {
	Name         string   `json:"name"`
	Table        string   `json:"table"`
	ClientColumn *string  `json:"client_column" doc:"Null for a lookup table."`
	TimeColumn   *string  `json:"time_column"`
	Population   bool     `json:"population" doc:"Its clients are part of the population."`
	Owned        bool     `json:"owned" doc:"Muster created the table."`
	Columns      []Column `json:"columns" nullable:"false"`

	IndexedPercent *float64 `json:"indexed_percent" doc:"The lowest percentage of its rows that a runner has indexed. Null if it has no rows or no runner has reported."`
}

// Column is a column of a source.
type Column struct {
	Name       string  `json:"name"`
	Type       string  `json:"type" doc:"The ClickHouse type."`
	Kind       string  `json:"kind" enum:"integer,decimal,float,boolean,text,date,time,keyed,other"`
	Expression *string `json:"expression,omitempty"`
}

const selectSources = `
	select s.name, s.database || '.' || s.table_name as table, s.client_column, s.time_column, s.owned,
		s.id in (select id from audience.population) as population,
		(select min(p.percent) from audience.index_progress p where p.source = s.name) as indexed_percent,
		(select coalesce(json_agg(c order by c.position), '[]') from audience.source_column c where c.source_id = s.id) as columns
	from `

// addSourceRoutes has no route that adds a source, because that would let a token read any table.
func (s *Server) addSourceRoutes() {
	Handle(s, Route{Pattern: "GET /v1/sources", Scope: Read, Summary: "List sources"},
		func(ctx context.Context, _ *struct{}) (*Body[Items[Source]], error) {
			return s.queryItems[Source](ctx, selectSources+"audience.source s order by s.name")
		})
	Handle(s, Route{Pattern: "GET /v1/sources/{name}", Scope: Read, Summary: "Get a source"},
		func(ctx context.Context, in *Named) (*Body[Source], error) {
			return s.queryOne[Source](ctx, selectSources+"audience.find_source($1) s", in.Name)
		})
}
