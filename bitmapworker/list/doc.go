// Package list stores uploaded lists and matches their entries with clients.
//
// A list is a few immutable batches in the ClickHouse table list_entry. audience.list_batch in Postgres references a
// batch once it is durable. An entry is a client id or the hash of a contact; a plain phone or e-mail address is
// stored as the SHA-256 of its normal form. A list stores no client numbers, so each match sees current data.
//
// [PutFile] writes a list from a file, and [Handler.Put] and [Handler.Add] from arrays queued in Postgres. [Matcher]
// finds a list's clients.
//
// The contact index stores, for each [Shard] of a source, a [HashSet] of every spelling of every contact, partitioned
// by the first byte of the hash and otherwise unsorted. A match is a hash join: it builds a [Probe] from the list and
// streams the index's chunks through it, at 1 to 2 ns a record, compared with about 100 ns to hash a contact.
package list
