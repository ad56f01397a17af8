// Package manual_test checks the links between the pages of the manual.
package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	localLinkPattern   = regexp.MustCompile(`\]\(([^:#)]*)(?:#([^)]+))?\)`)
	headingPattern     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuationPattern = regexp.MustCompile(`[^\w -]`)
)

func TestLinks_TargetsAndAnchorsExist(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md", "sql/migrations/*.md"} {
		pages, err := filepath.Glob("../../" + pattern)
		require.NoError(t, err)
		require.NotEmpty(t, pages, pattern)
		for _, page := range pages {
			for _, link := range localLinkPattern.FindAllStringSubmatch(readFile(t, page), -1) {
				target, anchor := page, link[2]
				if link[1] != "" {
					target = filepath.Join(filepath.Dir(page), link[1])
				}
				if _, err := os.Stat(target); assert.NoError(t, err, page) && anchor != "" {
					assert.Contains(t, listAnchors(readFile(t, target)), anchor, "%s links to %s", page, target)
				}
			}
		}
	}
}

// listAnchors returns the anchor that GitHub generates for each heading of page.
func listAnchors(page string) (names []string) {
	for _, match := range headingPattern.FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuationPattern.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
