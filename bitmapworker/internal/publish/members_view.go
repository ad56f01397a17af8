package publish

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/RoaringBitmap/roaring/v2"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/task"
)

// publishedRows collects rows for ClickHouse's table published. The highest position
// of an audience and pinned version wins there, so inserts may arrive out of order.
type publishedRows struct {
	names                    proto.ColStr
	audienceIDs              proto.ColInt32
	positions                proto.ColUInt64
	versions, pinnedVersions proto.ColUInt32
	setIDs, baseSetIDs       proto.ColUUID
}

// append adds head as the current version if pinnedVersion is 0, else as that kept version.
func (r *publishedRows) append(head Head, pinnedVersion int) {
	r.names.Append(head.Audience)
	r.audienceIDs.Append(int32(head.AudienceID))
	r.positions.Append(head.Position)
	r.versions.Append(uint32(head.Version))
	r.pinnedVersions.Append(uint32(pinnedVersion))
	r.setIDs.Append([16]byte(head.MembersSetID))
	r.baseSetIDs.Append([16]byte(head.BaseSetID))
}

func (r *publishedRows) insert(ctx context.Context, st *clickhouse.Store) error {
	if r.names.Rows() == 0 {
		return nil
	}
	return insertPublished(ctx, st, proto.Input{
		{Name: "audience", Data: &r.names}, {Name: "audience_id", Data: &r.audienceIDs}, {Name: "position", Data: &r.positions},
		{Name: "version", Data: &r.versions}, {Name: "pinned_version", Data: &r.pinnedVersions},
		{Name: "set_id", Data: &r.setIDs}, {Name: "patched_id", Data: &r.baseSetIDs},
	})
}

func insertPublished(ctx context.Context, st *clickhouse.Store, input proto.Input) error {
	if err := st.Do(ctx, ch.Query{Body: "insert into " + st.Table("published") + " " + input.Columns() + " values", Input: input}); err != nil {
		return fmt.Errorf("update the view of members: %w", err)
	}
	return nil
}

func deletePublished(ctx context.Context, st *clickhouse.Store, condition string, params clickhouse.Params) error {
	if err := st.Exec(ctx, "alter table "+st.Table("published")+" delete where "+condition+" settings mutations_sync = 1", params); err != nil {
		return fmt.Errorf("delete from the view of members: %w", err)
	}
	return nil
}

// syncHeads points ClickHouse's members view at current versions that Postgres has committed.
func (h *Handler) syncHeads(ctx context.Context, heads ...Head) error {
	var rows publishedRows
	for _, head := range heads {
		rows.append(head, 0)
		if head.Version > 0 {
			rows.append(head, head.Version)
		}
	}
	return rows.insert(ctx, h.Engine.Store)
}

// SyncMembersView is the task that reconciles the members view with Postgres.
func (h *Handler) SyncMembersView(ctx context.Context, _ *task.Task, _ struct{}) (struct{}, error) {
	return struct{}{}, h.syncMembersView(ctx)
}

// syncMembersView reads ClickHouse first, so that an audience that is then missing in Postgres has been dropped.
func (h *Handler) syncMembersView(ctx context.Context) error {
	st := h.Engine.Store
	inView, err := st.Select[Head](ctx, "select audience, audience_id, position from "+st.Table("published")+" final where pinned_version = 0 and version > 0", nil)
	if err != nil {
		return fmt.Errorf("read the view of members: %w", err)
	}
	heads, latest, err := h.listHeads(ctx, nil)
	if err != nil {
		return err
	}

	inViewByName := map[string]Head{}
	for _, head := range inView {
		inViewByName[head.Audience] = head
	}
	heads = slices.DeleteFunc(heads, func(head Head) bool {
		current := inViewByName[head.Audience]
		delete(inViewByName, head.Audience)
		return current.Position == head.Position && current.AudienceID == head.AudienceID
	})
	for dropped := range inViewByName {
		heads = append(heads, Head{Audience: dropped, Position: latest})
	}
	if err := h.syncHeads(ctx, heads...); err != nil {
		return err
	}
	return h.syncKeptVersions(ctx)
}

// keptSummary summarizes the kept versions of an audience, so that only those that differ are listed.
type keptSummary struct {
	AudienceID   int   `json:"audience_id"`
	VersionCount int64 `json:"version_count"`
	PositionSum  int64 `json:"position_sum"`
}

// syncKeptVersions adds the kept versions that are missing from the members view, and deletes the expired ones.
// It reads ClickHouse first, so that a version that is then missing in Postgres has expired.
func (h *Handler) syncKeptVersions(ctx context.Context) error {
	st := h.Engine.Store
	viewSummaries, err := st.Select[keptSummary](ctx, `select audience_id, uniqExact(position) as version_count, sumDistinct(position) as position_sum
		from `+st.Table("published")+" where pinned_version > 0 group by audience_id", nil)
	if err != nil {
		return fmt.Errorf("summarize the view of members: %w", err)
	}
	var audienceIDs []string
	err = st.PG.QueryRow(ctx, `select array(
		select audience_id::text
		from (select audience_id, count(*) as version_count, sum(position) as position_sum from audience.version group by 1) kept
		full join jsonb_to_recordset($1) shown (audience_id int, version_count bigint, position_sum bigint) using (audience_id)
		where (kept.version_count, kept.position_sum) is distinct from (shown.version_count, shown.position_sum))`, viewSummaries).Scan(&audienceIDs)
	if err != nil || len(audienceIDs) == 0 {
		return err
	}

	var params clickhouse.Params
	positions, err := st.SelectStrings(ctx, "select toString(position) from "+st.Table("published")+
		" where pinned_version > 0 and audience_id in "+params.Numbers("Int32", audienceIDs), params)
	if err != nil {
		return fmt.Errorf("list the versions in the view of members: %w", err)
	}
	var (
		kept           []Head
		hasSuppression bool
	)
	err = st.PG.QueryRow(ctx, `select audience.compile_suppression(audience.new_context(null)) is not null, jsonb_agg(v) from (
		select v.audience_id, v.audience, v.version, v.position, v.members_set, s.summary->'patches' as patches
		from audience.version v left join audience.stored_set s on s.id = v.members_set
		where v.audience_id = any ($1::text[]::int[])) v`, audienceIDs).Scan(&hasSuppression, &kept)
	if err != nil {
		return fmt.Errorf("list the kept versions: %w", err)
	}
	unmatched := map[string]bool{}
	for _, position := range positions {
		unmatched[position] = true
	}
	var missing publishedRows
	for _, head := range kept {
		position := strconv.FormatUint(head.Position, 10)
		if !unmatched[position] {
			missing.append(head, head.Version)
		}
		delete(unmatched, position)
	}
	if err := deleteKeptVersions(ctx, st, slices.Collect(maps.Keys(unmatched))); err != nil {
		return err
	}
	// An earlier version may have clients who are suppressed now. It waits for the next Suppress task to store them.
	if hasSuppression {
		if inView, err := getViewSuppression(ctx, st); err != nil || inView.Inputs == "" {
			return err
		}
	}
	return missing.insert(ctx, st)
}

func deleteKeptVersions(ctx context.Context, st *clickhouse.Store, positions []string) error {
	const maxPositionsPerMutation = 10_000
	for batch := range slices.Chunk(positions, maxPositionsPerMutation) {
		var params clickhouse.Params
		condition := "pinned_version > 0 and position in " + params.Numbers("UInt64", batch)
		if err := deletePublished(ctx, st, condition, params); err != nil {
			return err
		}
	}
	return nil
}

// viewSuppression identifies the suppressed clients that the view subtracts from kept versions. It is zero if there are none yet.
type viewSuppression struct {
	SequenceNumber int64  `json:"ticket"`
	Inputs         string `json:"inputs"`
}

func getViewSuppression(ctx context.Context, st *clickhouse.Store) (viewSuppression, error) {
	rows, err := st.Select[viewSuppression](ctx, "select max(position) as ticket, argMax(suppression_inputs, position) as inputs from "+
		st.Table("published")+" where audience = ''", nil)
	if err != nil {
		return viewSuppression{}, fmt.Errorf("read the suppression of the view of members: %w", err)
	}
	return rows[0], nil
}

// syncSuppressedClients stores the clients that the view of members subtracts from kept versions, unless it has
// them. Call it after audience.begin_suppression(inputs). If suppressed is nil, it is evaluated from prepared.
func (h *Handler) syncSuppressedClients(ctx context.Context, t *task.Task, prepared *Prepared, inputs string, suppressed *roaring.Bitmap) error {
	st := h.Engine.Store
	inView, err := getViewSuppression(ctx, st)
	if err != nil || inView.Inputs == inputs {
		return err
	}
	if inView.SequenceNumber > prepared.Token.SequenceNumber {
		// A later snapshot takes precedence, unless Postgres was restored and never issued its sequence number.
		var isRestored bool
		err := st.PG.QueryRow(ctx, "select exists (select from audience.publication_state where suppression_inputs = $1 and suppression_sequence_number < $2)",
			inputs, inView.SequenceNumber).Scan(&isRestored)
		if err != nil || !isRestored {
			return err
		}
	}
	if suppressed == nil {
		if suppressed, _, err = h.computeMembers(ctx, t, prepared); err != nil {
			return err
		}
	}
	portable, err := suppressed.ToBytes()
	if err != nil {
		return err
	}
	// The encoding of a state of groupBitmap is described in the view's definition.
	state := append(binary.AppendUvarint([]byte{1}, uint64(len(portable))), portable...)
	var states, digests proto.ColStr
	states.AppendBytes(state)
	digests.Append(inputs)
	if inView.SequenceNumber > prepared.Token.SequenceNumber {
		if err := deletePublished(ctx, st, "audience = '' or pinned_version > 0", nil); err != nil {
			return err
		}
	}
	return insertPublished(ctx, st, proto.Input{
		{Name: "position", Data: proto.ColUInt64{uint64(prepared.Token.SequenceNumber)}},
		{Name: "suppressed", Data: &states}, {Name: "suppression_inputs", Data: &digests},
	})
}
