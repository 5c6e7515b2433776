package edit

import (
	"slices"
	"strings"

	"harness/schema"
	"harness/spec/outline"
)

const (
	bom    = "\ufeff"
	blanks = " \t"
)

// document is one valid version of a file. Its edits return the next text.
type document struct {
	text  string
	root  schema.Table
	items []outline.Item
	crlf  bool
}

// find returns the index of the item of that kind at path, or -1.
func (d *document) find(path []string, kind outline.Kind) int {
	return slices.IndexFunc(d.items, func(it outline.Item) bool { return it.Kind == kind && slices.Equal(it.Path, path) })
}

// last returns the index of the last item before limit that matches, or -1.
func (d *document) last(limit int, matches func(outline.Item) bool) int {
	for limit--; limit >= 0 && !matches(d.items[limit]); {
		limit--
	}
	return limit
}

func (d *document) lastChild(parent, limit int) int {
	return d.last(limit, func(it outline.Item) bool { return it.Kind == outline.Pair && it.Parent == parent })
}

// lastOfSection is the last pair under a header, or the header if it has none.
func (d *document) lastOfSection(header int) outline.Item {
	return d.items[max(header, d.lastChild(header, len(d.items)))]
}

func end(it outline.Item) int { return max(it.Key.End, it.Value.End) }

func under(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func (d *document) splice(start, end int, text string) string {
	return d.text[:start] + text + d.text[end:]
}

// native gives new text the line ends of the file.
func (d *document) native(text string) string {
	if d.crlf {
		return strings.ReplaceAll(text, "\n", "\r\n")
	}
	return text
}

func (d *document) lineStart(at int) int {
	if i := strings.LastIndexByte(d.text[:at], '\n'); i >= 0 {
		return i + 1
	}
	return len(d.text) - len(strings.TrimPrefix(d.text, bom))
}

// lineEnd is where the line end of at's line begins.
func (d *document) lineEnd(at int) int {
	if i := strings.IndexAny(d.text[at:], "\r\n"); i >= 0 {
		return at + i
	}
	return len(d.text)
}

// indent returns the blanks that begin at's line, and whether only they stand before at.
func (d *document) indent(at int) (indent string, first bool) {
	before := d.text[d.lineStart(at):at]
	rest := strings.TrimLeft(before, blanks)
	return before[:len(before)-len(rest)], rest == ""
}

// next passes blanks, line ends and comments.
func (d *document) next(at int) int {
	for {
		at = len(d.text) - len(strings.TrimLeft(d.text[at:], blanks+"\r\n"))
		if !strings.HasPrefix(d.text[at:], "#") {
			return at
		}
		at = d.lineEnd(at)
	}
}

// comma returns where the comma after a pair in braces stands, or -1.
func (d *document) comma(it outline.Item) int {
	if at := d.next(it.Value.End); d.text[at] == ',' {
		return at
	}
	return -1
}

// alone reports whether a pair in braces has its lines to itself.
func (d *document) alone(it outline.Item) bool {
	_, first := d.indent(it.Key.Start)
	lineEnd := d.lineEnd(it.Value.End)
	comma := d.comma(it)
	return first && comma < lineEnd && d.next(max(it.Value.End, comma+1)) > lineEnd
}

func (d *document) replace(pair int, value any) string {
	it := d.items[pair]
	text := formatValue(it.Path, value, !it.Inline)
	if list, ok := value.([]any); ok {
		if lines, ok := relist(d.text[it.Value.Start:it.Value.End], list, d.native("\n")); ok {
			return d.splice(it.Value.Start, it.Value.End, lines)
		}
	}
	return d.splice(it.Value.Start, it.Value.End, d.native(text))
}

// insert writes a new key in the form that its table has. The first known
// names of path exist.
func (d *document) insert(path []string, known int, value any) string {
	host, name := path[:known], path[known]
	value = With(nil, Change{path[known:], value})[name]
	path = path[:known+1]

	depth := tableDepth(path)
	braces := d.find(host, outline.Pair)
	header := d.find(host, outline.Header)
	dotted := d.last(len(d.items), func(it outline.Item) bool {
		return it.Kind == outline.Pair && under(it.Path, host) && len(it.Path)-it.Own < known
	})
	table, isTable := value.(schema.Table)
	switch {
	case braces >= 0:
		return d.insertInBraces(braces, formatPair(path, 1, value, false))
	case dotted >= 0 && (d.items[dotted].Inline || known >= depth || !isTable):
		it := d.items[dotted]
		return d.insertAfter(it, formatPair(path, len(path)-(len(it.Path)-it.Own), value, !it.Inline))
	case isTable && known < depth:
		return d.appendText(formatTables(path, table))
	case header >= 0:
		return d.insertAfter(d.lastOfSection(header), formatPair(path, 1, value, true))
	case known == 0:
		return d.splice(d.lineStart(0), d.lineStart(0), d.native(formatPair(path, 1, value, true)+"\n"))
	default:
		return d.appendText(FormatTable(host, schema.Table{name: value}))
	}
}

func (d *document) insertInBraces(table int, pair string) string {
	if last := d.lastChild(table, len(d.items)); last >= 0 {
		return d.insertAfter(d.items[last], pair)
	}
	inside := d.items[table].Value.Start + 1
	if d.text[inside] == '}' {
		pair += " "
	}
	return d.splice(inside, inside, " "+pair)
}

func (d *document) insertAfter(it outline.Item, pair string) string {
	at, lineEnd := end(it), d.lineEnd(end(it))
	indent, _ := d.indent(it.Key.Start)
	line := d.native("\n" + indent + pair)
	switch {
	case !it.Inline:
		return d.splice(lineEnd, lineEnd, line)
	case !d.alone(it):
		return d.splice(at, at, ", "+pair)
	case d.comma(it) >= 0:
		return d.splice(lineEnd, lineEnd, line+",")
	default:
		return d.splice(at, lineEnd, ","+d.text[at:lineEnd]+line)
	}
}

// appendText adds whole lines after a blank one. A file with no final newline stays so.
func (d *document) appendText(lines string) string {
	switch body := strings.TrimPrefix(d.text, bom); {
	case body == "":
	case strings.HasSuffix(body, "\n"):
		lines = "\n" + lines
	default:
		lines = "\n\n" + strings.TrimSuffix(lines, "\n")
	}
	return d.text + d.native(lines)
}

// remove cuts all that is written at or below path. It works from the end, so
// that the offsets of earlier items hold.
func (d *document) remove(path []string) string {
	work := *d
	for i, it := range slices.Backward(d.items) {
		if !under(it.Path, path) || it.Parent >= 0 && under(d.items[it.Parent].Path, path) {
			continue
		}
		switch {
		case it.Inline:
			work.text = work.cutInBraces(i)
		case it.Kind == outline.Pair:
			work.text = work.cutLines(work.lineStart(it.Key.Start), it.Value.End)
		default:
			work.text = work.cutSection(it.Key.Start, end(d.lastOfSection(i)))
		}
	}
	return work.text
}

// cutLines cuts from start, which begins a line, through the line of end.
func (d *document) cutLines(start, end int) string {
	if i := strings.IndexByte(d.text[end:], '\n'); i >= 0 {
		return d.splice(start, end+i+1, "")
	}
	return strings.TrimSuffix(strings.TrimSuffix(d.text[:start], "\n"), "\r")
}

// cutSection also takes one of the blank lines that set the section apart.
func (d *document) cutSection(start, end int) string {
	isBlank := func(at int) bool { return strings.Trim(d.text[at:d.lineEnd(at)], blanks) == "" }
	start = d.lineStart(start)
	following := len(d.text)
	if i := strings.IndexByte(d.text[end:], '\n'); i >= 0 {
		following = end + i + 1
	}
	switch atTop := start == d.lineStart(0); {
	case !isBlank(following):
	case atTop && following < len(d.text):
		end = following
	case !atTop && isBlank(d.lineStart(start-1)):
		start = d.lineStart(start - 1)
	}
	return d.cutLines(start, end)
}

func (d *document) cutInBraces(i int) string {
	it := d.items[i]
	start, end, comma := it.Key.Start, it.Value.End, d.comma(it)
	if d.alone(it) {
		return d.cutLines(d.lineStart(start), end)
	}
	if comma >= 0 {
		return d.text[:start] + strings.TrimLeft(d.text[end:comma], blanks) + strings.TrimLeft(d.text[comma+1:], blanks)
	}
	before, after := strings.TrimRight(d.text[:start], blanks), d.text[end:]
	if previous := d.lastChild(it.Parent, i); previous >= 0 {
		comma = d.comma(d.items[previous])
		return before[:comma] + before[comma+1:] + after
	}
	return before + strings.TrimLeft(after, blanks)
}
