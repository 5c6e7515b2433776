package event

import (
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// layout says where a forge's payload keeps each value: at the first of the
// paths that is there and not null.
type layout struct {
	action, repo, repoURL, number, url, sha, sender []string
	title, body, comment, ref                       []string
	// change is the pull or merge request itself.
	change       []string
	repoSegments int
}

type paths = []string

var (
	opaque layout

	// Gitea and Forgejo copy GitHub's payloads.
	github = layout{
		action: paths{"action"}, sender: paths{"sender.login"}, ref: paths{"ref"},
		repo: paths{"repository.full_name"}, repoURL: paths{"repository.html_url"}, repoSegments: 2,
		number:  paths{"pull_request.number", "issue.number", "number"},
		url:     paths{"pull_request.html_url", "issue.html_url"},
		sha:     paths{"pull_request.head.sha", "after"},
		title:   paths{"pull_request.title", "issue.title"},
		body:    paths{"pull_request.body", "issue.body"},
		comment: paths{"comment.body"},
		change:  paths{"pull_request"},
	}

	gitlab = layout{
		action: paths{"object_attributes.action"}, sender: paths{"user.username", "user_username"}, ref: paths{"ref"},
		repo: paths{"project.path_with_namespace"}, repoURL: paths{"project.web_url"}, repoSegments: 20,
		number: paths{"object_attributes.iid"},
		url:    paths{"object_attributes.url"},
		sha:    paths{"object_attributes.last_commit.id", "checkout_sha"},
		title:  paths{"object_attributes.title"},
		body:   paths{"object_attributes.description"},
		change: paths{"merge_request"},
	}
)

func (w *Webhook) layout() layout {
	switch w.Verify {
	case GitHub, Gitea:
		return github
	case GitLab:
		return gitlabLayout(w.gitlabKind())
	default:
		return opaque
	}
}

func (w *Webhook) gitlabKind() string { return w.payload.text(paths{"object_kind"}) }

func gitlabLayout(kind string) layout {
	at := gitlab
	if kind == "merge_request" {
		at.change = paths{"object_attributes"}
	}
	// A note or a pipeline refers to a merge request or issue, and a pipeline's own iid is not that one's number.
	if kind == "note" || kind == "pipeline" {
		at.number = paths{"merge_request.iid", "issue.iid"}
		at.title = paths{"merge_request.title", "issue.title"}
		at.body = paths{"merge_request.description", "issue.description"}
	}
	if kind == "note" {
		at.sha = paths{"merge_request.last_commit.id"}
		at.comment = paths{"object_attributes.note"}
	}
	return at
}

// maxEventName bounds a name that comes from the body, as the limit on headers bounds any other.
const maxEventName = 16 << 10

// extract returns a delivery's typed values. It also removes a secret from the
// payload, and sets Event where the body names the event.
func (w *Webhook) extract(trustedActors []string) Typed {
	p := &w.payload
	name := w.Event
	switch w.Verify {
	case Gitea:
		// Up to 1.14, Gitea put the hook's secret into every payload.
		w.payload = p.without("secret")
	case GitLab:
		name = w.gitlabKind()
	case StandardWebhooks:
		name = p.text(paths{"type"})
		w.Event = keep(name, len(name) <= maxEventName)
	default:
	}
	at := w.layout()
	action := p.text(at.action)
	repo := p.text(at.repo)
	link := p.text(at.url)
	sha := p.text(at.sha)
	t := Typed{
		Name:   keep(name, validWord(name)),
		Action: keep(action, validWord(action)),
		Repo:   keep(repo, validRepo(repo, at.repoSegments)),
		Number: parseNumber(p.first(at.number).Raw),
		URL:    keep(link, validURL(link, p.text(at.repoURL))),
		SHA:    keep(sha, validSHA(sha)),
	}
	if len(trustedActors) > 0 {
		sender := p.text(at.sender)
		t.Actor = keep(sender, ValidActor(sender) && listsName(trustedActors, sender))
	}
	return t
}

// keep copies a valid value, so that it does not hold the whole body in memory.
func keep(value string, valid bool) string {
	if !valid {
		return ""
	}
	return strings.Clone(value)
}

// draft is "" for an event that is not about a pull or merge request.
func (w *Webhook) draft() string {
	change := w.payload.first(w.layout().change)
	if !change.IsObject() && w.Verify.IsForge() && w.payload.get("issue.pull_request").IsObject() {
		// A comment on a pull request: GitHub marks the issue, Gitea its link to the pull request.
		return strconv.FormatBool(isTrue(w.payload.get("issue.draft")) || isTrue(w.payload.get("issue.pull_request.draft")))
	}
	if !change.IsObject() {
		return ""
	}
	return strconv.FormatBool(isTrue(change.Get("draft")) || isTrue(change.Get("work_in_progress")))
}

func isTrue(value gjson.Result) bool { return value.Type == gjson.True }

// fork says whether the change comes from another repository, and is "" when
// the payload does not tell. A repository's own "fork" flag is no answer: it is
// set for a branch of a repository that was itself forked.
func (w *Webhook) fork() string {
	change := w.payload.first(w.layout().change)
	if !change.IsObject() {
		return ""
	}
	from := change.Get("source_project_id")
	to := change.Get("target_project_id")
	if w.Verify != GitLab {
		from = change.Get("head.repo")
		to = w.payload.get("repository.full_name")
		if from.IsObject() {
			from = from.Get("full_name")
		}
	}
	if !from.Exists() || !to.Exists() {
		return ""
	}
	// The source is null once a fork has been deleted.
	return strconv.FormatBool(from.String() != to.String())
}

func (c *Channel) extract() Typed {
	var t Typed
	for key, value := range c.Meta {
		if validMetaKey(key) && validID(value) {
			if t.Meta == nil {
				t.Meta = map[string]string{}
			}
			t.Meta[key] = value
		}
	}
	return t
}
