package fileload

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
	"github.com/muster-engine/muster/bitmapworker/ingest/tabular"
)

// formatUpperCaseEmailTest returns the condition that an id is an e-mail address with an upper-case letter.
func formatUpperCaseEmailTest(id string) string {
	return fmt.Sprintf("(%[1]s LIKE '%[2]s' AND %[1]s != lowerUTF8(%[1]s))", id, tabular.EmailPattern)
}

// inheritEmailCase defaults Hints.EmailCase to the value of the source's last load.
func (l *loader) inheritEmailCase(ctx context.Context) error {
	err := l.store.PG.QueryRow(ctx, "select coalesce(audience.get_load_email_case($1), '')", l.Source).Scan(&l.existing.emailCase)
	l.Hints.EmailCase = cmp.Or(l.Hints.EmailCase, l.existing.emailCase)
	return err
}

// planEmailFolding makes the first append with FoldEmailCase also fold the existing ids. Otherwise one address would be
// two clients.
func (l *loader) planEmailFolding(ctx context.Context, p *loadPlan) error {
	if l.Hints.EmailCase != tabular.FoldEmailCase || l.existing.emailCase == tabular.FoldEmailCase {
		return nil
	}
	id := "toString(assumeNotNull(" + clickhouse.Quote(p.client) + "))"
	found, err := l.store.SelectStrings(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE %s LIMIT 1", id, l.store.Table(l.table.Name), formatUpperCaseEmailTest(id)), nil)
	if p.foldsExistingIDs = len(found) > 0; p.foldsExistingIDs {
		l.addNotef("the source's earlier id %q and its like are now in lower case; a list of ids must spell them so too", found[0])
	}
	return err
}

// checkEmailCase refuses a staged id that differs only in case from another of the file or of the source, unless the
// user has chosen an EmailCase. ClickHouse does the grouping, so the loader's memory stays constant.
func (l *loader) checkEmailCase(ctx context.Context, p *loadPlan, schema *tabular.Schema) error {
	if l.Hints.EmailCase != "" || !schema.HasEmailIDs || !schema.HasUpperCaseEmailIDs && !l.isAppending() {
		return nil
	}
	selectIDs := func(table string, isStaged bool) string {
		return fmt.Sprintf("SELECT toString(assumeNotNull(t.%s)) AS _id, %t AS _is_staged FROM %s AS t", clickhouse.Quote(p.client), isStaged, l.store.Table(table))
	}
	ids := selectIDs(l.table.StagingName, true)
	if l.isAppending() {
		ids += " UNION ALL " + selectIDs(l.table.Name, false)
	}
	variants, err := l.store.SelectStrings(ctx, fmt.Sprintf(`
		SELECT arrayJoin(spellings) FROM (
			SELECT [min(_id), max(_id)] AS spellings FROM (%[1]s)
			WHERE cityHash64(lowerUTF8(_id)) IN (SELECT cityHash64(lowerUTF8(_id)) FROM (%[1]s) WHERE %[2]s)
			GROUP BY lowerUTF8(_id) HAVING min(_id) != max(_id) AND max(_is_staged) LIMIT 1)`, ids, formatUpperCaseEmailTest("_id")), nil)
	if err != nil || len(variants) == 0 {
		return err
	}
	return fmt.Errorf("column %q has the ids %.100q and %.100q, which differ only in case: "+
		"--email-case fold makes them one client, and --email-case keep makes them two", p.client, variants[0], variants[1])
}
