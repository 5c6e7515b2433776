package keeper

// Program is a running process, as far as the system shows it to its user. What cannot be read is empty.
type Program struct {
	PID, Parent int
	Args        []string
}

// Tree returns a process and those below it, each after its parent.
func Tree(pid int) []Program {
	root, ok := readProcess(pid)
	if !ok {
		return nil
	}
	table := descendants(func(int) bool { return true })
	return programsOf(table.tree([]processInfo{root}))
}

// Programs returns every process of the machine.
func Programs() []Program {
	all, _ := listProcesses() // what was listed is still of use
	return programsOf(all)
}

func programsOf(processes []processInfo) []Program {
	programs := make([]Program, len(processes))
	for i, p := range processes {
		programs[i] = Program{PID: p.pid, Parent: p.parent, Args: argsOf(p.pid)}
	}
	return programs
}

// Environ returns the variables that the program started with.
func (p Program) Environ() []string { return environOf(p.PID) }
