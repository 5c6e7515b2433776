package service

import (
	"os"
	"slices"
)

const sshAgent = "SSH_AUTH_SOCK"

// connectionVariables are those without which git or an agent may fail to reach a server. A shell
// often has them, and a service's file cannot carry them: they end with the login, or hold secrets.
var connectionVariables = []string{
	sshAgent, "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
}

// HeldVariables names the connection variables that this process has.
func HeldVariables() []string {
	return slices.DeleteFunc(slices.Clone(connectionVariables), lacks)
}

// LackedVariables names the others.
func LackedVariables() []string {
	return slices.DeleteFunc(slices.Clone(connectionVariables), func(name string) bool { return !lacks(name) })
}

// lacks also holds for the socket of an ssh-agent that is gone.
func lacks(name string) bool {
	value := os.Getenv(name)
	if name == sshAgent {
		_, err := os.Stat(value)
		return err != nil
	}
	return value == ""
}
