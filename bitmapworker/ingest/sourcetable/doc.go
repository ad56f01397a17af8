// Package sourcetable manages the ClickHouse table of a source that Muster owns. File loads, event ingestion and erasure
// all write to such a table, and share through this package:
//
//   - its name, [Column] list and [Definition], including the properties column of events ([PropertiesType]);
//   - its write lock, a Postgres advisory lock that serializes the writers of one source ([WithLock]);
//   - the recovery of an interrupted load, whose states and decisions are in sql/code/audience/load.
//
// A writer calls [Table.Recover] before it writes, because a later rollback would also drop that writer's parts:
//
//	err := sourcetable.WithLock(ctx, store, "sales", func(table *sourcetable.Table) error {
//		if err := table.Recover(ctx); err != nil {
//			return err
//		}
//		return write(table)
//	})
//
// Readers take no lock. [SnapshotValidator] and [WaitForRollbacks] keep them from reading a partially appended file, and
// runners call [RecoverAll] every minute while a load is pending.
package sourcetable
