package event

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"
)

// This file reads the fields that filters and groups compare. They are as the
// sender wrote them, so none may be rendered, logged or stored.

// Fields lists what match, exclude and group_by can name, beside "meta.KEY".
var Fields = []string{
	"name", "action", "repo", "number", "url", "sha", "actor", "sender",
	"branch", "label", "command", "draft", "fork", "outcome", "verdict",
}

// CheckField says why no event can have a field of this name.
func CheckField(name string) error {
	if key, ok := strings.CutPrefix(name, "meta."); ok {
		if key == "" || strings.ContainsFunc(key, unicode.IsControl) {
			return fmt.Errorf("the field %.80q has no printable key; write it like meta.queue", name)
		}
		return nil
	}
	if !slices.Contains(Fields, name) {
		return fmt.Errorf("unknown event field %q; use %s or meta.KEY", name, strings.Join(Fields, ", "))
	}
	return nil
}

// Field returns a field as one text to group by, or false if the event lacks it.
func (e *Envelope) Field(name string) (string, bool) {
	values := e.values(name)
	if len(values) == 0 {
		return "", false
	}
	if name == "label" {
		slices.Sort(values)
		return strings.Join(slices.Compact(values), "\x00"), true
	}
	return values[0], true
}

// values returns all that the event has for a field. Only name and label can have several.
func (e *Envelope) values(field string) []string {
	key, isMeta := strings.CutPrefix(field, "meta.")
	switch {
	case e.Run != nil && field == "outcome":
		return present(e.Run.Outcome)
	case e.Run != nil && field == "verdict":
		return present(e.Run.Verdict)
	case e.Channel != nil && isMeta:
		return present(e.Channel.Meta[key])
	case e.Webhook == nil:
		return nil
	case field == "name":
		return present(e.Webhook.name(), e.Webhook.Event)
	case field == "label":
		changed, _ := e.Webhook.changedLabels()
		return append(e.Webhook.labels(), changed...)
	}
	return present(e.Webhook.value(field))
}

// valuesToMatch is values, except that a change of labels matches by the labels
// that changed. Otherwise a job that fires on one label would fire again on every later one.
func (e *Envelope) valuesToMatch(field string) []string {
	if field == "label" && e.Webhook != nil {
		if changed, known := e.Webhook.changedLabels(); known {
			return changed
		}
	}
	return e.values(field)
}

func present(values ...string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return value == "" })
}

// value returns a field that has one value, or "".
func (w *Webhook) value(field string) string {
	at := w.layout()
	p := &w.payload
	switch field {
	case "action":
		return w.action()
	case "repo":
		return scalar(p.first(at.repo))
	case "number":
		return scalar(p.first(at.number))
	case "url":
		return scalar(p.first(at.url))
	case "sha":
		// All zeros is how a forge says that a ref was deleted.
		if sha := scalar(p.first(at.sha)); strings.Trim(sha, "0") != "" {
			return sha
		}
	case "sender":
		return scalar(p.first(at.sender))
	case "actor":
		if w.senderIsTrusted {
			return scalar(p.first(at.sender))
		}
	case "branch":
		return w.branch()
	case "command":
		return w.command()
	case "draft":
		return w.draft()
	case "fork":
		return w.fork()
	}
	return ""
}

// scalar returns a string, number or boolean as text, and "" for anything else.
func scalar(value gjson.Result) string {
	if value.Type == gjson.JSON {
		return ""
	}
	return value.String()
}

func (w *Webhook) action() string {
	at := w.layout().action
	if w.Verify == GitLab {
		// A release and a milestone have theirs at the top.
		at = append(slices.Clip(at), "action")
	}
	return scalar(w.payload.first(at))
}

// branch is the branch that the event happened to, or that its pull or merge
// request would be merged into. It is never one that an outsider named in a fork.
func (w *Webhook) branch() string {
	p := &w.payload
	if !w.Verify.IsForge() {
		return ""
	}
	if target := scalar(p.first(w.layout().targetBranch)); target != "" {
		return target
	}
	if w.Verify == GitLab && w.gitlabKind() == "pipeline" {
		if isTrue(p.get("object_attributes.tag")) {
			return ""
		}
		return scalar(p.get("object_attributes.ref"))
	}
	if run := p.get("workflow_run"); run.IsObject() {
		if scalar(run.Get("head_repository.full_name")) != w.value("repo") {
			return ""
		}
		return scalar(run.Get("head_branch"))
	}
	branch, isBranch := strings.CutPrefix(scalar(p.get("ref")), "refs/heads/")
	// The create and delete events give a bare name and its type.
	if refType := p.get("ref_type"); refType.Exists() {
		isBranch = refType.Str == "branch"
	}
	if !isBranch {
		return ""
	}
	return branch
}

// command is the first word of a comment. Deleting a comment does not give its command again.
func (w *Webhook) command() string {
	if w.action() == "deleted" {
		return ""
	}
	for word := range strings.FieldsSeq(scalar(w.payload.first(w.layout().comment))) {
		return word
	}
	return ""
}

// labels returns the labels that the issue, pull request or merge request has.
func (w *Webhook) labels() []string {
	// With this action, Gitea still lists the labels that it has just removed.
	if w.action() == "label_cleared" {
		return nil
	}
	at := w.layout()
	return labelNames(w.payload.first(at.labels), at.labelName)
}

// changedLabels returns the labels that the event is about, if it says so. Gitea never does.
func (w *Webhook) changedLabels() (labels []string, known bool) {
	p := &w.payload
	if w.Verify == GitHub {
		name := scalar(p.get("label.name"))
		return present(name), name != ""
	}
	// GitLab calls every change an update, and only a push has an oldrev.
	if w.Verify != GitLab || w.action() != "update" || w.gitlabKind() == "note" || p.get("object_attributes.oldrev").Str != "" {
		return nil, false
	}
	before := map[string]bool{}
	for _, name := range labelNames(p.get("changes.labels.previous"), gitlab.labelName) {
		before[name] = true
	}
	after := labelNames(p.get("changes.labels.current"), gitlab.labelName)
	return slices.DeleteFunc(after, func(name string) bool { return before[name] }), true
}

func labelNames(list gjson.Result, member string) (names []string) {
	list.ForEach(func(_, label gjson.Result) bool {
		if name := scalar(label.Get(member)); name != "" {
			names = append(names, name)
		}
		return true
	})
	return names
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

// fork says whether the change comes from outside the repository's own branches,
// and is "" when the payload does not tell. A repository's own "fork" flag is no
// answer: it is set for a branch of a repository that was itself forked.
func (w *Webhook) fork() string {
	change := w.payload.first(w.layout().change)
	if !change.IsObject() {
		return ""
	}
	// Anyone can open a pull request on Gitea by pushing to refs/for/BRANCH (AGit).
	// Its head names the base repository, and only the empty label gives it away.
	if change.Get("head.label").Raw == `""` {
		return "true"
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
