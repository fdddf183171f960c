version: "3"

tasks:
  default:
    silent: true
    cmd: task --list

  build:
    desc: Build ./bridge
    env: {CGO_ENABLED: 0}
    cmd: go build -o bridge ./cmd/bridge

  demo:
    desc: Run the whole pipeline against local stand-ins
    cmd: go run ./cmd/bridge demo {{.CLI_ARGS}}

  test:
    desc: Run the tests
    cmd: go test ./... {{.CLI_ARGS}}

  lint:
    desc: Run go vet and golangci-lint
    cmds:
      - go vet ./...
      - golangci-lint run

  bench:
    desc: Measure the bridge beside its peers (task bench -- -only ingest/hmac)
    cmd: go run ./tests/bench {{.CLI_ARGS}}

  fixture:
    desc: Keep a store of this version for later ones to open (task fixture -- v0.2)
    cmd: go test ./tests -count 1 -run '^TestWriteFixture$' -fixture {{.CLI_ARGS}}

  schema:
    desc: Write the config's JSON Schema anew from the code
    cmd: go generate ./packaging

  release:
    desc: Build the archives and .deb packages into dist/ and test them; publishes nothing
    vars:
      SNAPSHOT: {sh: git describe --exact-match --tags >/dev/null 2>&1 || echo --snapshot}
    cmds:
      - goreleaser release --clean --skip=publish {{.SNAPSHOT}}
      - go test ./tests/install -count=1 -run TestARelease -dist "{{.ROOT_DIR}}/dist"

  vectors:
    desc: Check the presets against published vectors and GitHub's example payloads (task vectors VECTORS=FILE)
    requires: {vars: [VECTORS]}
    cmd: |
      examples=$(mktemp -d) && trap 'rm -rf "$examples"' EXIT
      tar -xzf "$examples/$(npm pack --silent --pack-destination "$examples" @octokit/webhooks-examples@7.6.1)" -C "$examples"
      BRIDGE_VECTORS=$(realpath '{{.VECTORS}}') BRIDGE_OCTOKIT="$examples/package" go test ./senders -count=1 -v -run 'PublishedVectors|OctokitExamples'

  faults:
    desc: Check the promises under crashes, power cuts and cut links (task faults -- -help)
    cmd: go run ./tests/faults {{.CLI_ARGS}}

  cluster:
    desc: Run three bridges on a local three-node NATS cluster
    cmd: go run ./tests/cluster
