package outbox

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"time"

	"harness/reconcile/source"
	"harness/runtime/helper"
	"harness/runtime/launch"
	"harness/runtime/output"
	"harness/schema"
	"harness/spec"
)

const sendTimeout = 30 * time.Second

// Send makes a delivery. Secrets are masked in what is sent, and in the error.
func (d Delivery) Send(ctx context.Context, masker *output.Masker) error {
	p := payload{Alert: d.Item.Alert, Count: d.Item.Count}
	p.Text = output.Printable(masker.String(p.Text))
	return masker.Error(send(ctx, d.To, p))
}

func send(ctx context.Context, to *spec.Notify, p payload) error {
	if to.Err != nil {
		return to.Err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	transport := run
	if len(to.Argv) == 0 {
		transport = post
	}
	err := transport(ctx, to, p)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no answer within %s", sendTimeout)
	}
	return err
}

func post(ctx context.Context, to *spec.Notify, p payload) error {
	m, err := encode(to.Format, p)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, to.Target, bytes.NewReader(m.body))
	if err != nil {
		// The parser's own error would quote the secret.
		return fmt.Errorf("the url of notify.%s is malformed; check its env file", to.Name)
	}
	req.Header = m.header
	if to.Format == schema.FormatDiscord {
		// Without wait, Discord answers with a success even if it does not save the message.
		query := req.URL.Query()
		query.Set("wait", "true")
		req.URL.RawQuery = query.Encode()
	}
	resp, err := source.Call(req)
	if err != nil {
		return err
	}
	_ = resp.Body.Close()
	err = source.CheckStatus(resp)
	if resp.StatusCode == http.StatusBadRequest {
		return fmt.Errorf("%w; check that format = %q suits the service", err, to.Format)
	}
	return err
}

// run discards the program's output, which could quote its credentials.
func run(ctx context.Context, to *spec.Notify, p payload) error {
	p.Text = p.summary()
	m, err := jsonMessage(p)
	if err != nil {
		return err
	}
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
	cmd.Stdin = bytes.NewReader(m.body)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", to.Argv[0], err)
	}
	return nil
}
