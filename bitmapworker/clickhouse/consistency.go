package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// CheckConsistency fails unless both databases belong to one installation, and Postgres is not behind ClickHouse.
func (s *Store) CheckConsistency(ctx context.Context) error {
	if err := s.checkInstallationID(ctx); err != nil {
		return err
	}
	return s.CheckPostgresNotBehind(ctx)
}

// checkInstallationID fails unless both databases have the same installation id. Client numbers and sets are specific
// to an installation, so mismatched databases would give wrong results.
func (s *Store) checkInstallationID(ctx context.Context) error {
	var id string
	if err := s.PG.QueryRow(ctx, "select installation from audience.settings").Scan(&id); err != nil {
		return fmt.Errorf("read the installation's id: %w", err)
	}
	installationIDs, err := s.SelectStrings(ctx, "select distinct toString(id) from "+s.Table("installation"), nil)
	if exception, ok := errors.AsType[*Error](err); ok {
		return fmt.Errorf("database %s in ClickHouse is not ready; run `muster migrate`: %w", s.Database, exception)
	}
	switch {
	case err != nil:
		return err
	case len(installationIDs) == 0:
		return fmt.Errorf("database %s in ClickHouse is new, but this Postgres has used another: "+
			"name the right one, or restore it from a backup", s.Database)
	case len(installationIDs) > 1 || installationIDs[0] != id:
		return fmt.Errorf("database %s in ClickHouse belongs to another Postgres (installation %s, not %s): "+
			"give each installation a ClickHouse database of its own", s.Database, strings.Join(installationIDs, ", "), id)
	}
	return nil
}

// ErrPostgresBehind means that Postgres has lost commits whose data ClickHouse stores.
var ErrPostgresBehind = errors.New("ClickHouse has newer data than Postgres, as after a restore of Postgres: " +
	"stop the runners, run `muster reconcile`, and start them again")

// highWatermarks are the maxima in ClickHouse of the values that Postgres allocates: the last client number plus one,
// the last list batch, and the last position in the table published.
type highWatermarks struct{ Numbers, Batch, Position int64 }

func (s *Store) readHighWatermarks(ctx context.Context) (highWatermarks, error) {
	rows, err := s.Select[highWatermarks](ctx, fmt.Sprintf(`select
		(select if(count() = 0, 0, max(number) + 1) from %s) as numbers,
		(select max(batch) from %s) as batch,
		(select max(position) from %s where audience != '') as position`, s.Table("client"), s.Table("list_entry"), s.Table("published")), nil)
	if err != nil {
		return highWatermarks{}, fmt.Errorf("read the high watermarks from ClickHouse: %w", err)
	}
	return rows[0], nil
}

// CheckPostgresNotBehind returns [ErrPostgresBehind] if Postgres would allocate a client number, a batch or a position
// that is in use. It reads ClickHouse first, because writers update ClickHouse last.
func (s *Store) CheckPostgresNotBehind(ctx context.Context) error {
	watermarks, err := s.readHighWatermarks(ctx)
	if err != nil {
		return err
	}
	var isBehind bool
	if err := s.PG.QueryRow(ctx, "select audience.is_postgres_behind($1, $2, $3)", watermarks.Numbers, watermarks.Batch, watermarks.Position).Scan(&isBehind); err != nil {
		return fmt.Errorf("compare Postgres with ClickHouse: %w", err)
	}
	if isBehind {
		return ErrPostgresBehind
	}
	return nil
}

// Reconcile makes a restored Postgres consistent with a ClickHouse whose data is equally recent or newer. If it is
// interrupted, it must be run again.
func (s *Store) Reconcile(ctx context.Context) error {
	if err := s.checkInstallationID(ctx); err != nil {
		return err
	}
	watermarks, err := s.readHighWatermarks(ctx)
	if err != nil {
		return err
	}
	if _, err := s.PG.Exec(ctx, "select audience.reconcile_counters($1, $2, $3)", watermarks.Numbers, watermarks.Batch, watermarks.Position); err != nil {
		return err
	}
	// The members view may show versions that the restored Postgres does not have.
	if err := s.Exec(ctx, "alter table "+s.Table("published")+" delete where 1 settings mutations_sync = 2", nil); err != nil {
		return fmt.Errorf("clear the members view: %w", err)
	}
	_, err = s.PG.Exec(ctx, "select tq.submit('reconcile', jsonb_build_array(audience.build_task('show', 'audience.show', '{}')))")
	return err
}
