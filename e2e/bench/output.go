package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

const (
	lastLine = "the-last-line"
	// The secret in the child's environment, of which Harness knows, is in one line of a thousand.
	secret = "bench-0123456789abcdef"

	plainLine    = "2027-01-02T12:00:00Z INFO request served method=GET path=/api/items/%06d status=200 took=12ms%s\n"
	colouredLine = "\x1b[2m12:00:00\x1b[0m \x1b[32mINFO\x1b[0m \x1b[1mrequest\x1b[0m served path=/api/items/%06d \x1b[36mstatus\x1b[0m=200%s\n"
	jsonLine     = `{"type":"user","message":{"content":[{"type":"tool_result","content":"item %06d is \"fine\"\n%s"}]}}` + "\n"
)

func outputRates(l *lab, t *table) {
	plain := l.sample("plain", plainLine, 25e6, lastLine)
	ourPlain := l.rate(ours, plain)
	t.add("Plain PTY output to a masked log", ourPlain, ptyFloor, l.rate(ptyFloor, plain), within(1/0.8))
	t.add("Plain PTY output to a masked log", ourPlain, tmux, l.rate(tmux, plain), noTarget)

	const colours = "Coloured PTY output to a stripped, masked log"
	coloured := l.sample("coloured", colouredLine, 25e6, lastLine)
	ourColoured := l.rate(ours, coloured)
	t.add(colours, ourColoured, ptyFloor, l.rate(ptyFloor, coloured), within(1/0.8))
	t.add(colours, ourColoured, tmux, l.rate(tmux, coloured), better(2))
	t.add(colours, ourColoured, "supervisord (a pipe, unmasked)", l.rate(supervisord, coloured), noTarget)

	const streams = "JSON stream, masked"
	stream := l.sample("stream", jsonLine, 100e6, `{"type":"`+lastLine+`"}`)
	ourStream := l.streamRate(stream)
	t.add(streams, ourStream, "pm2 (unmasked)", l.rate(pm2, stream), better(2))
	t.add(streams, ourStream, "supervisord (unmasked)", l.rate(supervisord, stream), noTarget)
	t.add(streams, ourStream, pipeFloor, l.rate(pipeFloor, stream), noTarget)
}

// sample writes a file of about size bytes that ends with a secret and then last.
func (l *lab) sample(name, format string, size int, last string) string {
	var b strings.Builder
	for i := 1; b.Len() < size; i++ {
		fmt.Fprintf(&b, format, i, "")
		if i%1000 == 0 {
			fmt.Fprintf(&b, format, i, " "+secret)
		}
	}
	fmt.Fprintf(&b, format, 0, " "+secret)
	return l.write(name, b.String()+last+"\n")
}

// emitter writes a script that reports, waits to be released and prints the sample.
func (l *lab) emitter(script, sample string) (release func()) {
	gate := l.fifo("gate")
	l.write(script, fmt.Sprintf("#!/bin/sh\necho \"emit $$\" >%s\nread go <%s\ncat %s\nexec sleep 900\n",
		l.path("arrivals"), gate.Name(), sample))
	return func() { must(gate.WriteString("\n")) }
}

func (l *lab) rate(name, sample string) figure {
	if !available(name) {
		return figure{}
	}
	return median(3, func(int) (rate figure) {
		l.within(func(l *lab) {
			release, s := l.emitter("emit", sample), l.supervisor(name)
			if h, ok := s.(*harness); ok {
				h.serve(residentTable(program{"emit", []string{l.path("emit")}}) + secretEnv)
				l.arrival()
			} else {
				l.launch(s, []program{{"emit", []string{l.path("emit"), "now"}}})
			}
			rate = l.untilLogged(sample, s.log("emit"), name == ours, release)
		})
		return rate
	})
}

const secretEnv = `env = { API_TOKEN = "` + secret + `" }` + "\n"

// streamRate has the sample printed by a stand-in for the agent, since only an agent's run is a stream.
func (l *lab) streamRate(sample string) figure {
	return median(3, func(int) (rate figure) {
		l.within(func(l *lab) {
			release := l.emitter("bin/claude", sample)
			h := l.serve("[harness.emit]\nharness = \"claude-code\"\nprompt = \"go\"\ntriggers = [\"manual\"]\n" + secretEnv)
			l.run(h.cli("trigger", "emit")...)
			l.arrival()
			rate = l.untilLogged(sample, l.path(stateDir+"jobs/emit/1.stream.jsonl"), true, release)
		})
		return rate
	})
}

// untilLogged times from the release to the last line's being in the log.
func (l *lab) untilLogged(sample, log string, masks bool, release func()) figure {
	l.sleep(100 * time.Millisecond)
	began := time.Now()
	release()
	var end []byte
	l.await("the last line in "+log, 2*time.Millisecond, func() bool {
		end = fileEnd(log)
		return bytes.Contains(end, []byte(lastLine))
	})
	elapsed := time.Since(began)
	if masks && (!bytes.Contains(end, []byte("[REDACTED]")) || bytes.Contains(end, []byte("\x1b"))) {
		check(fmt.Errorf("%s is not stripped and masked: %q", log, end))
	}
	return figure{float64(must(os.Stat(sample)).Size()) / 1e6 / elapsed.Seconds(), megabytesSec}
}

// fileEnd is empty for a log that is between two files of a rotation.
func fileEnd(path string) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	end := make([]byte, 256)
	n, _ := f.ReadAt(end, max(0, must(f.Seek(0, io.SeekEnd))-int64(len(end))))
	return end[:n]
}
