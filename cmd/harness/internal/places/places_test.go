package places

import (
	"os"
	"strings"
	"testing"
)

func find(t *testing.T, config, socket string, env ...string) Places {
	t.Helper()
	for _, name := range []string{"HARNESS_CONFIG", "HARNESS_SOCKET", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR"} {
		t.Setenv(name, "")
	}
	t.Setenv("HOME", "/home/me")
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	p, err := Find(config, socket)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestFindPrefersFlagsThenVariablesThenXDG(t *testing.T) {
	const defaults = "/home/me/.config/harness/harness.toml /home/me/.local/state/harness /home/me/.local/state/harness/harness.sock"
	xdg := []string{"XDG_CONFIG_HOME=/c", "XDG_STATE_HOME=/s", "XDG_RUNTIME_DIR=/r"}
	all := append([]string{"HARNESS_CONFIG=/h.toml", "HARNESS_SOCKET=/h.sock"}, xdg...)
	for _, c := range []struct {
		found Places
		want  string
	}{
		{find(t, "", ""), defaults},
		{find(t, "", "", "XDG_CONFIG_HOME=c", "XDG_STATE_HOME=s", "XDG_RUNTIME_DIR=r"), defaults},
		{find(t, "", "", xdg...), "/c/harness/harness.toml /s/harness /r/harness.sock"},
		{find(t, "", "", all...), "/h.toml /s/harness /h.sock"},
		{find(t, "~/f.toml", "/f.sock", all...), "/home/me/f.toml /s/harness /f.sock"},
	} {
		if got := c.found.Config + " " + string(c.found.State) + " " + c.found.Socket; got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestClientFollowsTheNoteUnlessASocketIsNamed(t *testing.T) {
	state := "XDG_STATE_HOME=" + t.TempDir()
	p := find(t, "", "", state)
	if err := os.Mkdir(string(p.State), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(p.State.SocketNote(), []byte("/noted.sock\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if noted, named := p.ClientSocket(), find(t, "", "/named.sock", state).ClientSocket(); noted != "/noted.sock" || named != "/named.sock" {
		t.Errorf("got %s and %s", noted, named)
	}
}

func TestShortAbbreviatesOnlyTheHomeDirectory(t *testing.T) {
	p := Places{Home: "/home/me"}
	for path, want := range map[string]string{"/home/me": "~", "/home/me/x": "~/x", "/home/mel/x": "/home/mel/x"} {
		if got := p.Short(path); got != want {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}
