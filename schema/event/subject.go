package event

import (
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// Subject is what an event is about: a repository, and perhaps one of its pull requests, issues or commits.
type Subject struct {
	Repo   string `json:"repo"`
	Number int    `json:"number,omitempty"`
	SHA    string `json:"sha,omitempty"`
	URL    string `json:"url,omitempty"`
}

// Subject returns the event's subject, which has no Repo if the event names none.
func (t *Typed) Subject() Subject {
	return Subject{Repo: t.Repo, Number: t.Number, SHA: t.SHA, URL: t.URL}
}

// String gives "acme/shop#12", "acme/shop@1a2b3c4" or "acme/shop", and "" for no subject.
func (s Subject) String() string {
	const shortSHA = 7
	switch {
	case s.Repo == "":
		return ""
	case s.Number != 0:
		return s.Repo + "#" + strconv.Itoa(s.Number)
	case len(s.SHA) > shortSHA:
		return s.Repo + "@" + s.SHA[:shortSHA]
	}
	return s.Repo
}

// ParseSubject reads "acme/shop#12" or "acme/shop".
func ParseSubject(text string) (Subject, error) {
	repo, number, numbered := strings.Cut(strings.TrimSpace(text), "#")
	s := Subject{Repo: repo, Number: parseNumber(number)}
	if !validRepo(repo, gitlab.repoSegments) || numbered && s.Number == 0 {
		return Subject{}, errors.New("write a repository, as acme/shop, or one of its pull requests or issues, as acme/shop#12")
	}
	return s, nil
}

// Covers reports whether other is in the repository of s, and has its number if s has one. Forges ignore case.
func (s Subject) Covers(other Subject) bool {
	return strings.EqualFold(s.Repo, other.Repo) && (s.Number == 0 || s.Number == other.Number)
}

// The subject comes before any payload in an event file, and mostly ends within usualHead bytes. Its
// longest value is a URL, of which JSON may write each byte as six.
const (
	usualHead   = 1 << 10
	longestHead = 6*maxURL + 4<<10
)

// ReadSubject reads the subject from the start of an event file, however large the payload is.
func ReadSubject(file io.ReaderAt) (Subject, error) {
	var typed gjson.Result
	for _, size := range []int{usualHead, longestHead} {
		head := make([]byte, size)
		n, err := file.ReadAt(head, 0)
		if err != nil && !errors.Is(err, io.EOF) {
			return Subject{}, err
		}
		// Unlike encoding/json, gjson reads a document that is cut short.
		typed = gjson.Get(borrow(head[:n]), "typed")
		if gjson.Valid(typed.Raw) {
			break
		}
	}
	return Subject{
		Repo:   strings.Clone(typed.Get("repo").Str),
		Number: int(typed.Get("number").Int()),
		SHA:    strings.Clone(typed.Get("sha").Str),
		URL:    strings.Clone(typed.Get("url").Str),
	}, nil
}
