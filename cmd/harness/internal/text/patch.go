package text

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"unicode/utf8"
)

// Patch prints a patch for a person to read, a piece at a time. Nothing in a
// changed line is hidden: control codes are Escaped. A binary file's data is left out.
func (p *Printer) Patch(patch io.Reader) error {
	pieces := bufio.NewScanner(patch)
	pieces.Split(scanPieces)
	out := bufio.NewWriter(p)
	var lines patchLines
	var style Style
	for lineBegins := true; pieces.Scan() && p.Err == nil; {
		piece := pieces.Bytes()
		hidden := lines.inBinary
		if lineBegins {
			style = lines.next(piece)
			hidden = hidden && lines.inBinary
		}
		piece, lineBegins = bytes.CutSuffix(piece, []byte("\n"))
		if hidden {
			continue
		}
		_, _ = out.WriteString(p.paint(style, Escaped(string(piece)))) // Flush returns the error
		if lineBegins {
			_ = out.WriteByte('\n')
		}
	}
	return errors.Join(pieces.Err(), out.Flush())
}

// scanPieces splits text into lines, with their ends, and a long line between two characters.
func scanPieces(data []byte, atEOF bool) (advance int, piece []byte, err error) {
	const longest = 16 << 10
	end := bytes.IndexByte(data, '\n') + 1
	switch {
	case end > 0:
	case atEOF && len(data) > 0:
		end = len(data)
	case len(data) > longest:
		end = longest
		for end > longest-utf8.UTFMax && !utf8.RuneStart(data[end]) {
			end--
		}
	default:
		return 0, nil, nil
	}
	return end, data[:end], nil
}

// patchLines follows which part of a patch a line is in.
type patchLines struct{ inHunk, inBinary bool }

// next takes the start of a line, and returns the line's style.
func (l *patchLines) next(line []byte) Style {
	switch {
	case bytes.HasPrefix(line, []byte("diff --git ")):
		*l = patchLines{}
	case bytes.HasPrefix(line, []byte("GIT binary patch")):
		l.inBinary = true
	case bytes.HasPrefix(line, []byte("@@")):
		l.inHunk = true
		return Accent
	case !l.inHunk:
	case line[0] == '+':
		return Good
	case line[0] == '-':
		return Bad
	default:
		return Plain
	}
	return Bold
}
