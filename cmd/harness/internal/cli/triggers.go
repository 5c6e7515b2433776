package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/text"
	"harness/reconcile/source/webhook"
	"harness/spec"
	"harness/status"
)

func init() { register(triggersCommand) }

func triggersCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "triggers",
		Short: "Show each webhook and channel, what it fires, and its last error",
		Example: `  harness triggers
  harness triggers send webhook.forge payload.json --event-name pull_request`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			sources, err := a.client.Triggers(cmd.Context())
			if err != nil {
				return err
			}
			return a.show(api.OrEmpty(sources), func() { a.printSources(sources) })
		},
	}
	cmd.AddCommand(sendCommand(a))
	return cmd
}

func (a *app) printSources(sources []status.Source) {
	if len(sources) == 0 {
		a.out.Printf("No sources. Declare a [webhook.NAME] or a [channel.NAME], and name it in a harness's triggers.\n")
		return
	}
	t := &text.Table{Columns: []text.Column{
		{Title: "SOURCE"}, {Title: "STATE"}, {Title: "FIRES"},
		{Title: "LAST EVENT", Optional: 1}, {Title: "EVENTS", Optional: 2}, {Title: "URL", Wrap: true},
	}}
	for _, s := range sources {
		style := text.Dim
		if s.State.Up() {
			style = text.Good
		} else if s.State == status.SourceDown {
			style = text.Bad
		}
		var last string
		if !s.LastEvent.IsZero() {
			last = text.Relative(s.LastEvent, time.Now())
		}
		var counts []string
		for _, outcome := range slices.Sorted(maps.Keys(s.Events)) {
			counts = append(counts, fmt.Sprintf("%d %s", s.Events[outcome], outcome))
		}
		t.Row(text.Bold.Of(s.Name), style.Of(string(s.State)), text.Plain.Of(strings.Join(s.Harnesses, ", ")),
			text.Plain.Of(last), text.Plain.Of(strings.Join(counts, ", ")), text.Dim.Of(s.URL))
	}
	a.out.Table(t)
	gap := "\n"
	for _, s := range sources {
		if s.LastError != "" {
			a.out.Printf(gap+"%v %s\n", text.Warn.Of(s.Name+":"), s.LastError)
			gap = ""
		}
	}
}

func sendCommand(a *app) *cobra.Command {
	var eventName string
	cmd := &cobra.Command{
		Use:   "send webhook.NAME FILE",
		Short: "Sign a payload and deliver it to the local listener",
		Long: `Sign a payload with a webhook's secret and deliver it to the daemon's own
listener, as the forge would. The runs that it fires are real. FILE may be -
for standard input.`,
		Example: "  harness triggers send webhook.forge payload.json --event-name pull_request",
		Args:    needs("webhook.NAME", "FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			reply, err := a.send(cmd.Context(), args[0], args[1], eventName)
			if err != nil {
				return err
			}
			return a.show(reply, func() { a.printReply(reply) })
		},
	}
	cmd.Flags().StringVar(&eventName, "event-name", "", "send `NAME` in the event header, such as pull_request")
	return cmd
}

func (a *app) send(ctx context.Context, name, file, eventName string) (*webhook.Reply, error) {
	src, err := a.listeningWebhook(ctx, name)
	if err != nil {
		return nil, err
	}
	config := spec.Load(a.places.SpecOptions(), nil)
	def := config.Webhooks[strings.TrimPrefix(src.Name, "webhook.")]
	if def == nil || def.Err != nil {
		return nil, fmt.Errorf("cannot read the secret of %s from %s; run `harness check`",
			src.Name, a.places.Short(a.places.Config))
	}
	in := os.Stdin
	if file != "-" {
		in, err = os.Open(file)
		if err != nil {
			return nil, err
		}
		defer in.Close()
	}
	payload, err := io.ReadAll(io.LimitReader(in, def.MaxBody+1))
	if err != nil {
		return nil, err
	}
	if int64(len(payload)) > def.MaxBody {
		return nil, fmt.Errorf("%s is larger than the max_body of %s (%d bytes)", file, src.Name, def.MaxBody)
	}
	return webhook.Send(ctx, src.URL, config.Server.WebhookTLSCertFile, def, eventName, payload)
}

// listeningWebhook finds a webhook by its full or short name, or says why nothing can be sent to it.
func (a *app) listeningWebhook(ctx context.Context, name string) (status.Source, error) {
	sources, err := a.client.Triggers(ctx)
	if err != nil {
		return status.Source{}, err
	}
	fullName := "webhook." + strings.TrimPrefix(name, "webhook.")
	i := slices.IndexFunc(sources, func(s status.Source) bool { return s.Name == fullName })
	if i < 0 {
		return status.Source{}, fmt.Errorf("%q is no webhook; `harness triggers` lists the sources", name)
	}
	switch src := sources[i]; src.State {
	case status.SourceListening:
		return src, nil
	case status.SourceUnbound:
		return src, fmt.Errorf("no harness binds %s; add triggers = [%[1]q] to one", src.Name)
	case status.SourceDisabled:
		return src, errors.New(src.Name + " is disabled; remove enabled = false from its table")
	default:
		return src, fmt.Errorf("%s is %s: %s", src.Name, src.State, src.LastError)
	}
}

func (a *app) printReply(reply *webhook.Reply) {
	if reply.Decision != status.Fired {
		a.out.Printf("%v: verified, but it passed no filter. See --event-name, the webhook's events, and each harness's match and exclude.\n",
			text.Warn.Of(string(reply.Decision)))
	}
	for _, f := range reply.Firings {
		a.out.Printf("%v run %d %s\n", text.Bold.Of(f.Harness), f.RunID, f.Decision)
	}
}
