package edit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"harness/schema"
	"harness/spec"
)

const web = "[harness.web]\nharness = 'generic'\n"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func home(t *testing.T, global string) spec.Options {
	dir := t.TempDir()
	o := spec.Options{Global: filepath.Join(dir, "config", "harness.toml"), Home: dir, LastGood: filepath.Join(dir, "last-good")}
	write(t, o.Global, global)
	return o
}

func describe(o spec.Options, text string) error {
	_, err := must(Open(o, "web", "")).Save(set("description", text))
	return err
}

func TestSaveGoesThroughLinksAndKeepsModeOwnerAndAttributes(t *testing.T) {
	o := home(t, "")
	target := filepath.Join(o.Home, "dotfiles", "web.toml")
	write(t, target, web)
	dropIns := filepath.Join(filepath.Dir(o.Global), "harness_d")
	if err := errors.Join(os.Mkdir(dropIns, 0o700), os.Symlink("../../dotfiles/web.toml", dropIns+"/web.toml"), os.Chmod(target, 0o664)); err != nil {
		t.Fatal(err)
	}
	_ = os.Chown(target, 1234, 5678) // only root can
	hasAttributes := unix.Setxattr(target, "user.note", []byte("kept"), 0) == nil
	var before, after unix.Stat_t
	_ = unix.Stat(target, &before)

	if err := describe(o, "x"); err != nil {
		t.Fatal(err)
	}
	if got := string(must(os.ReadFile(target))); got != web+"description = \"x\"\n" {
		t.Errorf("the target holds %q", got)
	}
	if must(os.Lstat(dropIns+"/web.toml")).Mode()&fs.ModeSymlink == 0 {
		t.Error("the link was replaced")
	}
	if _ = unix.Stat(target, &after); after.Mode != before.Mode || after.Uid != before.Uid || after.Gid != before.Gid || after.Ino == before.Ino {
		t.Errorf("want a new file like %+v, got %+v", before, after)
	}
	if n, _ := unix.Getxattr(target, "user.note", make([]byte, 8)); hasAttributes && n != len("kept") {
		t.Error("an extended attribute was lost")
	}
	if left := must(os.ReadDir(filepath.Dir(target))); len(left) != 1 {
		t.Errorf("files were left behind: %v", left)
	}
}

func TestSaveRefusesAReadOnlyFile(t *testing.T) {
	o := home(t, web)
	_ = os.Chmod(o.Global, 0o444)
	if err := describe(o, "x"); err == nil || !strings.Contains(err.Error(), "read-only") || string(must(os.ReadFile(o.Global))) != web {
		t.Errorf("got %v", err)
	}
}

func TestSaveRefusesABrokenLink(t *testing.T) {
	o := home(t, "")
	if err := errors.Join(os.Remove(o.Global), os.Symlink("gone/harness.toml", o.Global)); err != nil {
		t.Fatal(err)
	}
	_, err := must(Create(o, "web", "")).Save(set("harness", "generic"))
	if left := must(os.ReadDir(filepath.Dir(o.Global))); err == nil || len(left) != 1 {
		t.Errorf("got %v, and the files %v", err, left)
	}
}

func TestWritersAtOnceLoseNoAcceptedEdit(t *testing.T) {
	o := home(t, web)
	var wg sync.WaitGroup
	// All start from one version, so only one may win.
	errs, table := make([]error, 8), must(Open(o, "web", ""))
	for i := range errs {
		wg.Go(func() { _, errs[i] = table.Save(set(fmt.Sprint("env.V", i), "x")) })
	}
	wg.Wait()
	want := schema.Table{}
	for i, err := range errs {
		if err == nil {
			want[fmt.Sprint("V", i)] = "x"
		} else if !errors.Is(err, ErrChanged) {
			t.Error(err)
		}
	}
	if got := must(Open(o, "web", "")).Values["env"]; len(want) != 1 || !reflect.DeepEqual(got, want) {
		t.Errorf("accepted %v, and the file has %v", want, got)
	}
}

func TestNames(t *testing.T) {
	o := home(t, "[harness.server]\n[harness.'a.b']\n[webhook.ci]\n[price.'vendor/m-1.5']\n")
	for name, want := range map[string]string{
		"server": "harness.server", "[server]": "server", "daemon": "daemon", "harness.server": "harness.server",
		"a.b": `harness."a.b"`, "webhook.ci": "webhook.ci", "price.vendor/m-1.5": `price."vendor/m-1.5"`,
	} {
		if table, err := Open(o, name, ""); err != nil || Key(table.Header...) != want {
			t.Errorf("%s: got %+v, %v", name, table, err)
		}
	}
	if _, err := Open(o, "absent", ""); !errors.Is(err, ErrNotDeclared) {
		t.Errorf("got %v", err)
	}
}
