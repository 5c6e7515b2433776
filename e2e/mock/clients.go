package mock

import "fmt"

// Key is the dummy API key of every CLI.
const Key = "not-a-real-key"

// Dollars for a million tokens of the models "usual" and "chosen". The model "free" has no price.
const (
	InputPrice  = 3
	OutputPrice = 15
)

// Settings returns what points each CLI at the server at url, and at nothing
// else: files by their path from home, and environment variables. The CLIs that
// need a provider know it as "mock", and use the model "usual" unless told otherwise.
func Settings(url string) (files map[string]string, env []string) {
	api := url + "/v1"
	var pi, crush []object
	opencode := object{}
	for _, id := range []string{"usual", "chosen", "free"} {
		in, out := InputPrice, OutputPrice
		if id == "free" {
			in, out = 0, 0
		}
		pi = append(pi, object{"id": id, "cost": object{"input": in, "output": out, "cacheRead": 0, "cacheWrite": 0}})
		crush = append(crush, object{"id": id, "name": id, "context_window": 200000, "default_max_tokens": 4096, "cost_per_1m_in": in, "cost_per_1m_out": out})
		opencode[id] = object{"cost": object{"input": in, "output": out}}
	}
	piModels := encode(object{"providers": object{"mock": object{"baseUrl": api, "api": "openai-completions", "apiKey": Key, "models": pi}}})
	usual := object{"provider": "mock", "model": "usual"}
	files = map[string]string{
		".codex/config.toml": fmt.Sprintf(`model = "usual"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false

[model_providers.mock]
name = "mock"
base_url = %q
env_key = "MOCK_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 1
`, api),
		".pi/agent/models.json":   piModels,
		".pi/agent/settings.json": encode(object{"defaultProvider": "mock", "defaultModel": "usual", "retry": object{"enabled": false, "provider": object{"maxRetries": 0}}}),
		".omp/agent/models.yml":   piModels,
		".omp/agent/config.yml":   encode(object{"modelRoles": object{"default": "mock/usual"}, "retry": object{"enabled": false}}),
		".config/opencode/opencode.json": encode(object{"model": "mock/usual", "provider": object{"mock": object{
			"npm": "@ai-sdk/openai-compatible", "options": object{"baseURL": api, "apiKey": Key}, "models": opencode,
		}}}),
		".config/crush/crush.json": encode(object{
			"providers": object{"mock": object{"type": "openai-compat", "base_url": api, "api_key": Key, "models": crush}},
			"models":    object{"large": usual, "small": usual},
		}),
	}
	return files, []string{
		"MOCK_API_KEY=" + Key, "ANTHROPIC_API_KEY=" + Key, "ANTHROPIC_BASE_URL=" + url,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_MAX_RETRIES=1",
		"OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_AUTOUPDATE=1", "PI_OFFLINE=1",
		"CRUSH_DISABLE_PROVIDER_AUTO_UPDATE=1", "CRUSH_DISABLE_METRICS=1",
	}
}
