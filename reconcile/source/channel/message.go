package channel

import (
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/tidwall/gjson"

	"harness/reconcile/source"
	"harness/schema/event"
	"harness/status"
)

const (
	eventMethod = "notifications/" + capability
	// maxEvent bounds a notification's content and meta together.
	maxEvent = 64 << 10
	// maxHold is the longest wait before an event that could not be stored is offered again.
	maxHold = 10 * time.Second
)

var (
	errOversize = errors.New("a notification was over 64 KiB")
	errForeign  = errors.New("a message was not " + eventMethod)
	errShape    = errors.New("a notification's content, or a value in its meta, was not a string")
)

// handle acts on one frame. After an error the frame has not been dealt with.
func (k *link) handle(ctx context.Context, f frame) error {
	if len(f.data) == 0 && !f.oversize {
		return nil
	}
	req, _ := decode(f.data).(*jsonrpc.Request)
	var (
		notification event.Channel
		unfit        error
	)
	switch {
	case f.oversize:
		unfit = errOversize
	case req == nil || (f.name != "" && f.name != "message"):
		unfit = errForeign
	case req.IsCall():
		// A failed answer is not fatal: a server that needs it ends the stream itself.
		if err := k.client.answer(ctx, req); err != nil && ctx.Err() == nil {
			k.log.V(1).Info("cannot answer the server", "source", k.source, "reason", err.Error())
		}
		return nil
	case req.Method != eventMethod:
		unfit = errForeign
	default:
		notification, unfit = parseNotification(req.Params)
	}
	if unfit != nil {
		k.tally.Refused(source.Dropped, unfit.Error())
		return nil
	}
	// The cursor is saved after the event, so a crash in between replays the event. This id marks the
	// replay as a duplicate.
	id := ""
	if f.id != "" {
		id = digest(k.client.Epoch, f.id, string(f.data))
	}
	return k.deliver(ctx, event.NewChannel(k.source, notification, time.Now()), id)
}

// deliver offers an event until it is on record. There is no sender to refuse
// while storage fails, so the stream waits, and later events keep their order.
func (k *link) deliver(ctx context.Context, e *event.Envelope, id string) error {
	for tries := 1; ; tries++ {
		delivery, err := k.sink.Deliver(context.WithoutCancel(ctx), e, id)
		if err == nil {
			k.tally.Decided(delivery.Decision, e.ReceivedAt)
			k.failures = 0
			return nil
		}
		if errors.Is(err, status.ErrQueuesFull) {
			k.tally.Refused(source.Unavailable, "an event was skipped: "+err.Error())
			return nil
		}
		if tries == 1 {
			k.tally.Refused(source.Unavailable, "an event is being held: "+err.Error())
		}
		sleep(ctx, min(source.Backoff(tries), maxHold))
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func parseNotification(params []byte) (event.Channel, error) {
	content := gjson.GetBytes(params, "content")
	meta := gjson.GetBytes(params, "meta")
	if content.Type != gjson.String || (meta.Type != gjson.Null && !meta.IsObject()) {
		return event.Channel{}, errShape
	}
	c := event.Channel{Content: content.Str, Meta: map[string]string{}}
	size := len(content.Str)
	for key, value := range meta.Map() {
		if value.Type != gjson.String {
			return event.Channel{}, errShape
		}
		c.Meta[key] = value.Str
		size += len(key) + len(value.Str)
	}
	if size > maxEvent {
		return event.Channel{}, errOversize
	}
	return c, nil
}
