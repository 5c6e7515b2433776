package e2e

import (
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"harness/e2e/rig"
)

func TestWebhookListenerServesOnWhileItsNewAddressIsTaken(t *testing.T) {
	t.Parallel()
	r := faultRig(t)
	config := faultHook + commandTable("job", `triggers = ["webhook.in"]`, "true")
	r.Start(config)
	working := r.Listener("webhook")
	address, err := url.Parse(working)
	r.Check(err)
	moveTo := func(host string) {
		r.Save(strings.Replace(config, "127.0.0.1:0", net.JoinHostPort(host, address.Port()), 1))
	}
	wantServed := func(listener, id string) {
		t.Helper()
		if reply, err := postFaultHook(listener, id); err != nil || reply.Decision != "fired" {
			t.Fatalf("delivery %s got %+v, %v", id, reply, err)
		}
	}
	moveTo("127.0.0.1")
	r.OK("reload")
	wantServed(working, "own socket in the way")

	taken, err := net.Listen("tcp", "127.0.0.2:"+address.Port())
	r.Check(err)
	defer taken.Close()
	waitForRefusal := func(host string) {
		r.WaitDaemon("the error about "+host, func(d rig.Daemon) bool {
			return len(d.Listeners) == 1 && strings.Contains(d.Listeners[0].Error, host)
		})
	}
	for _, host := range []string{"0.0.0.0", "127.0.0.2"} {
		bound := strings.Count(r.DaemonLog(), "msg=listening")
		moveTo(host)
		waitForRefusal(host)
		time.Sleep(2500 * time.Millisecond) // past the next try
		wantServed(working, host)
		if strings.Count(r.DaemonLog(), "msg=listening") != bound {
			t.Errorf("trying %s closed the working socket", host)
		}
	}
	r.OK("daemon", "restart")
	waitForRefusal("127.0.0.2")
	wantServed(working, "next controller")

	taken.Close()
	moved := "http://127.0.0.2:" + address.Port()
	r.Eventually("the listener to move", func() bool { return r.Listener("webhook") == moved })
	wantServed(moved, "moved")
}
