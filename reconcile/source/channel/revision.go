package channel

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"harness/reconcile/source"
)

const (
	// protocolVersion is the revision that is asked for.
	protocolVersion = "2025-11-25"
	// sessionless is the first revision with no initialize, no sessions and no stream on GET.
	sessionless = "2026-07-28"
	// maxNamedRevisions bounds how many of a server's revisions an error lists.
	maxNamedRevisions = 5
)

// spoken lists the revisions that a server may choose. The first predates Streamable HTTP,
// but servers name it on that transport too.
var spoken = []string{"2024-11-05", "2025-03-26", "2025-06-18", protocolVersion}

func isSpoken(revision string) bool { return slices.Contains(spoken, revision) }

func isRevision(text string) bool {
	_, err := time.Parse(time.DateOnly, text)
	return err == nil
}

// revisionError lists the revisions of a server that has no stream in any that is spoken here.
type revisionError []string

func (e revisionError) Error() string {
	return fmt.Sprintf("the server speaks MCP revision %s, and Harness speaks %s; have the server offer one of those, with a stream on GET",
		strings.Join(e, " or "), strings.Join(spoken, ", "))
}

// explain returns a revisionError in place of a failure that comes from the server's revision.
func (c *client) explain(ctx context.Context, failure error) error {
	code := statusOf(failure)
	noStream := code == http.StatusMethodNotAllowed
	noSession := c.Epoch == "" && (code == http.StatusBadRequest || code == http.StatusNotFound || errors.Is(failure, errRefused))
	if !noStream && !noSession {
		return failure
	}
	offered := c.discover(ctx)
	foreign := slices.DeleteFunc(slices.Clone(offered), isSpoken)
	// A sessionless server may go on answering calls in our revisions, but it has no stream for them.
	if len(foreign) == 0 || !noStream && len(foreign) < len(offered) {
		return failure
	}
	return revisionError(foreign[:min(len(foreign), maxNamedRevisions)])
}

const discoverRequest = `{"jsonrpc":"2.0","id":1,"method":"server/discover","params":{"_meta":{` +
	`"io.modelcontextprotocol/protocolVersion":"` + sessionless + `",` +
	`"io.modelcontextprotocol/clientInfo":{"name":"harness","version":"1"},` +
	`"io.modelcontextprotocol/clientCapabilities":{}}}}`

// discover asks a sessionless server for its revisions, which it lists in its
// result or in its refusal of the one that asks. Any other server gives none.
func (c *client) discover(ctx context.Context) (revisions []string) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	asker := client{url: c.url, header: c.header, session: session{Protocol: sessionless}}
	req, err := asker.newRequest(ctx, http.MethodPost, []byte(discoverRequest))
	if err != nil {
		return nil
	}
	req.Header.Set("Mcp-Method", "server/discover")
	resp, err := source.Call(req)
	if err != nil {
		return nil
	}
	defer func() { _ = resp.Body.Close() }()
	response, err := asker.readResponse(ctx, resp)
	if err != nil {
		return nil
	}
	listed := gjson.GetBytes(response.Result, "supportedVersions")
	if refused, ok := errors.AsType[*jsonrpc.Error](response.Error); ok {
		listed = gjson.GetBytes(refused.Data, "supported")
	}
	for _, item := range listed.Array() {
		if isRevision(item.Str) {
			revisions = append(revisions, item.Str)
		}
	}
	return revisions
}
