package source

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
)

// ErrSnapshotMismatch means that the queried server does not have the parts of a snapshot: they have changed, or it is
// another replica. ClickHouse itself reports no error: a query for a missing part matches no row.
var ErrSnapshotMismatch = errors.New("the server does not have the snapshot's parts")

var errRowCountMismatch = errors.New("row counts differ")

// Proof verifies that queries read the data of a snapshot. [ReadWithProof] takes a snapshot before and after each
// query, all on one connection, so that a load balancer cannot send them to different servers.
type Proof struct {
	Zone  plan.Zone
	Reads []plan.Read
	// Matches reports whether a snapshot of Reads has the expected data. If it is nil, no snapshot matches.
	Matches func(Snapshot) bool
	// AllowsMismatch lets a query read other data, which is at least as recent. Its result must then not be cached.
	AllowsMismatch bool
	// ChecksOnlyAfter omits the snapshot before each query.
	ChecksOnlyAfter bool

	snapshotter *Snapshotter
	mismatched  atomic.Bool
}

type proofKey struct{}

// WithProof returns a context in which every [ReadWithProof] is verified by proof.
func (s *Snapshotter) WithProof(ctx context.Context, proof *Proof) context.Context {
	proof.snapshotter = s
	return context.WithValue(ctx, proofKey{}, proof)
}

// WithLatestData returns a context in which every [ReadWithProof] includes the inserts that other replicas have acknowledged.
func (s *Snapshotter) WithLatestData(ctx context.Context, zone plan.Zone, reads []plan.Read) context.Context {
	return s.WithProof(ctx, &Proof{Zone: zone, Reads: reads, AllowsMismatch: true})
}

// IsSatisfied reports whether every query so far has read the expected data.
func (p *Proof) IsSatisfied() bool { return !p.mismatched.Load() }

// ReadWithProof calls runQueries, which reads sources, under the context's [Proof] if it has one. runQueries then
// holds a connection, so it must not wait for anything else that needs one.
func ReadWithProof(ctx context.Context, runQueries func(context.Context) error) error {
	p, ok := ctx.Value(proofKey{}).(*Proof)
	if !ok {
		return runQueries(ctx)
	}
	return p.snapshotter.store.OnOneConnection(ctx, func(ctx context.Context) error {
		if !p.ChecksOnlyAfter {
			if err := p.verify(p.snapshotter.TakeSnapshot(ctx, p.Zone, p.Reads)); err != nil {
				return err
			}
		}
		err := runQueries(ctx)
		// A change of the parts explains a difference in row counts.
		if p.IsSatisfied() && (err == nil || errors.Is(err, errRowCountMismatch)) {
			if err := p.verify(p.snapshotter.takeSnapshot(ctx, p.Zone, p.Reads)); err != nil {
				return err
			}
		}
		return err
	})
}

func (p *Proof) verify(current Snapshot, err error) error {
	if err != nil || (p.Matches != nil && !current.hasCorrections() && p.Matches(current)) {
		return err
	}
	if p.mismatched.Store(true); p.AllowsMismatch {
		return nil
	}
	return ErrSnapshotMismatch
}

// CheckRowCount fails unless ClickHouse counts expected rows in from, which is a FROM clause and what follows it.
func CheckRowCount(ctx context.Context, store *clickhouse.Store, from string, params clickhouse.Params, expected int64) error {
	counts, err := store.SelectStrings(ctx, "select toString(count())"+from, params)
	if err == nil && (len(counts) != 1 || counts[0] != fmt.Sprint(expected)) {
		return fmt.Errorf("%w: expected %d rows in the parts that were read, and ClickHouse counts %v", errRowCountMismatch, expected, counts)
	}
	return err
}

// CheckPartRows fails unless a query of some named parts of a source can see all of their rows.
func CheckPartRows(ctx context.Context, store *clickhouse.Store, source plan.Source, parts []plan.Part) error {
	var params clickhouse.Params
	from := fmt.Sprintf(" from %s where _part in %s %s", getTableName(source).quote(), params.Texts(ListPartNames(parts)), includeDeletedRows)
	return CheckRowCount(ctx, store, from, params, CountRows(parts))
}

// includeDeletedRows makes a query count rows as system.parts does.
const includeDeletedRows = "settings apply_deleted_mask = 0"
