package spec

import (
	"regexp"
	"strings"

	"github.com/BurntSushi/toml"

	"harness/schema"
	"harness/spec/outline"
)

// syntaxProblem adds the table's name and a likely fix to the parser's complaint.
func (e excerpt) syntaxProblem(err toml.ParseError) *schema.Problem {
	offset := min(max(err.Position.Start, 0), len(e.text))
	message := strings.TrimSuffix(withoutValue(err.Message), ".") + "; " + syntaxFix(err.Message, lineAround(e.text, offset))
	var within key
	_ = outline.Walk(e.text, func(path []string, at int) {
		if k, whole := keyOf(path); whole && at <= offset {
			within = k
		}
	}) // it gets as far as the fault, which is enough
	if within != (key{}) {
		message = subject(within) + ": " + message
	}
	return e.problemAt(offset, message)
}

// withoutValue takes out of the parser's complaint the value that it quotes, which may be a secret that lacks its quotes.
func withoutValue(message string) string {
	for _, rule := range [][2]string{
		{`^expected value but found ".*" instead`, "expected a value, but found text without quotes"},
		{`^([Ii]nvalid (?:integer|float|datetime))(?: value)?:? (?:".*"|'.*')`, "$1"},
		{`^(not an? \w+ number|cannot use sign with non-decimal numbers): .*`, "$1"},
		{`^\S+ (is out of )`, "the number $1"},
		{`^(expected \w+ hexadecimal digits after '..'), but got .*`, "$1"},
	} {
		message = regexp.MustCompile("(?s)"+rule[0]).ReplaceAllString(message, rule[1])
	}
	return message
}

func lineAround(text string, offset int) string {
	line, _, _ := strings.Cut(text[lineStart(text, offset):], "\n")
	return line
}

func syntaxFix(message, line string) string {
	said := func(phrase string) bool { return strings.Contains(message, phrase) }
	switch {
	case strings.HasPrefix(line, "<<<<<<<"), strings.HasPrefix(line, "======="), strings.HasPrefix(line, ">>>>>>>"):
		return "resolve the merge conflict"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence"
	case said("0x0d"), said(`'\r'`):
		return "a line ends in a lone carriage return; save the file with LF or CRLF line ends"
	case said("UTF-8"), said("NULL"):
		return "save the file as UTF-8 text"
	case said("already"):
		return "remove or rename one of the two"
	case said("escape"), said("hexadecimal digits"):
		return `double the backslash, or put the text in 'single quotes'`
	case said("cannot contain newlines"):
		return `close the quote, or use """ for text of several lines`
	case strings.ContainsAny(line, "“”‘’"):
		return "use straight quotes"
	case strings.ContainsAny(line, "\u00a0\u200b\ufeff"):
		return "the line has an invisible character, such as a no-break space; type it again"
	case said("unexpected EOF"), said("array terminator"), said("table terminator"):
		return "look for a missing comma, bracket or quote before this point"
	case said(`found "True"`), said(`found "TRUE"`), said(`found "False"`), said(`found "FALSE"`), said(`found "yes"`):
		return "write true or false, in lower case"
	case said("expected value"), said("top-level item to end"), said("nvalid float"), said("nvalid integer"):
		return `text and durations need quotes, as in key = "text"`
	case said("table name"):
		return "write a header as [harness.NAME]"
	}
	return "write each setting as key = value"
}
