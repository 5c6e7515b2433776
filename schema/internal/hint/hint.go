// Package hint finds what a person probably meant to type.
package hint

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that word is most likely a typo of, or "".
func Nearest(word string, candidates []string) string {
	best, limit := "", min(3, len(word)/4+2)
	if len(word) < 4 {
		limit = 1
	}
	word = strings.ToLower(word)
	for _, c := range candidates {
		if gap := len(c) - len(word); gap > limit || -gap > limit {
			continue
		}
		if d := levenshtein.ComputeDistance(word, strings.ToLower(c)); d <= limit && d <= len(c)/2 {
			best, limit = c, d-1
		}
	}
	return best
}
