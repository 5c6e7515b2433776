package result

// Changes sums up the difference between the commit that a run started from and the tree that it left.
type Changes struct {
	Files      int `json:"files"`
	Insertions int `json:"insertions"`
	Deletions  int `json:"deletions"`
}
