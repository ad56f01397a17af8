// Package tabular reads tables from CSV with any common separator, JSON Lines, Parquet and .xlsx files, each optionally
// gzipped.
//
// It has two layers. A [File] yields cells as text, in batches, with their line numbers:
//
//	file, err := tabular.Open(path, tabular.Options{Header: findHeader})
//	err = file.Read(ctx, func(batch *tabular.Batch) error { ... })
//
// A [Schema] assigns types to the columns. [InferSchema] reads the whole file first, so every row affects the types and
// an invalid file is rejected before anything is written. [Schema.Encode] then reads the file again, into blocks in
// ClickHouse's Native format:
//
//	table, err := tabular.InferSchema(ctx, file, tabular.Hints{Client: "customer_id", Time: "date"})
//	err = table.Encode(ctx, table.Columns, zone, func(block *tabular.Block) error { ... })
//
// Both passes use constant memory. If a value is ambiguous (01/02/2024, 1,234) and no other cell resolves it, the error
// names the line, the value and the flag to pass.
package tabular
