package pager

import (
	"bytes"
	"context"
	"unicode"
	"unicode/utf8"
)

const (
	noMatch = -1
	// searchSize is how much is searched at a time.
	searchSize = 1 << 20
	// rowsAboveMatch keeps some of what leads up to a match in sight.
	rowsAboveMatch = 3
	fileHeader     = "diff --git "
)

// search moves to the next match of query, and goes round at the end of the text.
// It starts from the current match while that is in sight, and otherwise from the screen's edge.
func (v *view) search(ctx context.Context, query string, backward bool) error {
	from, edge := v.top.start, int64(0)
	if backward {
		from, edge = v.end(), v.content.Size()
	}
	if v.top.start <= v.match && v.match < v.end() {
		from = v.match
		if !backward {
			from++
		}
	}
	at, err := v.find(ctx, query, from, backward)
	if at == noMatch && err == nil && ctx.Err() == nil {
		at, err = v.find(ctx, query, edge, backward)
	}
	if at == noMatch {
		v.missed = ctx.Err() == nil
		return err
	}
	v.match = at
	if v.top.start <= at && at < v.end() {
		return nil
	}
	above, err := v.rowsBefore(at+1, min(rowsAboveMatch+1, v.height))
	if len(above) > 0 {
		v.top = above[0]
	}
	return err
}

// nextFile moves the next file's header to the top.
func (v *view) nextFile(ctx context.Context, backward bool) error {
	from := v.top.start
	if backward {
		from = max(from-1, 0)
	}
	at, err := v.find(ctx, "\n"+fileHeader, from, backward)
	if at != noMatch || backward && ctx.Err() == nil {
		// No newline comes before the first header.
		v.top = row{start: at + 1}
	}
	return err
}

// find returns the offset of the first match that starts at or after from or, going backward,
// of the last that starts before it. It gives up when ctx ends.
func (v *view) find(ctx context.Context, query string, from int64, backward bool) (int64, error) {
	wanted := lower([]byte(query))
	for {
		start, end, index := from, min(from+searchSize, v.content.Size()), bytes.Index
		from = end
		if backward {
			start, end, index = max(start-searchSize, 0), start, bytes.LastIndex
			from = start
		}
		if start >= end {
			return noMatch, nil
		}
		// A match that starts in this part may end in the next.
		data, err := v.bytesAt(start, end+int64(len(wanted))-1)
		if err != nil {
			return noMatch, err
		}
		if i := index(lower(data), wanted); i >= 0 {
			return start + int64(i), nil
		}
		if ctx.Err() != nil {
			return noMatch, nil
		}
	}
}

// matchesIn returns the offset of each match of query in s.
func matchesIn(s, query string) (offsets []int) {
	data, wanted := lower([]byte(s)), lower([]byte(query))
	for at := 0; query != ""; at += len(wanted) {
		i := bytes.Index(data[at:], wanted)
		if i < 0 {
			break
		}
		at += i
		offsets = append(offsets, at)
	}
	return offsets
}

// lower puts data in lower case, in place. Unlike bytes.ToLower it moves no byte, so offsets stay true.
func lower(data []byte) []byte {
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case 'A' <= c && c <= 'Z':
			data[i] += 'a' - 'A'
		case c >= utf8.RuneSelf:
			r, size := utf8.DecodeRune(data[i:])
			if small := unicode.ToLower(r); utf8.RuneLen(small) == size {
				utf8.EncodeRune(data[i:], small)
			}
			i += size - 1
		}
	}
	return data
}
