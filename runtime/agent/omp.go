package agent

var _ = register(Adapter{
	Kind: "omp", Executable: "omp", Cost: CostLive,
	flags: piFlags,
})
