package outbox

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"harness/schema"
	"harness/status"
)

// maxText is the most characters of an alert's text that a chat service is sent. With its
// escapes and its count, that fits Discord's 2,000 characters and ntfy's 4,096 bytes.
const maxText = 950

// brokenAt reads as "@", and its zero-width space keeps "@all" from being a mention.
const brokenAt = "@\u200b"

var (
	// Slack reads <...> as a mention or a link, and Mattermost, which takes the same posts, reads @NAME.
	slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "@", brokenAt)
	// Google Chat reads <users/all> as a mention. No escape is common to the services that take bare text.
	textEscaper = strings.NewReplacer("<", "‹", ">", "›", "@", brokenAt)
	// Discord reads Markdown.
	discordEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "~", `\~`, "`", "\\`", "|", `\|`, "[", `\[`, "<", `\<`)
)

// payload is an alert as a program gets it. Slack and its kin show Text and ignore the rest.
type payload struct {
	status.Alert
	// Count is how many alerts this one stands for.
	Count int `json:"count"`
}

// summary is the line that a person reads.
func (p payload) summary() string {
	if p.Count > 1 {
		return fmt.Sprintf("%s (the latest of %d)", p.Text, p.Count)
	}
	return p.Text
}

// message is an alert in the form that its receiver takes.
type message struct {
	header http.Header
	body   []byte
}

// object is a JSON object of a service's API.
type object map[string]any

// encode writes an alert for a service, so that nothing in its text can mention anybody.
func encode(format schema.NotifyFormat, p payload) (message, error) {
	if runes := []rune(p.Text); len(runes) > maxText && format != schema.FormatSlack {
		p.Text = string(runes[:maxText]) + "…"
	}
	text := p.summary()
	switch format {
	case schema.FormatDiscord:
		return jsonMessage(object{"content": discordEscaper.Replace(text), "allowed_mentions": object{"parse": []string{}}})
	case schema.FormatTeams:
		return jsonMessage(teamsCard(text))
	case schema.FormatNtfy:
		header := http.Header{"Content-Type": {"text/plain; charset=utf-8"}, "Title": {"Harness: " + string(p.Kind)}}
		return message{header: header, body: []byte(text)}, nil
	case schema.FormatText:
		return jsonMessage(object{"text": textEscaper.Replace(text)})
	default:
		p.Text = slackEscaper.Replace(text)
		return jsonMessage(p)
	}
}

// teamsCard uses a RichTextBlock, which takes no Markdown. A card mentions only those whom it lists as entities.
func teamsCard(text string) object {
	card := object{
		"$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
		"type":    "AdaptiveCard",
		"version": "1.2",
		"body":    []object{{"type": "RichTextBlock", "inlines": []object{{"type": "TextRun", "text": text}}}},
	}
	attachment := object{"contentType": "application/vnd.microsoft.card.adaptive", "contentUrl": nil, "content": card}
	return object{"type": "message", "attachments": []object{attachment}}
}

func jsonMessage(v any) (message, error) {
	body, err := json.Marshal(v)
	return message{header: http.Header{"Content-Type": {"application/json"}}, body: append(body, '\n')}, err
}
