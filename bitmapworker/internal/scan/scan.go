// Package scan evaluates a condition, a sequence or a breakdown with one ClickHouse query, without the index. It
// supports every rule, so it is the fallback for the index, which must give the same results.
package scan

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/internal/dictionary"
	"github.com/muster-engine/muster/bitmapworker/internal/plan"
	"github.com/muster-engine/muster/bitmapworker/internal/sequence"
	"github.com/muster-engine/muster/bitmapworker/internal/setstore"
	"github.com/muster-engine/muster/bitmapworker/internal/sqlgen"
)

// Run returns the clients whose outcome differs from that of a client with no
// rows. The node is a sequence, or a condition without Each.
func Run(ctx context.Context, clients *dictionary.Dictionary, zone plan.Zone, node *plan.Node) (*roaring.Bitmap, error) {
	b := &sqlgen.Builder{Zone: zone}
	if node.Sequence != nil {
		collector := &sequenceCollector{matcher: sequence.NewMatcher(node.Sequence)}
		err := clients.Scan(ctx, buildSequenceQuery(b, node.Sequence), collector)
		collector.finishClient()
		return collector.matched.Bitmap(), err
	}
	var collector setstore.Collector
	err := clients.Scan(ctx, buildConditionQuery(b, node.Condition), &collector)
	return collector.Bitmap(), err
}
