package agent

// omp is a fork of pi, and has kept its transcripts.
var _ = register(Adapter{
	Kind: "omp", Executable: "omp", Cost: CostLive,
	flags: piFlags,
	root:  func(p place) string { return piRoot(p, p.dir("PI_CODING_AGENT_DIR", ".omp/agent")) },
	files: &fileFormat{
		holds: func(s *Subject, dir string) bool {
			if rest, ok := within(s.Home, s.Workdir); ok {
				return dir == "-"+piSlug(rest)
			}
			return dir == piDirectory(s.Workdir)
		},
		identify: piIdentify,
		reader:   piReader,
	},
})
