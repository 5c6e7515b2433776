package event

import (
	"slices"
	"strings"
)

// Type is a sort of event that a webhook can get, such as a push. Types serve
// only to warn of filters that cannot work: a delivery is never checked against them.
type Type struct {
	// Names and Actions hold all that those fields can be, and are empty where the sender chooses freely.
	Names, Actions []string
	// Fields lists the fields that such an event can have.
	Fields []string
}

// Types lists what a sender of this scheme is known to send.
func (s Scheme) Types() []Type {
	switch s {
	case GitHub:
		return githubTypes
	case Gitea:
		return giteaTypes
	case GitLab:
		return gitlabTypes
	default:
		return opaqueTypes
	}
}

const (
	issueFields  = "number url label"
	changeFields = issueFields + " sha branch draft fork"
)

// forgeType takes names between commas, and fields and actions between blanks.
func forgeType(names, fields, actions string) Type {
	t := Type{
		Names:   strings.Split(names, ","),
		Actions: strings.Fields(actions),
		Fields:  strings.Fields("name repo sender actor " + fields),
	}
	if len(t.Actions) > 0 {
		t.Fields = append(t.Fields, "action")
	}
	return t
}

var opaqueTypes = []Type{{Fields: []string{"name"}}}

const giteaIssueActions = "opened closed reopened edited deleted assigned unassigned label_updated label_cleared milestoned demilestoned"

// giteaTypes follows the source of Gitea 1.25. The action_run events are Forgejo's.
var giteaTypes = []Type{
	forgeType("action_run_failure", "", "failure"),
	forgeType("action_run_recover", "", "recover"),
	forgeType("action_run_success", "", "success"),
	forgeType("create", "branch", ""),
	forgeType("delete", "branch", ""),
	forgeType("fork", "", ""),
	forgeType("issue_comment", changeFields+" command", "created edited deleted"),
	forgeType("issues", issueFields, giteaIssueActions),
	forgeType("package", "", "created deleted"),
	forgeType("pull_request", changeFields, giteaIssueActions+" synchronized review_requested review_request_removed"),
	forgeType("pull_request_approved", changeFields, "reviewed"),
	forgeType("pull_request_comment", changeFields, "reviewed"),
	forgeType("pull_request_rejected", changeFields, "reviewed"),
	forgeType("push", "branch sha", ""),
	forgeType("release", "", "published updated deleted"),
	forgeType("repository", "", "created deleted"),
	forgeType("status", "", ""),
	forgeType("wiki", "", "created edited deleted"),
	forgeType("workflow_job", "", "queued waiting in_progress completed"),
	forgeType("workflow_run", "branch", "requested in_progress completed"),
}

// gitlabTypes follows GitLab's list of webhook events. Each has its object_kind, if any, and then its headers.
var gitlabTypes = []Type{
	forgeType("access_token,Resource Access Token Hook", "", ""),
	forgeType("build,Job Hook", "", ""),
	forgeType("deployment,Deployment Hook", "", ""),
	forgeType("emoji,Emoji Hook", "label branch draft fork", "award revoke"),
	forgeType("feature_flag,Feature Flag Hook", "", ""),
	forgeType("issue,Issue Hook,Confidential Issue Hook", issueFields, "open close reopen update"),
	forgeType("merge_request,Merge Request Hook,System Hook", changeFields,
		"open close reopen update merge approved unapproved approval unapproval"),
	forgeType("milestone,Milestone Hook", "number", "create close reopen delete"),
	forgeType("note,Note Hook,Confidential Note Hook", changeFields+" command", "create update"),
	forgeType("pipeline,Pipeline Hook", "number url branch draft fork", ""),
	forgeType("push,Push Hook,System Hook", "branch sha", ""),
	forgeType("release,Release Hook", "", "create update delete"),
	forgeType("tag_push,Tag Push Hook,System Hook", "sha", ""),
	forgeType("vulnerability,Vulnerability Hook", "url", ""),
	forgeType("wiki_page,Wiki Page Hook", "url", "create update delete"),
	forgeType("work_item,Issue Hook,Confidential Issue Hook", issueFields, "open close reopen update"),
	forgeType("Member Hook", "", ""),
	forgeType("Project Hook", "", ""),
	forgeType("Subgroup Hook", "", ""),
}

// synonyms holds, by field, the words that forges and their settings pages have for the same thing.
var synonyms = map[string][][]string{
	"name": {
		{"pull_request", "merge_request", "Merge Request Hook", "pull_request_target"},
		{"pull_request", "pull_request_sync", "pull_request_label", "pull_request_assign", "pull_request_milestone", "pull_request_review_request"},
		{"issues", "issue", "Issue Hook", "issue_label", "issue_assign", "issue_milestone"},
		{"issue_comment", "note", "Note Hook", "comment"},
		{"pull_request_review", "pull_request_approved", "pull_request_review_approved"},
		{"pull_request_review", "pull_request_rejected", "pull_request_review_rejected"},
		{"pull_request_review_comment", "pull_request_comment"},
		{"push", "Push Hook", "tag_push", "Tag Push Hook"},
		{"workflow_run", "pipeline", "Pipeline Hook"},
		{"workflow_job", "build", "Job Hook", "job"},
		{"gollum", "wiki", "wiki_page", "Wiki Page Hook"},
	},
	"action": {
		{"opened", "open"},
		{"reopened", "reopen"},
		{"closed", "close"},
		{"closed", "merge", "merged"},
		{"synchronize", "synchronized", "update"},
		{"labeled", "label_updated", "update"},
		{"unlabeled", "label_updated", "update"},
		{"edited", "update", "updated"},
		{"created", "create"},
		{"deleted", "delete"},
		{"submitted", "reviewed", "approved"},
	},
}

// Synonyms returns the words that mean on some forge what a name or an action means on another.
func Synonyms(field, word string) (words []string) {
	for _, alike := range synonyms[field] {
		if slices.Contains(alike, word) {
			words = append(words, alike...)
		}
	}
	return words
}
