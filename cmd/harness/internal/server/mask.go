package server

import (
	"encoding/json"
	"net/http"
	"strings"

	"harness/runtime/output"
)

// maskErrors hides the secrets in a handler's error.
func (s *Server) maskErrors(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := h(w, r); err != nil {
			return s.Controller.Masker().Error(err)
		}
		return nil
	}
}

// masked encodes the value of a key such as "argv" or "env.TOKEN", which may be nil.
func masked(m *output.Masker, key string, value any) json.RawMessage {
	if value == nil {
		return nil
	}
	if _, name, ok := strings.Cut(key, "."); ok && output.IsSecretName(name) {
		value = output.Redacted
	}
	data, _ := json.Marshal(mask(m, value)) // a value of the key table always encodes
	return data
}

// mask hides the credentials in a config value, and the whole of one whose name marks it as secret.
func mask(m *output.Masker, value any) any {
	switch v := value.(type) {
	case string:
		return m.String(v)
	case []string:
		return m.Args(v)
	case []any:
		return maskAll(v, func(item any) any { return mask(m, item) })
	case map[string]string:
		table := make(map[string]any, len(v))
		for key, item := range v {
			table[key] = item
		}
		return mask(m, table)
	case map[string]any:
		table := make(map[string]any, len(v))
		for key, item := range v {
			table[key] = mask(m, item)
			if output.IsSecretName(key) {
				table[key] = output.Redacted
			}
		}
		return table
	}
	return value
}

func maskAll[T any](list []T, f func(T) T) []T {
	out := make([]T, len(list))
	for i, item := range list {
		out[i] = f(item)
	}
	return out
}
