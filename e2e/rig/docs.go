package rig

import (
	"os"
	"path/filepath"
	"regexp"
)

// Examples returns the fenced blocks in one language of a page, such as "docs/api.md". It has at least one.
func Examples(t T, page, language string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), page))
	var blocks []string
	for _, m := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllSubmatch(text, -1) {
		blocks = append(blocks, string(m[1]))
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no %s example: %v", page, language, err)
	}
	return blocks
}
