// Package source describes users' ClickHouse tables and identifies the data that they hold. It never writes to them.
//
// [Register] reads a table's columns and engine and records them in Postgres, where rules are compiled. Wrappers
// (materialized views, Merge, Buffer, Alias and Distributed) are resolved to the tables that store the rows, which
// determine the [plan.ReadMode], such as whether a query needs FINAL.
//
// [Snapshotter.TakeSnapshot] lists the active parts of the tables that a plan reads. A part's ID is a hash of its
// content and of the table's definition, so index segments and cached results are keyed by part IDs and need no
// invalidation. A source whose rows can change while its parts do not, such as a view, is volatile: its snapshot has
// one part with a random ID, and nothing that is computed from it is reused.
//
// ClickHouse cannot hold a snapshot across queries. [ReadWithProof] therefore compares snapshots from before and after
// a query, on the same connection, to verify which parts the query read.
package source
