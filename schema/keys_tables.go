package schema

import (
	"slices"

	"harness/schema/event"
)

func description() *Key {
	return &Key{Name: "description", field: "Description", Type: TypeString, traits: mayBeEmpty, Help: "Free text."}
}

func webhookKeys() []*Key {
	return []*Key{
		{Name: "verify", field: "Verify", Type: TypeString, Required: true, Enum: texts(event.Schemes...), Help: "How a delivery proves its sender."},
		{Name: "secret", field: "Secret", Type: TypeString, Required: true, check: checkSecret, Help: "Exactly `\"${VAR}\"`, resolved from this table's `env_file`."},
		{Name: "env_file", field: "EnvFile", Type: TypePath, Required: true, Help: "The file of `KEY=VALUE` lines that holds the secret."},
		{Name: "events", field: "Events", Type: TypeList, traits: unordered, check: checkNotBlank, DefaultNote: "all", Help: "The event names to accept, as the header or the body gives them. `*` stands for any text."},
		{Name: "trusted_actors", field: "TrustedActors", Type: TypeList, check: checkNotBlank, Help: "Logins that may appear as `{{event.actor}}`. For `github`, `gitea` and `gitlab`."},
		{Name: "max_body", field: "MaxBody", Type: TypeSize, Default: formatSize(maxBody), traits: positive, Help: "The largest delivery. The default is also the ceiling."},
		{Name: "signature_header", field: "SignatureHeader", Type: TypeString, check: checkHeaderName, Help: "The header that holds the signature in hex. Required for `hmac-sha256`."},
		{Name: "signature_prefix", field: "SignaturePrefix", Type: TypeString, traits: mayBeEmpty, Help: "What stands before the hex, such as `sha256=`. For `hmac-sha256`."},
		{Name: "event_header", field: "EventHeader", Type: TypeString, check: checkHeaderName, Help: "The header that names the event. For `hmac-sha256` and `bearer`."},
		{Name: "delivery_header", field: "DeliveryHeader", Type: TypeString, check: checkHeaderName, Help: "The header that holds a delivery's id, by which duplicates are known. For `hmac-sha256` and `bearer`."},
		{Name: "enabled", field: "Enabled", Type: TypeBool, Default: true, Help: "Whether deliveries are accepted."},
		description(),
	}
}

func channelKeys() []*Key {
	return []*Key{
		{Name: "url", field: "URL", Type: TypeString, Required: true, check: checkChannelURL, Help: "The MCP server: `https`, or `http` on loopback, with no credentials in it."},
		{Name: "headers", field: "Headers", Type: TypeMap, check: checkHeaderName, Help: "Request headers. A value may hold `${VAR}` from `env_file`."},
		{Name: "env_file", field: "EnvFile", Type: TypePath, Help: "The file of `KEY=VALUE` lines for `headers`."},
		{Name: "enabled", field: "Enabled", Type: TypeBool, Default: true, Help: "Whether to connect."},
		description(),
	}
}

func notifyKeys() []*Key {
	alerts := texts(AlertFailed, AlertTimedOut, AlertMissed, AlertInterrupted, AlertFlapping, AlertConfigError,
		AlertBudget, AlertQuota, AlertDenied, AlertStalled, AlertRecovered, AlertSkipped, AlertStorage, AlertNeedsHuman, AlertApproval)
	return []*Key{
		{Name: "argv", field: "Argv", Type: TypeList, Help: "A program that gets each alert as JSON on standard input. Set this or `url`."},
		{Name: "url", field: "URL", Type: TypeString, check: checkNotifyURL, Help: "Where to post each alert. It may hold `${VAR}` from `env_file`."},
		{Name: "format", field: "Format", Type: TypeString, Default: string(FormatSlack),
			Enum: texts(FormatSlack, FormatDiscord, FormatTeams, FormatNtfy, FormatText), Help: "The form in which `url` takes an alert."},
		{Name: "env_file", field: "EnvFile", Type: TypePath, Help: "A file of `KEY=VALUE` lines, for `url` or for the program's environment."},
		{Name: "on", field: "On", Type: TypeList, Enum: slices.Concat(alerts, texts(AlertSuccess)), Default: alerts, DefaultNote: "all but `success`", traits: unordered, Help: "What to be told about."},
		description(),
	}
}

func profileKeys() []*Key {
	return []*Key{
		{Name: "harnesses", field: "Harnesses", Type: TypeList, Required: true, traits: mayBeEmpty | unordered, check: CheckName, Help: "The residents that belong to the profile."},
		{Name: "autostart", field: "Autostart", Type: TypeBool, Default: false, Help: "Whether its members count as enabled while no profile has been chosen."},
		description(),
	}
}

func priceKeys() []*Key {
	return []*Key{
		{Name: "input", field: "Input", Type: TypeNumber, Required: true, Help: "US dollars for a million input tokens."},
		{Name: "output", field: "Output", Type: TypeNumber, Required: true, Help: "US dollars for a million output tokens."},
		{Name: "cache_read", field: "CacheRead", Type: TypeNumber, DefaultNote: "as `input`", Help: "US dollars for a million tokens read from the cache."},
		{Name: "cache_write", field: "CacheWrite", Type: TypeNumber, DefaultNote: "as `input`", Help: "US dollars for a million tokens written to the cache."},
	}
}

func daemonKeys() []*Key {
	return []*Key{
		{Name: "watch_config", field: "WatchConfig", Type: TypeBool, Default: true, Help: "Apply each save by itself. When off, use `harness reload`."},
		{Name: "log_max_size", field: "LogMaxSize", Type: TypeSize, Default: "8MiB", traits: positive, Help: "The size at which a harness's log is rotated. Five older files are kept."},
		{Name: "run_log_max_size", field: "RunLogMaxSize", Type: TypeSize, Default: "1GiB", traits: positive, Help: "Past this size a run's log keeps its start, a marker and its end."},
		{Name: "max_state_size", field: "MaxStateSize", Type: TypeSize, Default: "10GiB", traits: positive, Help: "Past this size of the state directory, the output of the oldest finished runs is removed."},
		{Name: "max_parallel", field: "MaxParallel", Type: TypeInt, traits: positive, Help: "The most runs in flight across all jobs, served oldest first."},
		{Name: "daily_cost_usd", field: "DailyCostUSD", Type: TypeNumber, traits: positive, Help: "The most that all harnesses together may spend in a day."},
	}
}

func serverKeys() []*Key {
	return []*Key{
		{Name: "harness_d", field: "HarnessD", Type: TypePath, DefaultNote: "`harness_d/` beside the global file", Help: "The directory of drop-ins."},
		{Name: "webhook_listen", field: "WebhookListen", Type: TypeString, check: checkAddress, Help: "The `HOST:PORT` on which webhooks are served."},
		{Name: "webhook_tls_cert_file", field: "WebhookTLSCertFile", Type: TypePath, traits: readable, Help: "The webhook listener's certificate chain, as PEM."},
		{Name: "webhook_tls_key_file", field: "WebhookTLSKeyFile", Type: TypePath, traits: readable, Help: "Its private key, as PEM."},
		{Name: "metrics_listen", field: "MetricsListen", Type: TypeString, check: checkAddress, Help: "The `HOST:PORT` on which `/metrics` is served."},
		{Name: "metrics_token_file", field: "MetricsTokenFile", Type: TypePath, traits: readable, Help: "A file that holds the bearer token for `/metrics`. Required off loopback."},
		{Name: "metrics_max_harnesses", field: "MetricsMaxHarnesses", Type: TypeInt, Default: int64(50), traits: positive, Help: "Past this many names, the `harness` label is `__other__`."},
	}
}

type projectTable struct{ Name string }

func projectKeys() []*Key {
	return []*Key{
		{Name: "name", field: "Name", Type: TypeString, check: CheckName, DefaultNote: "the directory's name", Help: "The project's harnesses are named `NAME/HARNESS`."},
	}
}

func packageKeys() []*Key {
	return []*Key{
		{Name: "name", field: "Name", Type: TypeString, Required: true, reach: anywhere, check: CheckName, Help: "The same as the name of the package's folder."},
		{Name: "version", field: "Version", Type: TypeString, reach: anywhere, Help: "Shown to people; a pin goes by commit."},
		{Name: "description", field: "Description", Type: TypeString, reach: anywhere, traits: mayBeEmpty, Help: "Free text, and the harness's description unless it has its own."},
	}
}
