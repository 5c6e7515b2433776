package script

import (
	"path"
	"strings"
)

// operands says what an interpreter makes of the words that are no options.
type operands int

const (
	// scriptFile: the first names the script's file, and the rest are its arguments.
	scriptFile operands = iota
	// scriptText: the first is the script, and the rest are its arguments.
	scriptText
	// commandLine: they are joined with blanks, and a shell parses the result.
	commandLine
	// noScript: only an option gives a script.
	noScript
)

// interpreter describes the command line of a program that runs scripts. Options are listed with blanks between them.
type interpreter struct {
	operands operands
	// leading counts the operands, such as a host, after which options may still come.
	leading int
	// inline options take a script as their value, file options a script's file or module, and valued ones anything else.
	inline, file, valued string
	// switches take no value, and give the operands the meaning in switched.
	switches string
	switched operands
	// stdin says that without a script it reads one from standard input.
	stdin bool
	// shell says that its scripts are shell commands.
	shell bool
	// launcher says that it can run another program that its arguments name.
	launcher bool
}

// anyNumber is the leading of a program that takes options after all of its operands.
const anyNumber = 1 << 30

var interpreters = byName(map[string]interpreter{
	"sh ash bash rbash dash ksh mksh oksh pdksh zsh yash posh csh tcsh elvish xonsh": {
		switches: "-c", switched: scriptText, valued: "-o +o -O +O --rcfile --init-file", stdin: true, shell: true,
	},
	"fish":            {inline: "-c --command -C --init-command", valued: "-d -o -p -f", stdin: true, shell: true},
	"nu":              {inline: "-c --commands -e --execute", valued: "--config --env-config", stdin: true, shell: true},
	"pwsh powershell": {operands: commandLine, file: "-File -file", stdin: true},

	"python pypy ipython": {inline: "-c", file: "-m", valued: "-W -X", stdin: true},
	"node nodejs bun tsx ts-node": {
		inline: "-e --eval -p --print -pe", valued: "-r --require --import --loader -C --conditions", stdin: true,
	},
	"deno":       {inline: "eval --eval", file: "run", stdin: true},
	"perl":       {inline: "-e -E", valued: "-I -M -m", stdin: true},
	"ruby":       {inline: "-e", valued: "-I -r -C -E", stdin: true},
	"php":        {inline: "-r --run -B -R -E", file: "-f --file -F", valued: "-c -d -z", stdin: true},
	"lua luajit": {inline: "-e", valued: "-l", stdin: true},
	"r rscript":  {inline: "-e", file: "-f --file", stdin: true},
	"julia":      {inline: "-e --eval -E --print", valued: "-t -p -L -J", stdin: true},
	"osascript":  {inline: "-e", valued: "-l -s", stdin: true},
	"expect":     {inline: "-c", file: "-f", stdin: true},
	"tclsh":      {stdin: true},

	"awk gawk mawk nawk": {operands: scriptText, inline: "-e --source", file: "-f --file", valued: "-v --assign -F"},
	"sed gsed":           {operands: scriptText, inline: "-e --expression", file: "-f --file"},
	"psql":               {operands: noScript, leading: anyNumber, inline: "-c --command", file: "-f --file", valued: "-d -h -U -v", stdin: true},
	"mysql mariadb":      {operands: noScript, leading: anyNumber, inline: "-e --execute", valued: "-D -h -u", stdin: true},

	"ssh autossh": {
		operands: commandLine, leading: 1, stdin: true, shell: true,
		valued: "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w",
	},
	"watch parallel tmux": {operands: commandLine, valued: "-n --interval -j --jobs", shell: true, launcher: true},
	"su": {
		operands: noScript, leading: anyNumber, inline: "-c --command --session-command", valued: "-s -g -G",
		stdin: true, shell: true,
	},
	"runuser script nix-shell": {
		operands: noScript, leading: anyNumber, inline: "-c --command --run", shell: true, launcher: true,
	},
	"flock": {operands: noScript, leading: 1, inline: "-c --command", valued: "-w -E", shell: true, launcher: true},
	"env":   {operands: noScript, inline: "-S --split-string", valued: "-u --unset -C --chdir", shell: true, launcher: true},
	"npx":   {operands: noScript, inline: "-c --call", valued: "-p --package", shell: true, launcher: true},
	"sudo doas": {
		operands: noScript, switches: "-s --shell -i --login", switched: commandLine, stdin: true, shell: true, launcher: true,
		valued: "-u --user -g --group -h -p -C -D -R -T -U",
	},
	"timeout gtimeout nice ionice chrt taskset nohup setsid stdbuf time exec xargs busybox chroot unshare nsenter " +
		"setpriv gosu bwrap firejail systemd-run caffeinate sshpass docker podman kubectl uv poetry mise direnv": {
		operands: noScript, launcher: true,
	},
})

func byName(groups map[string]interpreter) map[string]interpreter {
	all := map[string]interpreter{}
	for names, in := range groups {
		for name := range strings.FieldsSeq(names) {
			all[name] = in
		}
	}
	return all
}

// lookup finds an interpreter by its path, whatever version its name ends in.
func lookup(program string) (interpreter, bool) {
	name := strings.TrimSuffix(strings.ToLower(path.Base(program)), ".exe")
	in, found := interpreters[strings.TrimRight(name, "0123456789.")]
	return in, found
}
