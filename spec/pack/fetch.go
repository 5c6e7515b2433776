package pack

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"harness/runtime/git"
	"harness/schema"
	"harness/spec"
)

const (
	maxBytes = 256 << 20
	maxFiles = 100_000
)

// Source says where a package comes from. Ref defaults to the repository's
// HEAD, and Stable to the repository's name.
type Source struct{ URL, Name, Ref, Stable string }

// Fetched is a valid package that is not installed yet. It must be closed.
type Fetched struct {
	Pin schema.Pin
	// Package has its Dir in a scratch folder.
	Package *schema.Package

	store, scratch string
}

// Fetch copies packages/NAME at one commit into a scratch folder of the store,
// and validates it. Nothing from the repository is executed.
func Fetch(ctx context.Context, store string, src Source) (*Fetched, error) {
	f := &Fetched{store: store, Pin: schema.Pin{Name: src.Name, Stable: cmp.Or(src.Stable, repositoryName(src.URL))}}
	if err := schema.CheckName(src.Name); err != nil {
		return nil, fmt.Errorf("package: %w", err)
	}
	if err := schema.CheckName(f.Pin.Stable); err != nil {
		return nil, fmt.Errorf("--stable: %w", err)
	}
	if err := os.MkdirAll(store, 0o700); err != nil {
		return nil, err
	}
	var err error
	if f.scratch, err = os.MkdirTemp(store, ".fetch-"); err != nil {
		return nil, err
	}
	if err := f.fetch(ctx, src); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func repositoryName(url string) string {
	if local, err := filepath.Abs(url); err == nil && !strings.Contains(url, ":") {
		url = local
	}
	url = strings.TrimRight(strings.TrimSuffix(strings.TrimRight(url, "/"), ".git"), "/")
	return url[strings.LastIndexAny(url, "/:")+1:]
}

func (f *Fetched) fetch(ctx context.Context, src Source) error {
	repo := repository(filepath.Join(f.scratch, "git"))
	ref := cmp.Or(src.Ref, "HEAD")
	folder := "packages/" + src.Name
	if _, err := repo.output(ctx, "clone", "--bare", "--quiet", "--", src.URL, string(repo)); err != nil {
		return fmt.Errorf("cannot clone the repository: %w", err)
	}
	var err error
	if f.Pin.SHA, err = repo.output(ctx, "rev-parse", "--verify", "--end-of-options", ref+"^{commit}"); err != nil {
		return fmt.Errorf("the repository has no commit %q; give --ref a branch, a tag or a commit id", ref)
	}
	if _, err := repo.output(ctx, "cat-file", "-e", f.Pin.SHA+":"+folder+"/"+spec.ManifestFile); err != nil {
		others, _ := repo.output(ctx, "ls-tree", "-d", "--name-only", f.Pin.SHA+":packages")
		return fmt.Errorf("the repository has no %s/%s at %s; its packages are: %s",
			folder, spec.ManifestFile, ref, cmp.Or(strings.ReplaceAll(others, "\n", ", "), "none"))
	}
	dir := filepath.Join(f.scratch, "files")
	if err := repo.export(ctx, f.Pin.SHA+":"+folder, dir); err != nil {
		return fmt.Errorf("%s: %w", folder, err)
	}
	label := folder + "/" + spec.ManifestFile
	if f.Package, err = spec.CheckPackage(dir, label); err != nil {
		return err
	}
	if f.Package.Name != src.Name {
		return fmt.Errorf("%s: its name is %q; it must be that of its folder, %q", label, f.Package.Name, src.Name)
	}
	return nil
}

// Install moves the package to its pin's folder, unless it is there already.
func (f *Fetched) Install() error {
	dir := f.Pin.Dir(f.store)
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	if err := os.Rename(f.Package.Dir, dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Close removes the scratch folder.
func (f *Fetched) Close() error { return os.RemoveAll(f.scratch) }

// repository is the path of a bare clone.
type repository string

// userGit may ask for credentials, since a person runs `harness package`.
func userGit() git.Client { return git.Client{Env: os.Environ(), Interactive: true} }

func (r repository) output(ctx context.Context, args ...string) (string, error) {
	return userGit().Run(ctx, "", append([]string{"--git-dir=" + string(r)}, args...)...)
}

// export writes a tree to dir exactly as it was committed.
func (r repository) export(ctx context.Context, tree, dir string) error {
	// Attributes could otherwise drop or rewrite files, or run the user's filters.
	const verbatim = "* -export-ignore -export-subst -text -filter -ident !working-tree-encoding\n"
	info := filepath.Join(string(r), "info")
	if err := errors.Join(os.Mkdir(dir, 0o700), os.MkdirAll(info, 0o700)); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(info, "attributes"), []byte(verbatim), 0o600); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cmd := userGit().Command(ctx, "", "--git-dir="+string(r), "archive", "--format=tar", tree)
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := unpack(tar.NewReader(out), dir); err != nil {
		cancel()
		_ = cmd.Wait() // it was killed, and err says why
		return err
	}
	_, err = io.Copy(io.Discard, out)
	return errors.Join(err, cmd.Wait())
}

func unpack(archive *tar.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	var links []string
	for files, size := 0, int64(0); ; files++ {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		size += entry.Size
		if size > maxBytes || files >= maxFiles {
			return fmt.Errorf("it is too large; a package holds at most %d MiB in %d files", maxBytes>>20, maxFiles)
		}
		switch name := path.Clean(entry.Name); entry.Typeflag {
		case tar.TypeDir:
			err = root.Mkdir(name, 0o700)
		case tar.TypeSymlink:
			links = append(links, name)
			err = root.Symlink(entry.Linkname, name)
		case tar.TypeReg:
			err = unpackFile(root, name, 0o600|entry.FileInfo().Mode()&0o100, archive)
		}
		if err != nil {
			return err
		}
	}
	for _, name := range links {
		if _, err := root.Stat(name); err != nil {
			return fmt.Errorf("the link %q leaves the package or leads nowhere; a package must hold all of its own files", name)
		}
	}
	return nil
}

func unpackFile(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
