version: 2
project_name: bridge

builds:
  - main: ./cmd/bridge
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{.Version}}"]
    mod_timestamp: "{{.CommitTimestamp}}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    wrap_in_directory: true
    files:
      - README*
      - docs
      - {src: packaging/bridge.schema.json, strip_parent: true}
      - {src: packaging/prometheus/alerts.yml, strip_parent: true}
      - {src: packaging/nats/nats-server.service, strip_parent: true}
      - {src: packaging/completions/*, dst: completions}

nfpms:
  - formats: [deb]
    description: Turns signed webhooks into a durable, deduplicated, ordered event stream
    homepage: https://github.com/bridge/bridge
    maintainer: The bridge project
    section: net
    dependencies: [ca-certificates, init-system-helpers, passwd]
    scripts:
      postinstall: packaging/deb/postinst
      preremove: packaging/deb/prerm
      postremove: packaging/deb/postrm
    contents:
      - {src: packaging/deb/bridge.yaml, dst: /etc/bridge/bridge.yaml, type: config|noreplace}
      - {src: packaging/deb/bridge.service, dst: /lib/systemd/system/bridge.service}
      - {src: packaging/bridge.schema.json, dst: /usr/share/bridge/bridge.schema.json}
      - {src: packaging/prometheus/alerts.yml, dst: /usr/share/bridge/alerts.yml}
      - {src: packaging/nats/nats-server.service, dst: /usr/share/bridge/nats-server.service}
      - {src: packaging/completions/bridge.bash, dst: /usr/share/bash-completion/completions/bridge}
      - {src: packaging/completions/bridge.zsh, dst: /usr/share/zsh/vendor-completions/_bridge}
      - {src: packaging/completions/bridge.fish, dst: /usr/share/fish/vendor_completions.d/bridge.fish}
      - {src: docs, dst: /usr/share/doc/bridge/docs, type: tree}

release:
  github: {owner: bridge, name: bridge}

checksum:
  name_template: checksums.txt
