// Package spec is the desired state. It reads the global file, the drop-ins,
// projects and scratchpads, keeps the last good version of each, and publishes
// what they add up to as a Snapshot whenever one of them is saved.
//
// A save takes these steps:
//
//  1. The Loader hears of it and has the reader read that file again (loader.go, reader.go).
//  2. The file is decoded into a version, with the files that it names (decode.go, resolve.go).
//  3. The version waits if it may be half written (source.go) or if git brought it (guard.go).
//  4. merge, a pure function, decides whether it fits with the other files (merge.go).
//  5. It goes into force (config.go), or the last good version stays and the errors are shown (problems.go).
//  6. The Loader writes the last-good copy (restore.go) and publishes a Snapshot (snapshot.go).
package spec
