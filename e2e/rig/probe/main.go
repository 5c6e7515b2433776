// Command probe is the child that tests put under the daemon. It takes its
// arguments as steps, in order, and then exits 0:
//
//	stdin         read standard input to its end, for record
//	record=FILE   append one JSON line: pid, argv, env, dir, stdin, tty, time
//	print=TEXT    print a line; eprint=TEXT does so on standard error
//	cat=FILE      print a file
//	touch=FILE    create a file
//	await=FILE    wait until the file exists
//	need=FILE     exit 1 unless the file exists
//	sleep=1s      sleep; hang sleeps until a signal comes
//	tick=10ms     print "tick 1", "tick 2" and so on, without end
//	ignore        ignore SIGTERM and SIGHUP
//	trap=FILE     at SIGTERM, create the file and exit 0
//	exit=N        exit with that code
//	--            what follows is only recorded
//
// $VAR is expanded in a FILE, as in await=gate-$HARNESS_RUN_ID. No probe lives beyond half an hour.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const lifetime = 30 * time.Minute

func main() {
	time.AfterFunc(lifetime, func() { os.Exit(98) })
	var p probe
	for _, arg := range os.Args[1:] {
		if arg == "--" {
			return
		}
		name, value, _ := strings.Cut(arg, "=")
		if err := p.step(name, value); err != nil {
			fmt.Fprintf(os.Stderr, "probe: %s: %v\n", arg, err)
			os.Exit(99)
		}
	}
}

type probe struct{ stdin []byte }

func (p *probe) step(name, value string) (err error) {
	file := os.ExpandEnv(value)
	switch name {
	case "stdin":
		p.stdin, err = io.ReadAll(os.Stdin)
	case "record":
		err = p.record(file)
	case "print":
		fmt.Println(value)
	case "eprint":
		fmt.Fprintln(os.Stderr, value)
	case "cat":
		var data []byte
		if data, err = os.ReadFile(file); err == nil {
			_, err = os.Stdout.Write(data)
		}
	case "touch":
		err = os.WriteFile(file, nil, 0o600)
	case "await":
		for !exists(file) {
			time.Sleep(20 * time.Millisecond)
		}
	case "need":
		if !exists(file) {
			os.Exit(1)
		}
	case "hang":
		time.Sleep(lifetime)
	case "sleep", "tick":
		var d time.Duration
		d, err = time.ParseDuration(value)
		for n := 1; err == nil && name == "tick"; n++ {
			fmt.Println("tick", n)
			time.Sleep(d)
		}
		time.Sleep(d)
	case "ignore":
		signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
	case "trap":
		trap(file)
	case "exit":
		var code int
		if code, err = strconv.Atoi(value); err == nil {
			os.Exit(code)
		}
	default:
		err = errors.New("no such step")
	}
	return err
}

func trap(file string) {
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	go func() {
		<-term
		if os.WriteFile(file, nil, 0o600) != nil {
			os.Exit(99)
		}
		os.Exit(0)
	}()
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

func (p *probe) record(file string) error {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	tty, ttyErr := os.Open("/dev/tty")
	if ttyErr == nil {
		defer tty.Close()
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	// One write, so that the lines of parallel probes do not mix.
	return json.NewEncoder(f).Encode(map[string]any{
		"pid": os.Getpid(), "argv": os.Args, "env": env, "dir": dir,
		"stdin": string(p.stdin), "tty": ttyErr == nil, "time": time.Now(),
	})
}
