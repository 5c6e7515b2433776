package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// figure is one measurement. The zero figure is that of a peer that is not installed.
type figure struct {
	value float64
	unit  string
}

const (
	milliseconds = "ms"
	mebibytes    = "MiB"
	percentCPU   = "% CPU"
	threadCount  = "threads"
	megabytesSec = "MB/s"
	perSecond    = "a second"
)

func took(d time.Duration) figure { return figure{d.Seconds() * 1000, milliseconds} }

func (f figure) String() string {
	if f.unit == "" {
		return "missing"
	}
	return digits(f.value) + " " + f.unit
}

// digits keeps three that are significant.
func digits(v float64) string {
	if v == math.Trunc(v) {
		return strconv.Itoa(int(v))
	}
	return strconv.FormatFloat(v, 'f', min(4, max(0, 2-int(math.Floor(math.Log10(v))))), 64)
}

// advantage says how many times better f is than other.
func (f figure) advantage(other figure) float64 {
	switch {
	case f.value == other.value:
		return 1
	case f.unit == megabytesSec || f.unit == perSecond:
		return f.value / other.value
	}
	return other.value / f.value
}

// median takes n measurements and returns the middle one.
func median(n int, measure func(i int) figure) figure {
	figures := make([]figure, n)
	for i := range figures {
		figures[i] = measure(i)
	}
	slices.SortFunc(figures, func(a, b figure) int { return cmp.Compare(a.value, b.value) })
	return figures[n/2]
}

// target is the least advantage that is aimed for; zero means that the row has none.
type target float64

const noTarget target = 0

func better(times float64) target { return target(times) }

func within(times float64) target { return target(1 / times) }

func ratio(advantage float64) string {
	switch {
	case math.IsInf(advantage, 1):
		return "better"
	case advantage == 0:
		return "worse"
	case advantage == 1:
		return "equal"
	case advantage > 1:
		return digits(advantage) + "x better"
	}
	return digits(math.Round(100/advantage)/100) + "x worse"
}

type table struct{ rows [][]string }

// add compares Harness's figure with another.
func (t *table) add(work string, ours figure, beside string, theirs figure, aim target) {
	row := []string{work, ours.String(), beside, theirs.String(), "", "", ""}
	if aim != noTarget {
		row[5] = ratio(float64(aim))
	}
	if theirs.unit != "" {
		advantage := ours.advantage(theirs)
		row[4] = ratio(advantage)
		if aim != noTarget {
			row[6] = map[bool]string{true: "yes", false: "**no**"}[advantage >= float64(aim)]
		}
	}
	t.rows = append(t.rows, row)
}

func (t *table) String() string {
	var b strings.Builder
	b.WriteString("| Work | Harness | Beside | Its figure | Harness is | Target, at worst | Met |\n|---|--:|---|--:|--:|--:|---|\n")
	for i, row := range t.rows {
		if i > 0 && row[0] == t.rows[i-1][0] {
			row = append([]string{"", ""}, row[2:]...)
		}
		fmt.Fprintf(&b, "| %s |\n", strings.Join(row, " | "))
	}
	return b.String()
}
