package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

func dropIns(l *lab, t *table) {
	measure := func(files int) (save, checking figure) {
		l.within(func(l *lab) {
			for i := range files {
				l.write(fmt.Sprintf("%sd%d.toml", dropInDir, i), fmt.Sprintf("[harness.d%d]\nharness = \"command\"\nargv = [\"sleep\", \"900\"]\n", i))
			}
			h := l.serve("")
			checking = l.time(11, h.cli("check")...)
			save = h.saveOne(15)
		})
		return save, checking
	}
	few, _ := measure(10)
	many, checking := measure(1000)
	t.add("One save among 1,000 drop-ins", many, "among 10", few, within(2))
	t.add("`check` of 1,000 drop-ins", checking, "`harness version`", l.time(21, l.harness, "version"), within(20))
}

func transcripts(l *lab, t *table) {
	measure := func(files int) (start, idle figure) {
		l.within(func(l *lab) {
			// Claude Code names a project's folder after its directory. Half the files are this one's.
			project := strings.ReplaceAll(l.dir, "/", "-")
			old := time.Now().AddDate(0, 0, -30)
			for i := range files {
				folder := project
				if i%2 == 1 {
					folder = fmt.Sprint("-other-", i%200)
				}
				path := l.write(fmt.Sprintf(".claude/projects/%s/%d.jsonl", folder, i), `{"type":"user"}`+"\n")
				check(os.Chtimes(path, old, old))
			}
			h := l.serve(residentTable(l.resident("agent")) + "transcripts = \"claude-code\"\n")
			l.arrival()
			start = median(11, func(int) figure {
				l.run(h.cli("stop", "agent")...)
				l.sleep(50 * time.Millisecond)
				return l.untilReport("agent", func() { l.run(h.cli("start", "agent")...) })
			})
			l.sleep(2 * time.Second) // by then the daemon has given back the memory of those starts
			if files > 0 {
				idle = l.idleCPU(5*time.Second, h.pids())[0]
			}
		})
		return start, idle
	}
	none, _ := measure(0)
	start, idle := measure(10_000)
	t.add("`start` beside 10,000 old transcripts", start, "beside none", none, within(1.25))
	t.add("Idle CPU beside 10,000 old transcripts", idle, "the budget", noCPU, better(1))
}

type sized struct {
	work string
	aim  target
	got  figure
}

func scale(l *lab, t *table) {
	var small, large []sized
	l.within(func(l *lab) { small = setUpAndTime(l, 1) })
	l.within(func(l *lab) { large = setUpAndTime(l, 10) })
	for i, m := range large {
		t.add("At ten times the size: "+m.work, m.got, "a tenth of it", small[i].got, m.aim)
	}
}

const recordJobs = 100

// recordTables declares the jobs of makeRecords.
func recordTables() string {
	var b strings.Builder
	for i := range recordJobs {
		fmt.Fprintf(&b, "[harness.j%d]\nharness = \"command\"\nargv = [\"true\"]\ntriggers = [\"manual\"]\nkeep_runs = 1000\n", i)
	}
	return b.String()
}

// makeRecords gives each job n finished records, by queueing runs while it is paused and then cancelling them.
func (h *harness) makeRecords(n int) {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", h.path("harness.sock"))
	}
	transport := &http.Transport{MaxIdleConnsPerHost: recordJobs, DialContext: dial}
	defer transport.CloseIdleConnections()
	client := &http.Client{Transport: transport, Timeout: timeout}
	var jobs errgroup.Group
	for i := range recordJobs {
		jobs.Go(func() error {
			for _, verb := range slices.Concat([]string{"pause"}, slices.Repeat([]string{"trigger"}, n), []string{"stop"}) {
				resp, err := client.Post(fmt.Sprintf("http://harness/v1/harnesses/j%d/%s", i, verb), "", nil)
				err = cmp.Or(err, h.ctx.Err())
				if err == nil {
					err = expect(resp, "")
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(jobs.Wait())
	if got := strings.Count(h.run(h.cli("runs", "j0", "--limit", "1000", "--json")...), `"outcome": "cancelled"`); got != n {
		check(fmt.Errorf("a job has %d cancelled runs, and not %d", got, n))
	}
}

// setUpAndTime builds times over 200 residents, 1,000 schedules, 10,000 records and a log of a tenth of a GiB.
func setUpAndTime(l *lab, times int) []sized {
	h := &harness{lab: l, config: scheduleTables(1000*times) + recordTables()}
	l.launch(h, l.residents(200*times))
	h.makeRecords(100 * times)

	log := must(os.OpenFile(h.log("r0"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600))
	block := strings.Repeat(fmt.Sprintf(plainLine, 0, ""), 10_000)
	for range times << 30 / 10 / len(block) {
		must(log.WriteString(block))
	}
	check(log.Sync())
	check(log.Close())
	l.sleep(time.Second)

	results := []sized{{"memory, its own pages", noTarget, ownMemory(h.pids())}, {"one save", within(2), h.saveOne(9)}}
	for _, c := range []struct {
		args string
		aim  target
	}{
		{"describe j0", within(2)}, {"runs", within(2)}, {"runs j0", within(2)},
		{"logs r0 --lines 100", within(2)}, {"list", within(10)},
		{"daemon status", noTarget}, {"triggers", noTarget}, {"usage", noTarget},
		{"check", noTarget}, {"diff", noTarget}, {"reload", noTarget},
	} {
		rounds := 9
		if c.aim == noTarget {
			rounds = 3
		}
		results = append(results, sized{"`" + c.args + "`", c.aim, l.time(rounds, h.cli(strings.Fields(c.args)...)...)})
	}
	return results
}
