package delivery

import (
	"context"

	"github.com/muster-engine/muster/bitmapworker/delivery/webhook"
)

// webhookSink posts each delivery to url in signed batches, and skips those that an earlier attempt sent.
type webhookSink struct {
	url     string
	options webhook.Options
}

// Send implements [Sink].
func (s webhookSink) Send(ctx context.Context, payload *Payload, progress *Progress) error {
	endpoint, err := s.options.Open(s.url)
	if err != nil {
		return err
	}
	defer endpoint.Close()
	sender := endpoint.NewSender(payload.Header, progress.BatchesSent)
	if err = payload.forEachChange(ctx, func(id []byte, entered bool) error { return sender.Add(ctx, id, entered) }); err == nil {
		err = sender.Finish(ctx)
	}
	progress.BatchesSent, progress.MayHaveArrived = sender.Sent, sender.MayHaveArrived
	return err
}
