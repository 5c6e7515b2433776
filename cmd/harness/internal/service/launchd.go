package service

import (
	"context"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"

	"harness/cmd/harness/internal/places"
)

const label = "local.harness"

func launchd(p places.Places) Manager {
	path := filepath.Join(p.Home, "Library", "LaunchAgents", label+".plist")
	domain := fmt.Sprintf("gui/%d", os.Getuid())
	job := domain + "/" + label
	bootstrap := []string{"launchctl", "bootstrap", domain, path}
	bootout := []string{"launchctl", "bootout", job}
	return Manager{
		Path:   path,
		Render: plist,
		Advice: "Its log is " + p.Short(p.State.DaemonLog()) + ".",
		enable: commands([]string{"launchctl", "enable", job}),
		Start: func(ctx context.Context) error {
			switch loaded, running := jobState(ctx, job); {
			case running:
				return nil
			case loaded:
				// A job stays loaded after it exits. bootstrap refuses it then, and kickstart would not read the new file.
				return commands(bootout, bootstrap)(ctx)
			default:
				return commands(bootstrap)(ctx)
			}
		},
		disable: func(ctx context.Context) error {
			if loaded, _ := jobState(ctx, job); !loaded {
				return nil // bootout would fail
			}
			return commands(bootout)(ctx)
		},
	}
}

func jobState(ctx context.Context, job string) (loaded, running bool) {
	description, err := run(ctx, "launchctl", "print", job)
	return err == nil, strings.Contains(description, "state = running")
}

func plist(d Daemon) (string, error) {
	var env strings.Builder
	for _, v := range d.Env {
		fmt.Fprintf(&env, "    <key>%s</key><string>%s</string>\n", v.Name, html.EscapeString(v.Value))
	}
	return fmt.Sprintf(`<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- %s. -->
<plist version="1.0">
<dict>
  <key>Label</key><string>%s</string>
  <key>ProgramArguments</key>
  <array><string>%s</string><string>daemon</string></array>
  <key>EnvironmentVariables</key>
  <dict>
%s  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>600</integer>
  <key>StandardErrorPath</key><string>%s</string>
</dict>
</plist>
`, marker, label, html.EscapeString(d.Executable), env.String(), html.EscapeString(d.Log)), nil
}
