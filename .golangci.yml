version: "2"

run:
  # The patterns of depguard start at this file's directory.
  relative-path-mode: cfg

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - (io.Closer).Close
    misspell:
      ignore-rules: [cancelled]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disable-stuttering-check]
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
    # Imports go one way. Of our own packages, a folder may import only those it is allowed here.
    depguard:
      rules:
        schema:
          list-mode: lax
          files: ["${config-path}/schema/*.go", "${config-path}/schema/**/*.go"]
          allow: [harness/schema]
          deny: [{pkg: harness/, desc: "see docs/architecture.md"}]
        spec:
          list-mode: lax
          files: ["${config-path}/spec/*.go", "${config-path}/spec/**/*.go"]
          allow: [harness/schema, harness/spec, harness/runtime/git]
          deny: [{pkg: harness/, desc: "see docs/architecture.md"}]
        status:
          list-mode: lax
          files: ["${config-path}/status/*.go", "${config-path}/status/**/*.go"]
          allow: [harness/schema, harness/status]
          deny: [{pkg: harness/, desc: "see docs/architecture.md"}]
        runtime:
          list-mode: lax
          files: ["${config-path}/runtime/*.go", "${config-path}/runtime/**/*.go"]
          allow: [harness/schema, harness/runtime]
          deny: [{pkg: harness/, desc: "see docs/architecture.md"}]
        reconcile:
          list-mode: lax
          files: ["${config-path}/reconcile/*.go", "${config-path}/reconcile/**/*.go"]
          allow: [harness/schema, harness/spec, harness/status, harness/runtime, harness/reconcile]
          deny: [{pkg: harness/, desc: "see docs/architecture.md"}]
        e2e:
          list-mode: lax
          files: ["${config-path}/e2e/*.go", "${config-path}/e2e/**/*.go"]
          allow: [harness/e2e]
          deny: [{pkg: harness/, desc: "see docs/architecture.md"}]
        cmd:
          list-mode: lax
          files: ["${config-path}/cmd/*.go", "${config-path}/cmd/**/*.go"]
          allow: [harness/schema, harness/spec, harness/status, harness/runtime, harness/reconcile, harness/cmd]
          deny: [{pkg: harness/, desc: "see docs/architecture.md"}]
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [errcheck]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [harness/]
