package agent

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// omp is a fork of pi, with the same transcript format.
var _ = register(Adapter{
	Kind: "omp", Executable: "omp", Cost: CostLive,
	flags:  piFlags,
	resume: piResume("--resume"), sessionFiles: piSessionFiles, forksElsewhere: true,
	guard: avoidSubcommands(`acp agents auth-broker auth-gateway bench browser-relay cleanse collab commit completions compress config
		dry-balance gallery gc git grep grievances if-bench images img install join launch models plugin plugins ps q read render
		say search setup share shell ssh stats tiny-models token ttsr update usage worktree wt`),
	unrecorded: "--no-session",
	workdir:    ompWorkdir,
	root:       func(p place) string { return piRoot(p, ompAgentDir(p)) },
	files: &fileFormat{
		// Under home or the temporary directory, omp names only the rest of the path.
		holds: func(s *Subject, dir string) bool {
			rest := strings.TrimPrefix(strings.TrimPrefix(dir, "-tmp"), "-")
			below := s.Nested && strings.Contains(dir, "-"+piSlug(filepath.Base(s.Workdir))+"-") && !strings.Contains(dir, "/")
			return below || dir == piDirectory(s.Workdir) || strings.HasSuffix(piSlug(s.Workdir), rest)
		},
		identify: piIdentify,
		reader:   piReader,
		message:  piMessage,
	},
})

// ompWorkdir returns the directory that omp moves to when it starts in home, a resident's default workdir.
func ompWorkdir(p place) string {
	if dir := p.flag("--cwd"); dir != "" || p.workdir != resolve(p.home()) || slices.Contains(p.args, "--allow-home") {
		return dir
	}
	if dir := filepath.Join(p.home(), "tmp"); exists(dir) {
		return dir
	}
	return "/tmp"
}

func ompAgentDir(p place) string {
	profile := cmp.Or(p.flag("--profile"), p.getenv("OMP_PROFILE"), p.getenv("PI_PROFILE"))
	switch agentDir := p.getenv("PI_CODING_AGENT_DIR"); {
	case profile != "" && profile != "default":
		profile = filepath.Join("profiles", profile)
	case agentDir != "":
		return agentDir
	default:
		profile = ""
	}
	// omp uses XDG's place only once the user has moved its data there.
	if data := p.getenv("XDG_DATA_HOME"); data != "" && exists(filepath.Join(data, "omp", profile)) {
		return filepath.Join(data, "omp", profile)
	}
	return filepath.Join(p.home(), cmp.Or(p.getenv("PI_CONFIG_DIR"), ".omp"), profile, "agent")
}
