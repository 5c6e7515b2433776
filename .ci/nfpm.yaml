# .ci/release runs nfpm in the directory of an unpacked archive.
name: harness
version: ${VERSION}
arch: ${ARCH}
maintainer: ${MAINTAINER}
section: admin
priority: optional
description: |-
  keeps coding agents and scripts running as a TOML file says
  Harness is a per-user daemon. It keeps residents up, turns schedules and
  webhooks into runs, and records what happened.
recommends: [git]
contents:
  - {src: harness, dst: /usr/bin/harness}
  - {src: ../extras/harness.service, dst: /usr/lib/systemd/user/harness.service}
  - {src: completions/harness.bash, dst: /usr/share/bash-completion/completions/harness}
  - {src: completions/_harness, dst: /usr/share/zsh/vendor-completions/_harness}
  - {src: completions/harness.fish, dst: /usr/share/fish/vendor_completions.d/harness.fish}
  - {src: man/, dst: /usr/share/man/man1/}
  - {src: README.md, dst: /usr/share/doc/harness/README.md}
  - {src: CHANGELOG.md, dst: /usr/share/doc/harness/CHANGELOG.md}
  - {src: docs/, dst: /usr/share/doc/harness/docs/}
