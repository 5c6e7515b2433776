package schema

import (
	"fmt"
	"reflect"
	"strconv"
	"time"

	"harness/schema/event"
	"harness/schema/when"
)

// Values returns the effective value of every key that applies, defaults
// included, in one canonical spelling: equal meaning gives equal tables. A value
// is a string, bool, int64, float64, []string or Table, and is not masked.
// Templates are unrendered. Lists are shared and must not be changed.
func (h *Harness) Values() Table {
	t := values(SectionHarness, h, func(k *Key) bool { return k.is(offAnywhere) || k.Applies(h) })
	if h.MaxRestarts == Unlimited {
		delete(t, "max_restarts")
	}
	return t
}

// Values is as for a Harness.
func (w *Webhook) Values() Table { return values(SectionWebhook, w, nil) }

// Values is as for a Harness.
func (c *Channel) Values() Table { return values(SectionChannel, c, nil) }

// Values is as for a Harness.
func (n *Notify) Values() Table { return values(SectionNotify, n, nil) }

// Values is as for a Harness.
func (p *Profile) Values() Table { return values(SectionProfile, p, nil) }

// Values is as for a Harness.
func (p Price) Values() Table { return values(SectionPrice, &p, nil) }

// Values is as for a Harness.
func (d Daemon) Values() Table { return values(SectionDaemon, &d, nil) }

// Values is as for a Harness.
func (s Server) Values() Table { return values(SectionServer, &s, nil) }

func values(s Section, source any, applies func(*Key) bool) Table {
	t, fields := make(Table, 14), reflect.ValueOf(source).Elem()
	for _, k := range Keys(s) {
		field := fields.Field(k.index)
		if field.IsZero() && !k.zeroIsValue() || applies != nil && !applies(k) {
			continue
		}
		t[k.Name] = k.plain(field)
	}
	return t
}

// zeroIsValue tells a false or a 0 that means something from a key that is not set.
func (k *Key) zeroIsValue() bool {
	switch k.Type {
	case TypeBool, TypeInt, TypeNumber, TypeDuration, TypeSize:
		return !k.is(positive)
	default:
		return false
	}
}

func (k *Key) plain(field reflect.Value) any {
	switch k.Type {
	case TypeString, TypeText, TypePath:
		return field.String()
	case TypeInt:
		return field.Int()
	case TypeDuration:
		return when.FormatDuration(time.Duration(field.Int()))
	case TypeSize:
		return formatSize(field.Int())
	}
	switch v := field.Interface().(type) {
	case fmt.Stringer:
		return v.String()
	case []Alert:
		return texts(v...)
	case map[string]string:
		return asTable(v)
	case event.Filter:
		return asTable(v)
	case *Health:
		return values(SectionHealth, v, nil)
	default:
		return v
	}
}

func asTable[V any](m map[string]V) Table {
	t := make(Table, len(m))
	for name, v := range m {
		t[name] = v
	}
	return t
}

// formatSize is exact, so that two sizes differ as text when they differ at all.
func formatSize(n int64) string {
	unit := "B"
	for _, larger := range [...]string{"KiB", "MiB", "GiB"} {
		if n%1024 != 0 {
			break
		}
		n, unit = n/1024, larger
	}
	return strconv.FormatInt(n, 10) + unit
}
