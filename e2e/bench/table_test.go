package main

import (
	"strings"
	"testing"
)

func TestRatiosPointTheRightWay(t *testing.T) {
	var got table
	got.add("start", figure{50, milliseconds}, "slow", figure{225, milliseconds}, better(4))
	got.add("start", figure{50, milliseconds}, "floor", figure{25, milliseconds}, within(1.5))
	got.add("start", figure{50, milliseconds}, "absent", figure{}, better(3))
	got.add("rate", figure{90, megabytesSec}, "floor", figure{100, megabytesSec}, within(1/0.8))
	want := `| start | 50 ms | slow | 225 ms | 4.50x better | 4x better | yes |
|  |  | floor | 25 ms | 2x worse | 1.50x worse | **no** |
|  |  | absent | missing |  | 3x better |  |
| rate | 90 MB/s | floor | 100 MB/s | 1.11x worse | 1.25x worse | yes |
`
	if !strings.HasSuffix(got.String(), want) {
		t.Errorf("got\n%s\nwant\n%s", &got, want)
	}
}
