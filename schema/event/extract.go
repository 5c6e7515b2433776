package event

import "strings"

// layout says where a forge's payload keeps each value: at the first of the
// paths that is there and not null.
type layout struct {
	action, repo, repoURL, number, url, sha, sender []string
	title, body, comment, ref                       []string
	// change is the pull or merge request itself.
	change       []string
	repoSegments int
	// labels is a list of objects, and labelName the member that names each.
	labels       []string
	labelName    string
	targetBranch []string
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

		labels:       paths{"pull_request.labels", "issue.labels"},
		labelName:    "name",
		targetBranch: paths{"pull_request.base.ref"},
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

		labels:       paths{"labels", "object_attributes.labels", "merge_request.labels", "issue.labels"},
		labelName:    "title",
		targetBranch: paths{"object_attributes.target_branch", "merge_request.target_branch"},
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

// name is the event's name: from the body where the scheme has it there, and otherwise from the header.
func (w *Webhook) name() string {
	switch w.Verify {
	case GitLab:
		return w.gitlabKind()
	case StandardWebhooks:
		return w.payload.text(paths{"type"})
	default:
		return w.Event
	}
}

// maxEventName bounds a name that comes from the body, as the limit on headers bounds any other.
const maxEventName = 16 << 10

// extract returns a delivery's typed values. It also removes a secret from the
// payload, and sets Event where the body names the event.
func (w *Webhook) extract(trustedActors []string) Typed {
	p := &w.payload
	name := w.name()
	switch w.Verify {
	case Gitea:
		// Up to 1.14, Gitea put the hook's secret into every payload.
		w.payload = p.without("secret")
	case StandardWebhooks:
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
		w.senderIsTrusted = listsName(trustedActors, sender)
		t.Actor = keep(sender, w.senderIsTrusted && ValidActor(sender))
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
