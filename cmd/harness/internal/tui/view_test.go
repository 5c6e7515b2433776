package tui

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"

	"harness/cmd/harness/internal/api"
	"harness/cmd/harness/internal/places"
	"harness/schema"
	"harness/status"
)

// filled returns a dashboard that has heard of n harnesses. Nothing runs its commands.
func filled(t testing.TB, p places.Places, n int) *model {
	m := newModel(t.Context(), Options{Places: p})
	now, cost := time.Now(), 1.5
	harnesses := make([]status.Harness, n)
	for i := range harnesses {
		harnesses[i] = status.Harness{
			Name: fmt.Sprintf("h%04d", i), Kind: "claude-code", Job: i%2 == 1, State: status.States[i%len(status.States)],
			Since: now, NextRun: &now, CostTodayUSD: &cost, Queued: i % 3, Description: "日本語 🙂",
			Note: strings.Repeat("a long 理由 ", i%20), LastRun: &status.Record{RunID: 1, Outcome: status.RunFailed, StartedAt: now},
		}
	}
	m.Update(feedUpdate{reset: true, client: api.NewClient(""), harnesses: harnesses})
	return m
}

func TestPropertyTheScreenAlwaysFits(t *testing.T) {
	dir := t.TempDir()
	p := places.Places{Home: dir, Config: filepath.Join(dir, "harness.toml"), State: status.Dir(dir)}
	if err := os.WriteFile(p.Config, []byte("[harness.h0000]\nharness = 'pi'\nprompt = '''\n日本語\nx'''\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	keys := []rune("jjkgGlnec?/xh1vdmorN]")
	keys = append(keys, tea.KeyEnter, tea.KeyEnter, tea.KeyEscape, tea.KeyEscape, tea.KeyDown, tea.KeyPgUp, tea.KeyPgDown, tea.KeyTab)
	rapid.Check(t, func(r *rapid.T) {
		m := filled(t, p, rapid.SampledFrom([]int{0, 1, 30}).Draw(r, "harnesses"))
		upTo := func(n int) int { return rapid.IntRange(0, n).Draw(r, "n") }
		for step := range 25 {
			switch kind := upTo(9); {
			case step == 0 || kind == 1:
				m.Update(tea.WindowSizeMsg{Width: minWidth + upTo(170), Height: minHeight + upTo(40)})
			case kind == 2:
				m.Update(feedUpdate{changed: map[string]*status.Harness{m.detail.name: nil}})
			case kind == 3:
				m.Update(feedUpdate{daemon: &api.Daemon{ConfigErrors: make([]schema.Problem, upTo(9))}})
			case kind == 4:
				runs := make([]status.Record, upTo(60))
				for i := range runs {
					runs[i] = status.Record{
						Harness: m.detail.name, RunID: int64(len(runs) - i), Phase: status.PhaseFinished, StartedAt: time.Now(),
						Outcome: status.Outcomes[i%len(status.Outcomes)], Error: strings.Repeat("a long 理由 ", i),
					}
				}
				m.Update(detailReply{name: m.detail.name, runs: runs})
			case kind == 5:
				m.Update(preview{target: m.target(), text: strings.Split(strings.Repeat(strings.Repeat("字", upTo(150))+"\n", upTo(70)), "\n")})
			default:
				key := tea.KeyPressMsg{Code: rapid.SampledFrom(keys).Draw(r, "key")}
				if key.Code > ' ' && key.Code < 0x7f {
					key.Text = string(key.Code)
				}
				m.Update(key)
			}
			lines := strings.Split(m.View().Content, "\n")
			for _, line := range lines {
				if len(lines) != m.height || ansi.StringWidth(line) > m.width {
					r.Fatalf("this is not %dx%d:\n%s", m.width, m.height, ansi.Strip(m.View().Content))
				}
			}
		}
	})
}

func BenchmarkKeyWithAThousandHarnesses(b *testing.B) {
	m := filled(b, places.Places{}, 1000)
	m.Update(tea.WindowSizeMsg{Width: 200, Height: 50})
	for b.Loop() {
		m.Update(tea.KeyPressMsg{Code: tea.KeyDown})
		m.View()
	}
}
