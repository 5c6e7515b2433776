package outbox

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"harness/reconcile/source"
	"harness/runtime/helper"
	"harness/runtime/launch"
	"harness/runtime/output"
	"harness/spec"
	"harness/status"
)

const sendTimeout = 30 * time.Second

// payload is what a notifier gets. Slack and its kin show Text and ignore the rest.
type payload struct {
	status.Alert
	// Count is how many alerts this one stands for.
	Count int `json:"count"`
}

// Send makes a delivery. The secrets are masked in what is sent, and in the error.
func (d Delivery) Send(ctx context.Context, secrets []string) error {
	masker := output.NewMasker(secrets)
	p := payload{Alert: d.Item.Alert, Count: d.Item.Count}
	p.Text = output.Printable(masker.String(p.Text))
	if err := send(ctx, d.To, p); err != nil {
		return errors.New(output.Printable(masker.String(err.Error())))
	}
	return nil
}

func send(ctx context.Context, to *spec.Notify, p payload) error {
	if to.Err != nil {
		return to.Err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	if p.Count > 1 {
		p.Text = fmt.Sprintf("%s (the latest of %d)", p.Text, p.Count)
	}
	transport := run
	if len(to.Argv) == 0 {
		// Slack reads <...> as a mention or a link.
		p.Text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(p.Text)
		transport = post
	}
	body, err := json.Marshal(p)
	if err != nil {
		return err
	}
	err = transport(ctx, to, append(body, '\n'))
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no answer within %s", sendTimeout)
	}
	return err
}

func post(ctx context.Context, to *spec.Notify, body []byte) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.Target, bytes.NewReader(body))
	if err != nil {
		// The parser's own error would quote the secret.
		return fmt.Errorf("the url of notify.%s is malformed; check its env file", to.Name)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := source.Call(req)
	if err != nil {
		return err
	}
	_ = resp.Body.Close()
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the server answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return nil
}

// run discards the program's output, which could quote its credentials.
func run(ctx context.Context, to *spec.Notify, body []byte) error {
	env := os.Environ()
	for name, value := range to.Env {
		env = append(env, name+"="+value)
	}
	path, err := launch.LookPath(to.Argv[0], to.Dir, env)
	if err != nil {
		return err
	}
	cmd := helper.Command(ctx, path, to.Argv[1:]...)
	cmd.Args[0] = to.Argv[0]
	cmd.Dir = to.Dir
	cmd.Env = env
	cmd.Stdin = bytes.NewReader(body)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", to.Argv[0], err)
	}
	return nil
}
