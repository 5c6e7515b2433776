package schema

import "harness/schema/event"

// Table is a definition as TOML or JSON decodes it, before validation.
type Table = map[string]any

// Daemon is the [daemon] table. A zero cap means no cap.
type Daemon struct {
	WatchConfig   bool
	LogMaxSize    int64
	RunLogMaxSize int64
	MaxStateSize  int64
	MaxParallel   int
	DailyCostUSD  float64
}

// Server is the [server] table.
type Server struct {
	HarnessD            string
	WebhookListen       string
	WebhookTLSCertFile  string
	WebhookTLSKeyFile   string
	MetricsListen       string
	MetricsTokenFile    string
	MetricsMaxHarnesses int
}

// Profile is a [profile.NAME] table.
type Profile struct {
	Name        string
	Description string
	Harnesses   []string
	Autostart   bool
}

// Webhook is a [webhook.NAME] table. Secret is the "${VAR}" reference, not its value.
type Webhook struct {
	Name            string
	Description     string
	Enabled         bool
	Verify          event.Scheme
	Secret          string
	EnvFile         string
	Events          []string
	TrustedActors   []string
	MaxBody         int64
	SignatureHeader string
	SignaturePrefix string
	EventHeader     string
	DeliveryHeader  string
}

// Channel is a [channel.NAME] table. Headers still hold their ${VAR} references.
type Channel struct {
	Name        string
	Description string
	Enabled     bool
	URL         string
	Headers     map[string]string
	EnvFile     string
}

// Alert is something that a [notify.NAME] table can ask to hear about.
type Alert string

// The values of a notifier's "on" list.
const (
	AlertFailed      Alert = "failed"
	AlertTimedOut    Alert = "timed_out"
	AlertMissed      Alert = "missed"
	AlertInterrupted Alert = "interrupted"
	AlertFlapping    Alert = "flapping"
	AlertConfigError Alert = "config_error"
	AlertBudget      Alert = "budget"
	AlertQuota       Alert = "quota"
	AlertDenied      Alert = "denied"
	AlertStalled     Alert = "stalled"
	AlertRecovered   Alert = "recovered"
	AlertSkipped     Alert = "skipped"
	AlertStorage     Alert = "storage"
	AlertNeedsHuman  Alert = "needs_human"
	AlertApproval    Alert = "approval"
	AlertSuccess     Alert = "success"
)

// NotifyFormat is the form in which a notifier's URL takes an alert.
type NotifyFormat string

// The values of a notifier's format. FormatText is a JSON object with only that field.
const (
	FormatSlack   NotifyFormat = "slack"
	FormatDiscord NotifyFormat = "discord"
	FormatTeams   NotifyFormat = "teams"
	FormatNtfy    NotifyFormat = "ntfy"
	FormatText    NotifyFormat = "text"
)

// Notify is a [notify.NAME] table. URL still holds its ${VAR} references.
type Notify struct {
	Name        string
	Description string
	Argv        []string
	URL         string
	Format      NotifyFormat
	EnvFile     string
	On          []Alert
}

// Price is a [price."MODEL"] table, in US dollars for a million tokens.
type Price struct {
	Input      float64
	Output     float64
	CacheRead  float64
	CacheWrite float64
}
