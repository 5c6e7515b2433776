package result

// MaxListed bounds the lists of files and of commits in Changes.
const MaxListed = 200

// Changes sums up the difference between the commit that a run's tree started from and the tree that the run left.
// Its paths and subjects are the run's own text.
type Changes struct {
	Files      int `json:"files"`
	Insertions int `json:"insertions"`
	Deletions  int `json:"deletions"`
	// Commits counts those that were made in the tree, whether or not its HEAD still leads to them.
	Commits int `json:"commits,omitempty"`
	// FileList has the first MaxListed files, and CommitList the newest MaxListed commits.
	FileList   []FileChange `json:"file_list,omitempty"`
	CommitList []Commit     `json:"commit_list,omitempty"`
	// NotInDiff names the files that are too large for the patch. The bundle has them.
	NotInDiff []string `json:"not_in_diff,omitempty"`
	// Error says why the changes could not be collected. Nothing else is set then, and the tree is kept.
	Error string `json:"error,omitempty"`

	State
}

// FileChange is one file that differs.
type FileChange struct {
	Path       string `json:"path"`
	Insertions int    `json:"insertions"`
	Deletions  int    `json:"deletions"`
	Binary     bool   `json:"binary,omitempty"`
}

// Commit is one commit of a run.
type Commit struct {
	ID      string `json:"id"`
	Subject string `json:"subject"`
}

// State says what a git tree holds, by the ids of git's objects.
type State struct {
	// Repository is the git directory that has Base.
	Repository string `json:"repository,omitempty"`
	Base       string `json:"base,omitempty"`
	Head       string `json:"head,omitempty"`
	// Tree has the files as they are, and Uncommitted is true if those are not Head's.
	Tree        string `json:"tree,omitempty"`
	Uncommitted bool   `json:"uncommitted,omitempty"`
	// Tips lists, sorted, the last commit of each line of commits that were made.
	Tips []string `json:"tips,omitempty"`
}

// HasWork reports whether there are commits or uncommitted changes.
func (s State) HasWork() bool { return s.Uncommitted || len(s.Tips) > 0 }

// Add counts a file.
func (c *Changes) Add(file FileChange) {
	c.Files++
	c.Insertions += file.Insertions
	c.Deletions += file.Deletions
	if len(c.FileList) < MaxListed {
		c.FileList = append(c.FileList, file)
	}
}
