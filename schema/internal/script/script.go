// Package script finds the parts of a command line that a shell or an interpreter would run as code.
package script

import (
	"path"
	"slices"
	"strings"
	"unicode"
)

// Script says where one interpreter takes its code from.
type Script struct {
	Program string
	// Text holds the arguments that are code, and File is the one that names a file of code.
	Text []string
	File string
	// Stdin says that standard input is code.
	Stdin bool
}

// Find returns a Script for each interpreter in argv. Any program may launch another, so
// it looks for an interpreter's name in every word. File and Stdin are set only where
// that word is likely to be a program, and not some value that is spelt like one.
func Find(argv []string) []Script { return find(argv, 0) }

// maxDepth bounds how far scripts within scripts are followed.
const maxDepth = 3

func find(argv []string, depth int) []Script {
	var found []Script
	launched := false  // an earlier word is a known launcher
	arguments := false // the remaining words are a script's arguments
	for i, word := range argv {
		in, known := lookup(word)
		// Names such as watch and script are also common subcommands.
		if !known || in.launcher && i > 0 && !launched {
			continue
		}
		s := in.parse(argv[i+1:])
		s.Program = word
		isProgram := !arguments && (i == 0 || launched || !isOption(argv[i-1]))
		if !isProgram {
			found = append(found, Script{Program: word, Text: s.Text})
			continue
		}
		found = append(found, s)
		launched = launched || in.launcher
		_, runsInterpreter := lookup(s.File) // as in `sudo -u node bash`, where node is a user
		arguments = len(s.Text) > 0 || s.File != "" && !runsInterpreter
		// A script such as `exec bash` hands standard input on, unless it redirects that.
		if line := strings.Join(s.Text, " "); in.shell && depth < maxDepth && !strings.Contains(line, "<") {
			found = append(found, handedOn(line, depth+1)...)
		}
	}
	return found
}

// handedOn returns the files and standard input that the commands of a shell script run.
func handedOn(line string, depth int) []Script {
	words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\n\"';()", r) })
	return slices.DeleteFunc(find(words, depth), func(s Script) bool { return s.File == "" && !s.Stdin })
}

func isOption(word string) bool { return len(word) > 1 && word[0] == '-' && word != "--" }

func listed(list, word string) bool { return slices.Contains(strings.Fields(list), word) }

// parser reads one interpreter's arguments.
type parser struct {
	interpreter
	args   []string
	script Script
	// fromStdin says that a shell was given -s, so that its operands are the script's arguments.
	fromStdin bool
	// extra holds scripts that run beside the main one, such as ssh's ProxyCommand.
	extra []string
}

func (in interpreter) parse(args []string) Script {
	p := &parser{interpreter: in, args: args}
	p.readOptions()
	s := &p.script
	switch {
	case p.operands == commandLine && s.File == "":
		s.Text = append(s.Text, p.args...)
	case len(p.args) == 0, len(s.Text) > 0, s.File != "":
	case p.operands == scriptText:
		s.Text = p.args[:1]
	case p.operands == scriptFile && !p.fromStdin:
		s.File = p.args[0]
	case p.operands == noScript && p.launcher:
		return *s // standard input goes to the program that it launches
	}
	noScriptGiven := len(s.Text) == 0 && s.File == ""
	namesStdin := listed("- /dev/stdin /dev/fd/0 /proc/self/fd/0", s.File) || slices.Equal(s.Text, []string{"-"})
	s.Stdin = in.stdin && noScriptGiven || namesStdin
	s.Text = slices.Concat(s.Text, p.extra)
	return *s
}

// readOptions consumes the options and the leading operands.
func (p *parser) readOptions() {
	for len(p.args) > 0 {
		word := p.args[0]
		switch {
		case word == "--":
			p.args = p.args[min(1+p.leading, len(p.args)):]
			return
		case p.takesValue(word):
			p.next()
			p.setValue(word, p.value())
		case strings.HasPrefix(word, "--"):
			p.readLong(p.next())
			p.skipUnknownValue(word)
		case isOption(word), p.shell && strings.HasPrefix(word, "+"):
			p.readShort(p.next())
		case p.leading > 0:
			p.next()
			p.leading--
		default:
			return
		}
		if p.script.File != "" {
			return
		}
	}
}

func (p *parser) next() (word string) {
	if len(p.args) > 0 {
		word, p.args = p.args[0], p.args[1:]
	}
	return word
}

// value takes the word that is an option's value. In `node -p -e CODE` and `deno run -A FILE`, other options come first.
func (p *parser) value() string {
	for len(p.args) > 1 && isFlag(p.args[0]) {
		p.next()
	}
	return p.next()
}

// isFlag reports whether a word is an option's name and no more.
func isFlag(word string) bool {
	return isOption(word) && !strings.ContainsFunc(word, func(r rune) bool { return r != '-' && !unicode.IsLetter(r) })
}

func (p *parser) takesValue(option string) bool {
	return listed(p.inline, option) || listed(p.file, option) || listed(p.valued, option)
}

func (p *parser) setValue(option, value string) {
	switch {
	case listed(p.inline, option):
		p.script.Text = append(p.script.Text, value)
	case listed(p.file, option):
		p.script.File = value
	case option == "-o" && strings.Contains(strings.ToLower(value), "command"):
		p.extra = append(p.extra, value)
	}
}

func (p *parser) readLong(word string) {
	option, value, _ := strings.Cut(word, "=")
	p.setValue(option, value)
	p.setSwitch(option)
}

// skipUnknownValue passes over the value of a long option that is not listed, if an inline script may
// follow it. It takes a word that is named like a script, such as cli.js, for the script.
func (p *parser) skipUnknownValue(option string) {
	if p.operands != scriptFile || strings.Contains(option, "=") || len(p.args) < 2 || isOption(p.args[0]) {
		return
	}
	if isOption(p.args[1]) && !listed(".js .mjs .cjs .ts .py .rb .pl .php .sh", path.Ext(p.args[0])) {
		p.next()
	}
}

// readShort reads combined options, such as -lc. The rest of the word, or else the next one, is a value.
func (p *parser) readShort(word string) {
	for i := 1; i < len(word); i++ {
		option := word[:1] + word[i:i+1]
		p.setSwitch(option)
		if !p.takesValue(option) {
			continue
		}
		rest := word[i+1:]
		if rest == "" || p.switches == "-c" { // a POSIX shell takes the next word even in `-oc pipefail`
			p.setValue(option, p.value())
			continue
		}
		p.setValue(option, rest)
		return
	}
}

func (p *parser) setSwitch(option string) {
	if listed(p.switches, option) {
		p.operands = p.switched
	}
	if p.shell && option == "-s" {
		p.fromStdin = true
	}
}
