package source

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-engine/muster/bitmapworker/clickhouse"
)

// computedColumn is an expression that gives a column its value. The shards of a table may each have another.
type computedColumn struct {
	name, expression string
	// isStored is true for a DEFAULT or MATERIALIZED column, which is computed on read only for parts that predate it.
	isStored bool

	// analyzeExpressions sets the rest. isNondeterministic concerns the expression itself, not the columns that it uses.
	isNondeterministic bool
	usedColumns        []string
}

var (
	syntaxNodePattern = regexp.MustCompile(`^( *)(\w+) ?(.*?)(?: \(alias .*?\))?(?: \(children \d+\))?$`)
	inOperatorPattern = regexp.MustCompile(`^(?:in|(?:global)?(?:[nN]ot)?(?:[nN]ull)?In)(?:IgnoreSet)?$`)
)

// analyzeExpressions finds which expressions depend on more than their row, and which of columnNames each uses.
func analyzeExpressions(ctx context.Context, store *clickhouse.Store, computed []computedColumn, columnNames []string) error {
	if len(computed) == 0 {
		return nil
	}
	texts := make([]string, len(computed))
	for i, c := range computed {
		texts[i] = "(" + c.expression + ")"
	}
	lines, err := store.SelectStrings(ctx, "explain ast select "+strings.Join(texts, ", "), nil)
	if err != nil {
		return err
	}

	const expressionDepth = 4
	// ClickHouse also calls some functions that are written as identifiers, such as current_date.
	functions, unknownNames := make([][]string, len(computed)), make([][]string, len(computed))
	i := -1
	for _, line := range lines {
		node := syntaxNodePattern.FindStringSubmatch(line)
		if node != nil && len(node[1]) == expressionDepth {
			i++
		}
		if node == nil || i < 0 || i >= len(computed) {
			continue
		}
		switch kind, name := node[2], node[3]; kind {
		case "Function":
			functions[i] = append(functions[i], name)
		case "Identifier":
			// The identifier may be qualified, or name a subcolumn.
			used := slices.DeleteFunc(slices.Clone(columnNames), func(c string) bool { return !strings.Contains("."+name+".", "."+c+".") })
			if computed[i].usedColumns = append(computed[i].usedColumns, used...); !slices.Contains(columnNames, name) {
				unknownNames[i] = append(unknownNames[i], name)
			}
		case "ExpressionList", "Literal":
		default: // a subquery or a column matcher
			computed[i].isNondeterministic = true
		}
	}
	isParsed := i == len(computed)-1

	nondeterministic, err := findNondeterministicFunctions(ctx, store, slices.Concat(slices.Concat(functions...), slices.Concat(unknownNames...)))
	for i := range computed {
		callsNondeterministic := slices.ContainsFunc(slices.Concat(functions[i], unknownNames[i]), func(name string) bool {
			return nondeterministic[strings.ToLower(name)]
		})
		// An unknown name after IN may be a table, as in `id in vips`.
		mayReadTable := len(unknownNames[i]) > 0 && slices.ContainsFunc(functions[i], inOperatorPattern.MatchString)
		computed[i].isNondeterministic = computed[i].isNondeterministic || !isParsed || callsNondeterministic || mayReadTable
	}
	return err
}

// findNondeterministicFunctions returns, in lower case, those of names that are functions and not known to be deterministic.
func findNondeterministicFunctions(ctx context.Context, store *clickhouse.Store, names []string) (map[string]bool, error) {
	var params clickhouse.Params
	// The column "deterministic" exists from ClickHouse 26.5 on, hence the matcher.
	functions, err := store.Select[struct {
		Name, Origin  string
		AliasTo       string `json:"alias_to"`
		Deterministic *int
	}](ctx, fmt.Sprintf(`select columns('^(name|origin|alias_to|deterministic)$') from system.functions
		where not is_aggregate and has(arrayMap(n -> lower(n), %s), lower(name))`, params.Texts(names)), params)
	found := map[string]bool{}
	for _, f := range functions {
		isDeterministic := f.Origin == "System" && (deterministicPattern.MatchString(f.Name) || deterministicPattern.MatchString(f.AliasTo))
		if f.Deterministic != nil {
			isDeterministic = *f.Deterministic == 1
		}
		if !isDeterministic {
			found[strings.ToLower(f.Name)] = true
		}
	}
	return found, err
}

// deterministicPattern matches the common deterministic functions, for servers without system.functions.deterministic.
// Omitting a function is safe: a column that uses it is scanned instead of indexed.
var deterministicPattern = regexp.MustCompile(`^(?:` + strings.Join([]string{
	`plus|minus|multiply|divide|intDiv\w*|modulo\w*|negate|abs|sign|least|greatest|round\w*|floor|ceil|trunc|sqrt|pow|exp|log|log2|log10`,
	`equals|notEquals|less|greater|lessOrEquals|greaterOrEquals|and|or|not|xor|in|notIn|if|multiIf|caseWithExpression|transform`,
	`isNull|isNotNull|ifNull|nullIf|coalesce|assumeNotNull|isNaN|isFinite|_?CAST|accurateCast\w*|reinterpretAs\w+|bit(?:And|Or|Xor|Not|Test|ShiftLeft|ShiftRight)`,
	`to(?:U?Int|Float|Decimal|Date|IPv|UUID|Bool|String|FixedString|Nullable|LowCardinality|Interval|StartOf|DayOf|LastDayOf|YYYY|Relative|ISO|UnixTimestamp)\w*`,
	`to(?:Year|Quarter|Month|Week|Monday|Hour|Minute|Second|Timezone)|(?:add|subtract)(?:Second|Minute|Hour|Day|Week|Month|Quarter|Year)s`,
	`dateDiff|dateTrunc|age|formatDateTime|fromUnixTimestamp\w*`,
	`concat\w*|(?:length|lower|upper|substring|left|right|startsWith|endsWith|reverse)(?:UTF8)?|position\w*|trim\w*|replace\w+|splitBy\w+`,
	`empty|notEmpty|i?like|notI?Like|match|extract\w*|hex|unhex|domain\w*|path|protocol|(?:simple)?JSON(?:Extract\w*|Has|Length)`,
	`(?:sip|city|int|xx)Hash\d+|MD5|SHA\d+|tuple|tupleElement|map|map(?:Contains\w*|Keys|Values)|has|hasAny|hasAll|indexOf`,
	`array|array(?:Element|Map|Filter|Exists|All|Count|Sum|Min|Max|First|Last|Sort|Distinct|Concat|StringConcat)`,
}, "|") + `)$`)

// dependencies lists what a column's values depend on besides the table's parts.
type dependencies struct {
	// isVolatile is true if a value can change while its row does not, as an age does.
	isVolatile bool
	// storedColumns are volatile in the parts that do not store them.
	storedColumns []string
}

// findDependencies returns the transitive dependencies of the column name. path has the columns being visited, to stop
// at a cycle.
func findDependencies(computed []computedColumn, name string, path ...string) (all dependencies) {
	if slices.Contains(path, name) {
		return all
	}
	for _, c := range computed {
		if c.name != name {
			continue
		}
		own := dependencies{isVolatile: c.isNondeterministic}
		for _, used := range c.usedColumns {
			own.merge(findDependencies(computed, used, append(slices.Clip(path), name)...))
		}
		if c.isStored && (own.isVolatile || len(own.storedColumns) > 0) {
			own = dependencies{storedColumns: []string{name}}
		}
		all.merge(own)
	}
	return all
}

func (d *dependencies) merge(other dependencies) {
	d.isVolatile = d.isVolatile || other.isVolatile
	d.storedColumns = slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.storedColumns, other.storedColumns))))
}
