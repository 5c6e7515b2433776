package service

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"harness/cmd/harness/internal/places"
)

func systemd(p places.Places) Manager {
	const unit = "harness.service"
	systemctl := func(args ...string) []string { return append([]string{"systemctl", "--user"}, args...) }
	return Manager{
		Path:   filepath.Join(p.ConfigHome(), "systemd", "user", unit),
		Render: Unit,
		Advice: "Its log is `journalctl --user -u harness`. " +
			"To keep it running after you log out, run `loginctl enable-linger`.",
		enable:  commands(systemctl("daemon-reload"), systemctl("enable", unit)),
		Start:   commands(systemctl("start", unit)),
		disable: commands(systemctl("disable", "--now", unit)),
	}
}

// Unit renders a systemd user unit.
func Unit(d Daemon) (string, error) {
	if strings.ContainsAny(strconv.Quote(d.Executable)[1:], `\'`) {
		return "", fmt.Errorf("systemd cannot run %q, whose path has a quote, a backslash or a control character; "+
			"install it elsewhere", d.Executable)
	}
	var env strings.Builder
	for _, v := range d.Env {
		env.WriteString("Environment=" + quote(v.Name+"="+v.Value) + "\n")
	}
	return fmt.Sprintf(`# %s. Put changes in a drop-in: systemctl --user edit harness
[Unit]
Description=Harness: keeps coding agents and scripts running

[Service]
Type=exec
ExecStart=%[2]s daemon
ExecReload=%[2]s reload
%[3]sRestart=on-failure
RestartSec=2
# Only the daemon gets SIGTERM. It stops each process within that one's own stop_grace.
KillMode=mixed
TimeoutStopSec=10min
# One agent that runs out of memory must not end the others.
OOMPolicy=continue
# max_memory and max_processes then get a cgroup.
Delegate=memory pids

[Install]
WantedBy=default.target
`, marker, quote(d.Executable), env.String()), nil
}

// quote makes s one word of a unit file, which has C's escapes and its own % specifiers.
func quote(s string) string { return strconv.Quote(strings.ReplaceAll(s, "%", "%%")) }
