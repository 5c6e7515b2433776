package text

import (
	"strconv"
	"strings"
	"unicode"
)

// Escaped writes each character that would not show, other than a tab or a line's end, as an escape such as \x1b.
// It is for text that a person is asked to approve: Safe drops a control sequence with all that it encloses.
func Escaped(s string) string {
	var out strings.Builder
	for _, r := range strings.ReplaceAll(s, "\r\n", "\n") {
		if unicode.IsPrint(r) || r == '\n' || r == '\t' {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}
