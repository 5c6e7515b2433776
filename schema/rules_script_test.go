package schema

import (
	"strings"
	"testing"
)

// scripted declares a command from words with commas between them. <P> stands for the prompt, and <F> for its file.
func scripted(words string) string {
	delivery := "stdin"
	switch {
	case strings.Contains(words, "<P>"):
		delivery = "argv"
	case strings.Contains(words, "<F>"):
		delivery = "file"
	}
	argv := strings.NewReplacer(",", "''', '''", "<P>", "{{ prompt }}", "<F>", "{{prompt_file}}").Replace(words)
	return `harness = "command" | triggers = ["webhook.gh"] | argv = ['''` + argv + `'''] | prompt_delivery = "` + delivery + `" | `
}

const outsidersPrompt = `untrusted_inline = true | prompt_template = "{{untrusted event.title}}"`

func TestAnOutsidersTextIsNeverPartOfAScript(t *testing.T) {
	for words := range strings.Lines(`sh,-c,echo '<P>' >x
/usr/bin/bash,-lc,<P>
bash,-c,-e,<P>
bash,-c,--,<P>
bash,--norc,-euo,pipefail,-c,<P>
bash,-oc,pipefail,<P>
bash,+x,+o,history,-c,<P>
busybox,ash,-c,<P>
fish,--command=<P>
pwsh,-NoProfile,-Command,echo,<P>
env,-i,A=b,sh,-c,<P>
env,-S,tool <P>
sudo,-u,bot,timeout,-k,5,60,nice,zsh,-c,<P>
sudo,-iu,bot,tool,<P>
su,-,bot,-c,tool <P>
flock,/run/lock,-c,tool <P>
my-wrapper,--with,bash,-c,<P>
docker,run,--rm,node,sh,-c,<P>
sh,-c,exec "$@",sh,bash,-c,<P>
ssh,host,tool,<P>
ssh,-o,RemoteCommand=tool <P>,host
timeout,5,ssh,-p,22,host,-T,--,tool,--message=<P>
ssh,host,sh,-c,tool "$1",sh,<P>
watch,-n,5,tool,<P>
tmux,new-session,-d,-s,work,tool <P>
python3.12,-X,utf8,-Ic,print("<P>")
python3,-c<P>
uv,run,python,-c,<P>
node,--eval=<P>
node,-pe,<P>
node,-p,-e,<P>
node,-r,dotenv,-e,<P>
node,--env-file,.env,-e,<P>
deno,eval,<P>
perl,-MJSON,-lne,<P>
perl,-e,1;,-e,<P>
ruby,-rjson,-e,<P>
php,-r,<P>
awk,-v,a=b,BEGIN { print "<P>" }
sed,-n,s/x/<P>/,file
psql,db,-c,select '<P>' from t
sh,<F>
sudo,python3,-u,<F>
awk,-f,<F>
sh,-c,cd x && bash <F>
sh
bash,-l
bash,-s,argument
bash,-s,--,argument
bash,/dev/stdin
env,-i,bash
sudo,-E,sh
sudo,-u,node,bash
sudo,-i
su,bot
python3,-
node
docker,exec,-i,box,sh
ssh,host
ssh,-oProxyCommand=nc %h %p,host
ssh,-i,key,host,bash -s
sh,-c,cd x; exec bash`) {
		keys := scripted(strings.TrimSpace(words))
		t.Run(words, func(t *testing.T) {
			_, problems := DecodeHarness("x", table(t, keys+outsidersPrompt), testContext(Global))
			one(t, problems, "harness.x.argv", "would run as code", "argv = [")
			valid(t, Global, keys+`prompt_template = "Build {{event.sha}}"`)
		})
	}
}

func TestAnOutsidersTextMayBeAScriptsData(t *testing.T) {
	for words := range strings.Lines(`sh,-c,tool "$1",sh,<P>
bash,-lc,tool "$0",<P>
bash,run.sh,-c,<P>
env,PROMPT=<P>,sh,-c,tool "$PROMPT"
env,A=b,tool,-S,<P>
sudo,-u,bot,claude,-c,-p,<P>
flock,/run/lock,claude,-c,<P>
python3,-c,import sys; print(sys.argv[1]),<P>
python3,-m,agent,-c,<P>
python3,agent.py,-c,<P>
node,cli.js,-p,<P>
node,--no-warnings,cli.js,-p,<P>
awk,-v,p=<P>,BEGIN { print p }
pwsh,-File,run.ps1,<P>
tool,--lang,python,<P>
tool,watch,<P>
sh,-c,tool "$(cat <F>)"
sh,run.sh,<F>
tool
tool,--lang,python
sh,-c,tool -
sh,run.sh
python3,agent.py
sudo,-u,bot,tool
env,A=b,timeout,5,tool
awk,{ print }
ssh,host,tool
ssh,-T,host,python3 agent.py`) {
		t.Run(words, func(t *testing.T) { valid(t, Global, scripted(strings.TrimSpace(words))+outsidersPrompt) })
	}
}
