package spec

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func job(name string) string {
	return fmt.Sprintf("[harness.%s]\nharness = \"command\"\nargv = [\"report\", \"{{run.id}}\"]\nschedule = \"0 6 * * *\"\n", name)
}

func fleetOf(b *testing.B, n int, dropIns bool) (*site, string) {
	s := newSite(b)
	var all strings.Builder
	for i := range n {
		if name := fmt.Sprintf("h%d", i); dropIns {
			s.write("harness_d/"+name+".toml", job(name))
		} else {
			all.WriteString(job(name))
		}
	}
	s.write("harness.toml", all.String())
	return s, all.String()
}

// BenchmarkSave times a save from the rename to the snapshot.
func BenchmarkSave(b *testing.B) {
	for _, dropIns := range []bool{true, false} {
		for _, n := range []int{10, 200, 1000, 10_000} {
			b.Run(fmt.Sprintf("dropins=%v/%d", dropIns, n), func(b *testing.B) {
				s, text := fleetOf(b, n, dropIns)
				target := map[bool]string{true: "harness_d/new.toml", false: "harness.toml"}[dropIns]
				s.open().Close() // so that the copies are synced before the timing
				s.open()
				for i := 0; b.Loop(); i++ {
					b.StopTimer()
					want := fmt.Sprint(i)
					s.write(".draft", text+resident("new", want))
					b.StartTimer()
					s.must(os.Rename(s.path(".draft"), s.path(target)))
					s.await("the save", func(now *Snapshot) bool { return arg(now, "new") == want })
				}
			})
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, dropIns := range []bool{true, false} {
		b.Run(fmt.Sprintf("dropins=%v/1000", dropIns), func(b *testing.B) {
			s, _ := fleetOf(b, 1000, dropIns)
			for b.Loop() {
				if got := Load(s.Options, nil); len(got.Harnesses) != 1000 {
					b.Fatal(got.Errors)
				}
			}
		})
	}
}
